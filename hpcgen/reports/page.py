"""The HTML page: one file, with no script and no link. All text passes through escape()."""

import base64
import math
from html import escape
from typing import Any

import pandas as pd

from hpcgen.reports.content import Report, Section
from hpcgen.units import counted, format_duration

DPI = 200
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
    return start.startswith(_HEAD[: _HEAD.index(" color:")].encode())


def render(report: Report, name: str, summary: dict[str, Any], images: dict[str, bytes]) -> str:
    """name is the results' prefix, and images are the figures as PNG, by their names."""
    facts = ((label, own) for label, own in report.headlines.items() if own is not None)
    cards = (f"<div><dt>{escape(label)}</dt><dd>{_cell(own)}</dd></div>" for label, own in facts)
    lines = [
        f"{_HEAD}<title>{escape(name)}: {escape(report.title)}</title></head><body>",
        f'<h1>{escape(report.title)}</h1><p class="source">From the files {escape(name)}.*</p>',
        f"<dl>{''.join(cards)}</dl>",
        *(_section(own, images) for own in report.sections),
        _provenance(summary),
    ]
    return "\n".join([*lines, "</body></html>\n"])


def _section(section: Section, images: dict[str, bytes]) -> str:
    pieces = [f"<h2>{escape(section.title)}</h2><p>{escape(section.text)}</p>"]
    if section.figure:
        name, figure = section.figure
        width, height = (round(96 * inches) for inches in figure.get_size_inches())
        source = f"data:image/png;base64,{base64.b64encode(images[name]).decode()}"
        pieces.append(
            f'<figure><img alt="{escape(section.title)}" width="{width}" height="{height}" '
            f'src="{source}">'
            f"<figcaption>Also in the file that ends in .{name}.png</figcaption></figure>"
        )
    if section.table is not None:
        pieces.append(_table(section.table))
    return (
        ('<section class="warning">' if section.is_warning else "<section>")
        + "".join(pieces)
        + "</section>"
    )


def _table(table: pd.DataFrame) -> str:
    def style(column: pd.Series) -> str:
        if pd.api.types.is_numeric_dtype(column):
            return "number"
        return "brief" if max(len(str(own)) for own in column) < 30 else "text"

    styles = [style(column) for _, column in table.items()]

    def row(tag: str, cells: Any) -> str:
        each = zip(styles, cells, strict=True)
        return (
            f"<tr>{''.join(f'<{tag} class={own}>{_cell(cell)}</{tag}>' for own, cell in each)}</tr>"
        )

    rows = [row("th", table.columns), *(row("td", own) for own in table.itertuples(index=False))]
    return f'<div class="table"><table>{"".join(rows)}</table></div>'


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "NA"
    if isinstance(value, float):
        return (
            f"{value:.2e}"
            if 0 < abs(value) < 1e-3
            else f"{value:,.0f}"
            if abs(value) >= 1e4
            else f"{value:.4g}"
        )
    return f"{value:,}" if isinstance(value, int) else escape(str(value))


def _provenance(summary: dict[str, Any]) -> str:
    device = ", ".join(sorted(set(summary.get("gpus", ())))) or "the CPU"
    threads = f" and {counted(summary['threads'], 'thread')} in all" if "threads" in summary else ""
    notes = [
        f"hpcgen {summary['version']} on {device}, with "
        f"{counted(summary['ranks'], 'rank')}{threads}. "
        f"It took {format_duration(summary['seconds']['total'])}, since it was last started."
    ]
    if "n_phases" in summary:
        notes.append(
            f"It gathered {counted(summary['n_phases'], 'phase')}, whose logs have their commands."
        )
    if "covariates" in summary:
        notes.append(f"Covariates: {', '.join(summary['covariates'])}.")
    for key, what in (
        ("n_samples_dropped", "Samples dropped"),
        ("n_variants_dropped", "Variants dropped"),
        ("n_skipped", "With no result"),
    ):
        if counts := [
            f"{n:,} ({why.replace('_', ' ').replace('x or y', 'X or Y')})"
            for why, n in summary.get(key, {}).items()
            if n
        ]:
            notes.append(f"{what}: {', '.join(counts)}.")
    text = "".join(f"<p>{escape(note)}</p>" for note in notes)
    command = f"<pre>{escape(summary['command'])}</pre>"
    return f"<section><h2>How this was made</h2>{command}{text}</section>"
