"""The public function report()."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hpcgen.analyses import report as reporting
from hpcgen.api.console import showing_log
from hpcgen.api.types import File, KinshipResult, Page, Result
from hpcgen.errors import UsageError
from hpcgen.reports.content import Results


def report(result: Result | KinshipResult | File, *, out: File | None = None) -> Page:
    """Return the report of an analysis, as `hpcgen report` makes it.

    A notebook shows it as the value of a cell. It does the same for a result itself.

    Parameters
    ----------
    result : Result, KinshipResult or path
        What one of the functions returned, or the `out` of a finished call or command.
    out : path, optional
        A prefix, under which the page and each figure are also written, as PREFIX.html and
        PREFIX.NAME.png. Without it, nothing is written.

    Returns
    -------
    Page
        ``page.html`` is the whole page, and ``page.figures`` has each figure as PNG.

    Raises
    ------
    InputError
        If the files are not those of a finished analysis.
    UsageError
        If the result is of a dry run, or if `out` would replace a file that is not a report's.

    Examples
    --------
    >>> import numpy as np
    >>> import hpcgen
    >>> copies = np.random.default_rng(0).binomial(2, 0.4, size=(300, 50))
    >>> sorted(hpcgen.report(hpcgen.pca(copies, components=2)).figures)
    ['components', 'variance']
    """
    with showing_log(is_root=True, is_quiet=True):
        if isinstance(result, Result | KinshipResult):
            html, figures = reporting.rendered(_in_memory(result), None)
        else:
            prefix = reporting.prefix_of(Path(result))
            html, figures = reporting.rendered(reporting.in_files(prefix), prefix)
        if out is not None:
            reporting.write(os.fspath(out), html, figures)
    return Page(html, figures)


def _in_memory(result: Result | KinshipResult) -> Results:
    if "n_tests" not in result.summary:
        raise UsageError("A dry run has no report. Leave out dry_run.")
    tables: dict[str, pd.DataFrame] = {}
    if isinstance(result, Result):
        tables[".tsv"] = result.table
        for name in "clumps", "variance", "histogram", "modules":
            if (frame := getattr(result, name)) is not None:
                tables[f".{name}.tsv"] = frame

    def table(suffix: str, n_rows: int | None = None, first_row: int = 0) -> pd.DataFrame:
        return tables[suffix][first_row:][:n_rows].reset_index(drop=True)

    def column(name: str) -> Iterator[np.ndarray]:
        yield tables[".tsv"][name].to_numpy(float)

    return Results(result.summary, result._plots, tables.__contains__, table, column)
