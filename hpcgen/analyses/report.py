"""hpcgen report: a page and figures, from an analysis's result files alone."""

import base64
import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import plots, result_tables
from hpcgen.io.text import reading
from hpcgen.reports import drawing, epistasis, kinship, lmm, page, similarity, smurf
from hpcgen.reports.content import Results, Section
from hpcgen.run import ownership
from hpcgen.runtime.parts import has_plan

log = logging.getLogger(__name__)

# By a key that only its summary has.
_MAKERS = {"order": epistasis, "metric": similarity, "loco": lmm, "kinds": kinship, "mode": smurf}
_FIGURES = {
    *"qq map cells histogram kept groups heatmap components kinds variance manhattan".split()
}
_FIGURES |= {"curves", "scores", "importances", "tuning"}
_SOFTWARE = "hpcgen, with Matplotlib"  # in the text of each PNG file
_ENDINGS = ".json", ".tsv", ".h5", ".log", ".html"


def report(typed: Path, out: Path | None, commit: Callable[[], None]) -> None:
    """Write the page and its figures, and leave the analysis's summary and log as they are.

    commit() is called before any file is replaced, and may raise to prevent that.
    """
    prefix = str(typed)
    if not Path(f"{typed}.json").exists() and typed.suffix in _ENDINGS:
        prefix = prefix.removesuffix(typed.suffix)
    summary, page_path = _summary(prefix), Path(f"{out or prefix}.html")
    _refuse_to_replace_others([page_path], page_path)
    maker = next(own for key, own in _MAKERS.items() if key in summary)
    has_plots = maker is not similarity and Path(prefix + plots.SUFFIX).exists()
    results = Results(
        summary,
        plots.read(Path(prefix + plots.SUFFIX)) if has_plots else {},
        lambda suffix: Path(prefix + suffix).exists(),
        lambda suffix, n_rows=None: result_tables.read(Path(prefix + suffix), n_rows),
        lambda name: result_tables.column(Path(f"{prefix}.tsv"), name),
    )
    with matplotlib.rc_context(drawing.STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # a name that the font lacks is whole in the page
        try:
            made = maker.report(results)
        except LookupError as error:
            raise InputError(
                f"The files of {prefix} are not those of one run (they lack {error}). Run it again."
            ) from error
        images = {own.figure[0]: _png(own.figure[1]) for own in made.sections if own.figure}
    if not has_plots and maker is not similarity:
        log.warning(
            text := f"There is no {prefix}{plots.SUFFIX}. Run the analysis again for its figures."
        )
        made.sections.insert(0, Section("Figures are missing", text, is_warning=True))

    if summary.get("phase"):
        text = "This is only phase {} of {}. `hpcgen gather` joins them.".format(*summary["phase"])
        made.sections.insert(0, Section("A part of a job", text, is_warning=True))
    for name in sorted(_FIGURES - images.keys()):
        if (path := Path(f"{out or prefix}.{name}.png")).exists():
            log.warning("%s is not from this report.", path)

    files = {f".{name}.png": data for name, data in images.items()}
    files[".html"] = page.render(made, Path(prefix).name, summary, images).encode(errors="replace")
    _refuse_to_replace_others([Path(f"{out or prefix}{suffix}") for suffix in files], page_path)
    commit()
    with contextlib.ExitStack() as drafts:
        for suffix, data in files.items():
            drafts.enter_context(storage.publishing(Path(f"{out or prefix}{suffix}"))).write_bytes(
                data
            )
    log.info("Wrote %s.", ", ".join(f"{out or prefix}{suffix}" for suffix in reversed(files)))


def _refuse_to_replace_others(paths: list[Path], page_path: Path) -> None:
    """A page or figure of ours is known by its first bytes, or a figure by being in our page."""

    def may_replace(path: Path) -> bool:
        if not path.is_file():
            return not path.exists()
        head = ownership.first_bytes(path)
        if not head or page.is_ours(head) or b"Software\0" + _SOFTWARE.encode() in head:
            return True
        with reading(path):
            is_figure = path != page_path and page_path.is_file()
            return is_figure and base64.b64encode(path.read_bytes()) in page_path.read_bytes()

    ownership.refuse_to_replace([path for path in paths if not may_replace(path)])


def _summary(prefix: str) -> dict[str, Any]:
    path = Path(f"{prefix}.json")
    if has_plan(Path(f"{prefix}.parts")):
        if not path.exists():
            raise InputError(f"{prefix} has not finished. Run its command again, and then report.")
        log.warning("%s has an unfinished run. This report is of the one before.", prefix)
    with reading(path), contextlib.suppress(ValueError):
        summary = json.loads(path.read_bytes())
        is_ours = isinstance(summary, dict) and {"version", "command", "n_tests"} <= summary.keys()
        if is_ours and summary.keys() & _MAKERS.keys():
            return summary
    raise InputError(
        f"{path} is not the summary of an analysis. Give the --out of epistasis, similarity, "
        "kinship, lmm, smurf or gather."
    )


def _png(figure: Any) -> bytes:
    figure.savefig(
        file := io.BytesIO(), format="png", dpi=page.DPI, metadata={"Software": _SOFTWARE}
    )
    return file.getvalue()
