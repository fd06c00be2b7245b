"""On the root: the tables of hpcgen lmm, and what its summary and plots say of the scan."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hpcgen.analyses.lmm.scan import Round
from hpcgen.analyses.mixed_model import Variances
from hpcgen.data.dataset import VariantLabels
from hpcgen.io.tsv import Column
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.lmm.least_squares import Tests
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import lacking
from hpcgen.units import counted

log = logging.getLogger(__name__)

VARIANCES = ".variance.tsv"

_ROWS_AT_ONCE = 4096
_N_BEST_PLOTTED = 20_000
# The other rows are thinned to one in each cell of a grid on the Manhattan plot.
_CELLS_ACROSS = 1500
_CELLS_PER_UNIT = 25  # of -log10 P


def write_variances(results: Results, variances: list[Variances], left_out: list[str]) -> None:
    """Add the table of each round's components. left_out has the chromosomes of --loco."""
    header = ["COMPONENT", *variances[0].columns]
    chunks: list[list[Column]] = [[fit.names, *fit.columns.values()] for fit in variances]
    if left_out:
        header.insert(0, "LEFT_OUT")
        for columns, chromosome in zip(chunks, ["none", *left_out], strict=True):
            columns.insert(0, [chromosome] * len(columns[0]))
    results.add_table(VARIANCES, header, chunks)


class ScanResult:
    """The tests of all variants, in their file's order."""

    def __init__(self, tests: Tests, labels: VariantLabels) -> None:
        self._tests = tests
        self._labels = labels
        # The variants that have a result, best first. A failure's score is NaN, which sorts last.
        n_results = np.count_nonzero(tests.score >= 0)
        self._order = np.argsort(-tests.score, kind="stable")[:n_results]

    @classmethod
    def read(
        cls, checkpoint: Checkpoint, rounds: Iterable[Round], labels: VariantLabels
    ) -> "ScanResult":
        floats = (np.empty(len(labels)) for _ in range(4))
        tests = Tests._make([*floats, np.empty(len(labels), np.int8)])
        for round_ in rounds:
            store = checkpoint.arrays(round_.job_name)
            store.find_tasks(verify=False)
            if n_absent := round_.n_tasks - len(store.shard_of):
                raise lacking(checkpoint.parts.path, n_absent)
            for task, arrays in enumerate(store.read_each(range(round_.n_tasks))):
                for name, whole in tests._asdict().items():
                    whole[round_.task_variants(task)] = arrays[name]
        return cls(tests, labels)

    def write(self, results: Results, with_df: bool) -> int:
        """Add the table, and return its number of rows."""
        header = "CHR POS ID A1 A2 FREQ N BETA SE STAT P LOG10P".split()
        if with_df:
            header.append("DF")

        def chunks() -> Iterator[list[Column]]:
            for start in range(0, len(self._order), _ROWS_AT_ONCE):
                indices = self._order[start : start + _ROWS_AT_ONCE]
                log10p, stat, beta, se, df = (values[indices] for values in self._tests)
                n_called = self._labels.counts[indices].sum(axis=1)
                statistics = [n_called, beta, se, stat, chi_square.p_of(log10p), log10p, df]
                yield [*self._labels.columns(indices), *statistics][: len(header)]

        return results.add_table(".tsv", header, chunks())

    def facts(self) -> dict[str, Any]:
        """Log the failures and the inflation, and return them for the summary."""
        tests = self._tests
        failed_df = tests.df[np.isnan(tests.score)]
        if len(failed_df):
            log.info("Without a result: %s.", counted(len(failed_df), "variant"))
        inflation = None
        if len(self._order):
            inflation = chi_square.inflation(float(np.median(tests.score[self._order])))
            log.info("The inflation factor is %.3f.", inflation)
        return {
            "n_skipped": {
                "rank_deficient": int((failed_df == 0).sum()),
                "no_residual": int((failed_df > 0).sum()),
            },
            "n_results": len(self._order),
            "lambda_gc": inflation,
            "bonferroni": 0.05 / len(self._labels),
        }

    def plotted(self) -> dict[str, np.ndarray]:
        """Return the best rows and a thinned rest, with each one's rank among all."""
        order = self._order
        scores = self._tests.score
        across = order * _CELLS_ACROSS // len(scores)
        up = (scores[order].clip(0, 99) * _CELLS_PER_UNIT).astype(int)
        first_in_cell = np.unique(across + _CELLS_ACROSS * up, return_index=True)[1]
        ranks = np.union1d(np.arange(min(_N_BEST_PLOTTED, len(order))), first_in_cell)
        shown = order[ranks]
        return {"ranks": ranks, "log10p": scores[shown], "loci": self._labels.loci[shown]}
