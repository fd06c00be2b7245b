"""On the root: the tables of hpcgen lmm, and what its summary and plots say of the scan."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hpcgen.analyses.lmm.options import LmmOptions
from hpcgen.analyses.lmm.scan import GUARDED, Round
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
    """The nominal tests of all variants, and the scores that rank them, in their file's order."""

    def __init__(self, tests: Tests, scores: np.ndarray, labels: VariantLabels) -> None:
        self._tests = tests
        self._scores = scores
        self._labels = labels
        # The variants that have a result, best first. A failure's score is NaN, which sorts last.
        n_results = np.count_nonzero(scores >= 0)
        self._order = np.argsort(-scores, kind="stable")[:n_results]

    @classmethod
    def read(
        cls, checkpoint: Checkpoint, rounds: Iterable[Round], labels: VariantLabels, prefix: str
    ) -> "ScanResult":
        """Return the tests of the trait whose arrays' names begin with the prefix."""
        floats = (np.empty(len(labels)) for _ in range(4))
        tests = Tests._make([*floats, np.empty(len(labels), np.int8)])
        scores = np.empty(len(labels))
        for round_ in rounds:
            store = checkpoint.arrays(round_.job_name)
            store.find_tasks(verify=False)
            if n_absent := round_.n_tasks - len(store.shard_of):
                raise lacking(checkpoint.parts.path, n_absent)
            tasks = store.read_each(range(round_.n_tasks), lambda name: name.startswith(prefix))
            for task, stored in enumerate(tasks):
                arrays = {name.removeprefix(prefix): array for name, array in stored.items()}
                for name, whole in tests._asdict().items():
                    whole[round_.task_variants(task)] = arrays[name]
                scores[round_.task_variants(task)] = arrays.get(GUARDED, arrays["score"])
        return cls(tests, scores, labels)

    def write(self, results: Results, with_df: bool) -> int:
        """Add the table, and return its number of rows."""
        header = "CHR POS ID A1 A2 FREQ N BETA SE STAT P LOG10P".split()
        if with_df:
            header.append("DF")
        header.append("P_NOMINAL")

        def chunks() -> Iterator[list[Column]]:
            for start in range(0, len(self._order), _ROWS_AT_ONCE):
                indices = self._order[start : start + _ROWS_AT_ONCE]
                nominal, stat, beta, se, df = self._tests.take(indices)
                log10p = self._scores[indices]
                n_called = self._labels.counts[indices].sum(axis=1)
                statistics = [n_called, beta, se, stat, chi_square.p_of(log10p), log10p]
                if with_df:
                    statistics.append(df)
                yield [*self._labels.columns(indices), *statistics, chi_square.p_of(nominal)]

        return results.add_table(".tsv", header, chunks())

    def facts(self, options: LmmOptions) -> dict[str, Any]:
        """Log the failures and the inflation, and return them and the finding for the summary."""
        failed_df = self._tests.df[np.isnan(self._scores)]
        if len(failed_df):
            log.info("Without a result: %s.", counted(len(failed_df), "variant"))

        nominal = self._tests.score[self._tests.score >= 0]
        inflation = chi_square.inflation(float(np.median(nominal))) if len(nominal) else None
        is_inflated = chi_square.is_inflated(inflation, len(nominal))
        if is_inflated:
            log.warning(f"The inflation factor is {inflation:.3f}. {_inflation_advice(options)}")
        elif inflation is not None:
            log.info("The inflation factor is %.3f.", inflation)

        threshold = 0.05 / len(self._labels)
        n_significant = int(np.count_nonzero(self._scores >= -np.log10(threshold)))
        return {
            "n_skipped": {
                "rank_deficient": int((failed_df == 0).sum()),
                "no_residual": int((failed_df > 0).sum()),
            },
            **self._labels.map_facts(),
            "n_results": len(self._order),
            "lambda_gc": inflation,
            "bonferroni": threshold,
            "nominal": options.nominal,
            "inflated": is_inflated,
            "n_significant": n_significant,
            "finding": self._finding(n_significant, threshold, is_inflated),
        }

    def _finding(self, n_significant: int, threshold: float, is_inflated: bool) -> str:
        passing = f"the threshold of P = {threshold:.2g}"
        if not n_significant:
            return f"Nothing is significant: no variant passes {passing}."
        best = self._labels.ids[self._order[0]]
        sentence = f"{n_significant:,} variants pass {passing}, of which the best is {best}."
        if n_significant == 1:
            sentence = f"One variant passes {passing}: {best}."
        return f"{sentence} But the P values may be inflated." if is_inflated else sentence

    def plotted(self) -> dict[str, np.ndarray]:
        """Return the best rows and a thinned rest, with each one's rank among all."""
        order = self._order
        scores = self._scores
        across = order * _CELLS_ACROSS // len(scores)
        up = (scores[order].clip(0, 99) * _CELLS_PER_UNIT).astype(int)
        first_in_cell = np.unique(across + _CELLS_ACROSS * up, return_index=True)[1]
        ranks = np.union1d(np.arange(min(_N_BEST_PLOTTED, len(order))), first_in_cell)
        shown = order[ranks]
        return {"ranks": ranks, "log10p": scores[shown], "loci": self._labels.loci[shown]}


def _inflation_advice(options: LmmOptions) -> str:
    if options.loco:
        return (
            "With --loco, many small true effects raise it too. If it stays so high without "
            "--loco, P values are too small."
        )
    return (
        "So P values are too small, as when the kinship is of other samples or too few variants, "
        "or a batch is missing from --covar."
    )
