"""Renders a report as one HTML file, which embeds its figures and has no script and no link.

Names come from the user's data and may hold markup, so all text passes through escape().
"""

import base64
import math
from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

from hpcgen.reports.content import Report, Section
from hpcgen.units import counted, format_duration

DPI = 200  # the resolution of the PNG files
_CSS_PIXELS_PER_INCH = 96

# The summary's counts of what was left out, each by its reason, and their labels on the page.
_OMISSIONS = {
    "n_samples_dropped": "Samples dropped",
    "n_only_predicted": "Samples only predicted",
    "n_variants_dropped": "Variants dropped",
    "n_skipped": "With no result",
}

# is_ours() knows a page by this text up to the first " color:". If that part changes, the pages
# that were written before are taken for someone else's.
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 66rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.2; margin-bottom: .2rem }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .3rem }
p { max-width: 46rem; margin: .3rem 0 .8rem }
dl { display: flex; flex-wrap: wrap; gap: .6rem }
dl div { background: #f2f5f7; border-radius: 6px; padding: .5rem .9rem }
dt, figcaption, .source { font-size: .85rem; color: #555 }
dd { margin: 0; font-size: 1.2rem; font-weight: 600 }
figure { margin: .5rem 0 } img { max-width: 100%; height: auto }
.warning { background: #fff4e5; border-left: 4px solid #d55e00;
  padding: .1rem 1rem; margin: 1rem 0 }
.warning h2 { margin-top: .6rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e4e4e4; text-align: left;
  overflow-wrap: normal; vertical-align: top }
.number { text-align: right } .number, .brief { white-space: nowrap }
pre { background: #f2f5f7; padding: .6rem .9rem; white-space: pre-wrap }
section { break-inside: avoid }
</style>
"""


def is_ours(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is a page that render() made."""
    signature = _HEAD[: _HEAD.index(" color:")]
    return start.startswith(signature.encode())


def render(
    report: Report, name: str | None, summary: dict[str, Any], images: dict[str, bytes]
) -> str:
    """Return the page of a report.

    `name` is the prefix of any result files, and `summary` is the content of their .json file.
    `images` holds each of the report's figures as PNG, under the figure's name.
    """
    cards = [
        f"<div><dt>{escape(label)}</dt><dd>{_format_value(value)}</dd></div>"
        for label, value in report.headlines.items()
        if value is not None
    ]
    title = f"{name}: {report.title}" if name else report.title
    source = f'<p class="source">From the files {escape(name)}.*</p>' if name else ""
    lines = [
        f"{_HEAD}<title>{escape(title)}</title></head><body>",
        f"<h1>{escape(report.title)}</h1>{source}",
        f"<dl>{''.join(cards)}</dl>",
        *(_render_section(section, images) for section in report.sections),
        _render_provenance(summary),
        "</body></html>\n",
    ]
    return "\n".join(lines)


def _render_section(section: Section, images: dict[str, bytes]) -> str:
    pieces = [
        '<section class="warning">' if section.is_warning else "<section>",
        f"<h2>{escape(section.title)}</h2>",
        *(f"<p>{escape(paragraph)}</p>" for paragraph in section.text.split("\n")),
    ]
    if section.figure:
        name, figure = section.figure
        width, height = (round(_CSS_PIXELS_PER_INCH * side) for side in figure.get_size_inches())
        source = f"data:image/png;base64,{base64.b64encode(images[name]).decode()}"
        pieces.append(
            f'<figure><img alt="{escape(section.title)}" width="{width}" height="{height}" '
            f'src="{source}">'
            f"<figcaption>Also in the file that ends in .{name}.png</figcaption></figure>"
        )
    if section.table is not None:
        pieces.append(_render_table(section.table))
    pieces.append("</section>")
    return "".join(pieces)


def _render_table(table: pd.DataFrame) -> str:
    css_classes = [_css_class(column) for _, column in table.items()]
    rows = [_render_row("th", table.columns, css_classes)]
    for values in table.itertuples(index=False):
        rows.append(_render_row("td", values, css_classes))
    return f'<div class="table"><table>{"".join(rows)}</table></div>'


def _render_row(tag: str, values: Iterable[object], css_classes: list[str]) -> str:
    cells = [
        f"<{tag} class={css_class}>{_format_value(value)}</{tag}>"
        for css_class, value in zip(css_classes, values, strict=True)
    ]
    return f"<tr>{''.join(cells)}</tr>"


def _css_class(column: pd.Series) -> str:
    """Return the class of a column's cells. Numbers align right, and only long text may wrap."""
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    longest = max(len(str(value)) for value in column)
    return "brief" if longest < 30 else "text"


def _format_value(value: object) -> str:
    """Return a value as HTML: NA if it is missing, a number rounded for reading, or its text."""
    if value is None:
        return "NA"
    if isinstance(value, float):
        if math.isnan(value):
            return "NA"
        if 0 < abs(value) < 1e-3:
            return f"{value:.2e}"
        if abs(value) >= 1e4:
            return f"{value:,.0f}"
        return f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return escape(str(value))


def _render_provenance(summary: dict[str, Any]) -> str:
    """Return the last section, which gives the command, where it ran and what it left out."""
    device = ", ".join(sorted(set(summary.get("gpus", ())))) or "the CPU"
    resources = counted(summary["ranks"], "rank")
    if "threads" in summary:
        resources += f" and {counted(summary['threads'], 'thread')} in all"
    duration = format_duration(summary["seconds"]["total"])
    notes = [
        f"hpcgen {summary['version']} on {device}, with {resources}. "
        f"It took {duration}, since it was last started."
    ]
    if "n_phases" in summary:
        phases = counted(summary["n_phases"], "phase")
        notes.append(f"It gathered {phases}, whose logs have their commands.")
    if "covariates" in summary:
        notes.append(f"Covariates: {', '.join(summary['covariates'])}.")
    for key, label in _OMISSIONS.items():
        counts = [
            f"{count:,} ({_reason_in_words(reason)})"
            for reason, count in summary.get(key, {}).items()
            if count
        ]
        if counts:
            notes.append(f"{label}: {', '.join(counts)}.")

    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    command = f"<pre>{escape(summary['command'])}</pre>"
    return f"<section><h2>How this was made</h2>{command}{paragraphs}</section>"


def _reason_in_words(key: str) -> str:
    """Return a summary's key as words, with the chromosomes X and Y in capitals."""
    return key.replace("_", " ").replace("x or y", "X or Y")
