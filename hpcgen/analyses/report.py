"""hpcgen report: makes a page and its figures, from nothing but an analysis's result files."""

import base64
import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import plots, result_tables
from hpcgen.io.text import reading
from hpcgen.reports import (
    drawing,
    epistasis,
    kinship,
    lmm,
    page,
    pca,
    predict,
    similarity,
    smurf,
    traits,
)
from hpcgen.reports.content import Results, Section
from hpcgen.run import ownership
from hpcgen.runtime.parts import has_plan

log = logging.getLogger(__name__)

# The module that reports on each analysis, by a key that only that analysis's summary has.
_REPORTERS = {
    "order": epistasis,
    "metric": similarity,
    "loco": lmm,
    "n_measured": predict,
    "kinds": kinship,
    "n_components": pca,
    "mode": smurf,
}
# The names of all the figures that any report may write, as PREFIX.NAME.png.
_FIGURES = frozenset(
    "cells components curves groups heatmap histogram importances kept kinds manhattan map "
    "modules predictions qq reliability scores tuning variance".split()
)
_SOFTWARE = "hpcgen, with Matplotlib"  # in the metadata of each PNG file
_SUFFIXES = ".json", ".tsv", ".h5", ".log", ".html", ".eigenvec"  # that may be typed after a prefix


def report(typed: Path, out: Path | None, commit: Callable[[], None]) -> None:
    """Write the page and its figures, and leave the analysis's summary and log as they are.

    typed is the analysis's --out, or the name of one of its files. The report has the same prefix,
    unless `out` gives another. commit() is called before any file is replaced, and may raise to
    prevent that.
    """
    prefix = prefix_of(typed)
    results = in_files(prefix)
    out_prefix = str(out or prefix)
    page_path = Path(f"{out_prefix}.html")
    _refuse_to_replace_others([page_path], page_path)  # before any work is done
    write(out_prefix, *rendered(results, prefix), commit)


def prefix_of(typed: Path) -> str:
    """Return an analysis's --out, given that or the name of one of its files."""
    if not Path(f"{typed}.json").exists() and typed.suffix in _SUFFIXES:
        return str(typed).removesuffix(typed.suffix)
    return str(typed)


def in_files(prefix: str) -> Results:
    """Return the results of a finished analysis, whose tables are read when they are needed."""
    summary = _read_summary(prefix)
    plots_path = Path(prefix + plots.SUFFIX)
    return Results(
        summary=summary,
        plots=plots.read(plots_path) if _needs_plots(summary) and plots_path.exists() else {},
        has=lambda suffix: Path(prefix + suffix).exists(),
        table=lambda suffix, n_rows=None, first_row=0: result_tables.read(
            Path(prefix + suffix), n_rows, first_row
        ),
        column=lambda name: result_tables.column(Path(f"{prefix}.tsv"), name),
    )


def write(
    prefix: str, html: str, images: dict[str, bytes], commit: Callable[[], None] = lambda: None
) -> None:
    """Write a page and its figures. No file is replaced until all have been written."""
    for name in sorted(_FIGURES - images.keys()):
        stale_path = Path(f"{prefix}.{name}.png")
        if stale_path.exists():
            log.warning("%s is not from this report.", stale_path)
    files = {f"{prefix}.{name}.png": image for name, image in images.items()}
    files[f"{prefix}.html"] = html.encode(errors="replace")

    _refuse_to_replace_others([Path(name) for name in files], Path(f"{prefix}.html"))
    commit()
    with contextlib.ExitStack() as drafts:
        for name, data in files.items():
            draft = drafts.enter_context(storage.publishing(Path(name)))
            draft.write_bytes(data)
    log.info("Wrote %s.", ", ".join(reversed(files)))


def rendered(results: Results, prefix: str | None) -> tuple[str, dict[str, bytes]]:
    """Return the page, and the PNG of each figure by its name. Results in memory have no prefix."""
    summary = results.summary
    reporter = _reporter(summary)
    assert reporter
    with matplotlib.rc_context(drawing.STYLE), warnings.catch_warnings():
        # The font may lack a character of some name, but the page's text still has that name whole.
        warnings.filterwarnings("ignore", "Glyph")
        try:
            if "traits" in summary:
                content = traits.report(results, reporter.report)
            else:
                content = reporter.report(results)
        except LookupError as error:
            if not prefix:
                raise InputError(f"The result has been changed: it lacks {error}.") from error
            raise InputError(
                f"The files of {prefix} are not those of one run (they lack {error}). "
                "Move any that you have changed away, and run the analysis again."
            ) from error
        figures = [section.figure for section in content.sections if section.figure]
        images = {name: _png(figure) for name, figure in figures}

    # Warnings go at the top of the page.
    if prefix and _needs_plots(summary) and not results.has(plots.SUFFIX):
        text = f"There is no {prefix}{plots.SUFFIX}. Run the analysis again for its figures."
        log.warning(text)
        content.sections.insert(0, Section("Figures are missing", text, is_warning=True))
    if summary.get("phase"):
        number, n_phases = summary["phase"]
        text = f"This is only phase {number} of {n_phases}. `hpcgen gather` joins them."
        content.sections.insert(0, Section("A part of a job", text, is_warning=True))
    return page.render(content, prefix and Path(prefix).name, summary, images), images


def _needs_plots(summary: dict[str, Any]) -> bool:
    return _reporter(summary) not in (similarity, predict)  # whose figures come from their tables


def _reporter(summary: dict[str, Any]) -> ModuleType | None:
    """Return the module that reports on a summary's analysis, or on each of its traits."""
    keys = set(summary).union(*summary.get("traits", {}).values())
    return next((module for key, module in _REPORTERS.items() if key in keys), None)


def _refuse_to_replace_others(paths: list[Path], page_path: Path) -> None:
    """Raise if any of the paths holds something other than an earlier report's file."""
    ownership.refuse_to_replace([path for path in paths if not _may_replace(path, page_path)])


def _may_replace(path: Path, page_path: Path) -> bool:
    """Return whether a path is free, is an empty file, or holds a page or a figure of ours."""
    if not path.is_file():
        return not path.exists()
    head = ownership.first_bytes(path)
    if not head or page.is_ours(head) or b"Software\0" + _SOFTWARE.encode() in head:
        return True

    # A figure without our mark is still ours if the page has it embedded.
    with reading(path):
        if path == page_path or not page_path.is_file():
            return False
        return base64.b64encode(path.read_bytes()) in page_path.read_bytes()


def _read_summary(prefix: str) -> dict[str, Any]:
    """Return the content of PREFIX.json, or raise unless it is a finished analysis's summary."""
    path = Path(f"{prefix}.json")
    if has_plan(Path(f"{prefix}.parts")):
        if not path.exists():
            raise InputError(f"{prefix} has not finished. Run its command again, and then report.")
        log.warning("%s has an unfinished run. This report is of the one before.", prefix)
    with reading(path), contextlib.suppress(ValueError):  # it may not be JSON at all
        summary = json.loads(path.read_bytes())
        is_ours = isinstance(summary, dict) and {"version", "command", "n_tests"} <= summary.keys()
        if is_ours and _reporter(summary):
            return summary
    raise InputError(
        f"{path} is not the summary of an analysis. Give the --out of epistasis, similarity, "
        "kinship, lmm, predict, pca, smurf or gather."
    )


def _png(figure: Any) -> bytes:
    """Return a Matplotlib figure as a PNG file that is marked as ours."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=page.DPI, metadata={"Software": _SOFTWARE})
    return file.getvalue()
