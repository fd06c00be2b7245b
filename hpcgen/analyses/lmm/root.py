"""The steps of hpcgen lmm that the root takes alone, before and after the fits and the scan."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hpcgen.analyses import devices, mixed_model
from hpcgen.analyses.design import fit_bytes
from hpcgen.analyses.lmm import scan
from hpcgen.analyses.lmm.scan import Stage
from hpcgen.analyses.mixed_model import Given, Model, Variances
from hpcgen.analyses.options import Association
from hpcgen.analyses.session import LEAST_DISK, Forecast, Session
from hpcgen.analyses.study import Catalogue, Study
from hpcgen.errors import InputError
from hpcgen.io import plots, tsv
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.lmm.least_squares import Tests
from hpcgen.runtime.parts import Parts, lacking
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

VARIANCES = ".variance.tsv"

_MOST_CHROMOSOMES = 100  # with --loco
_ROWS_AT_ONCE, _STATISTICS_BYTES = 4096, 70
_PLOTTED, _COLUMNS, _STEPS = 20_000, 1500, 25


def output_suffixes(request: Association) -> list[str]:
    return [VARIANCES, plots.SUFFIX] if request.no_scan else [".tsv", VARIANCES, plots.SUFFIX]


class Root:
    def __init__(
        self, session: Session, catalogue: Catalogue, request: Association, kinds: tuple[str, ...]
    ) -> None:
        self._session, self._catalogue, self._request = session, catalogue, request
        self.given = Given.read(catalogue)
        self.names = list(self.given.matrices or kinds)
        self._variances: list[Variances] = []
        self._n_tests = len(catalogue.variants) * (not request.no_scan)
        self._left_out = catalogue.chromosome_names if request.loco else []
        self.n_stages = 1 + len(self._left_out)
        if request.loco and not 1 < len(self._left_out) <= _MOST_CHROMOSOMES:
            raise InputError(
                f"--loco needs 2 to {_MOST_CHROMOSOMES} chromosomes, and the analysed variants are "
                f"on {len(self._left_out):,}. Leave it out, or change --chr."
            )

    def stage(self, number: int) -> Stage:
        """The first has the whole kinship."""
        if number:
            return Stage(
                number, number - 1, np.flatnonzero(self._catalogue.loci[:, 0] == number - 1)
            )
        return Stage(0, None, np.arange(self._n_tests * (not self._request.loco)))

    def describe(
        self, crews: list[devices.RankResources], wanted_threads: int, memory: int
    ) -> None:
        request, kinds = self._request, ",".join(self.names)
        variants, dropped = (
            counted(len(self._catalogue.variants), "variant"),
            self._catalogue.variants.dropped,
        )
        source = (
            ", ".join(self.given.sources)
            or f"the {request.estimator} kinship ({kinds}) of {variants}"
        )
        if not self.given.sources and (
            dropped.get("chr") or dropped.get("extract", 0) > len(self._catalogue.variants)
        ):
            log.warning(
                f"The kinship is of only the {variants} chosen. For that of all, give --kinship."
            )
        log.info("A mixed model with %s%s.", source, ", leaving out each chromosome" * request.loco)
        if self._n_tests:
            how = "fitted again with each" if self._is_exact else "fitted once, without them"
            tests = counted(self._n_tests, "variant")
            log.info("The %s test of %s; the variances are %s.", request.test, tests, how)
        devices.announce(crews, wanted_threads, memory)

    def forecast(self, study: Study, crews: list[devices.RankResources], memory: int) -> Forecast:
        n, (shared, each) = study.n_samples, scan.memory_needs(study)
        used = max(fit_bytes(n, len(self.names)), shared + crews[0].n_threads * each)
        flops = n * (n + 2000.0) * self._n_tests * (1 + self._is_exact) * self._request.df
        flops += (
            n * n * len(study.kept) * self.n_stages * len(self.names) * (not self.given.sources) / 4
        )
        seconds = flops / 4e10 / sum(crew.n_threads for crew in crews)
        seconds += self.n_stages * mixed_model.fit_seconds(n, len(self.names))
        tests = f"{self._n_tests:,}, after {counted(self.n_stages, 'fit')}"
        output = f"{counted(self._n_tests, 'row')}, about {format_size(self._output_bytes)}"
        return self._session.forecast(tests, used, memory, seconds, output)

    def open_parts(self) -> Parts:
        session, n_stored = self._session, 1 + len(self.names) * (not self.given.sources)
        needed = (
            LEAST_DISK + 2 * self._output_bytes + 8 * len(self._catalogue.samples) ** 2 * n_stored
        )
        identity = {
            "the command": "lmm",
            **self._catalogue.fingerprints(),
            **self.given.fingerprints,
            "--kinds": self.names,
            **{f"--{name.replace('_', '-')}": own for name, own in asdict(self._request).items()},
        }
        layout = {"variants": scan.TASK_VARIANTS}
        return session.open_parts(identity, layout, lambda: session.require_space(needed))

    def note(self, stage: Stage, model: Model) -> None:
        self.given.matrices.clear()
        self._variances.append(model.variances(self.names))
        if not stage.number:
            self._variances[0].announce()

    def publish(self, parts: Parts, crews: list[devices.RankResources]) -> None:
        session, request = self._session, self._request
        facts = self._variances[0].facts(self._catalogue)
        facts |= {"n_tests": self._n_tests, "n_results": 0, "lambda_gc": None}
        with session.writing_results() as draft:
            self._write_variances(draft(VARIANCES))
            plotted = self._catalogue.genome
            if self._n_tests:
                tests = self._gather(parts)
                order = np.argsort(-tests.score, kind="stable")[
                    : np.count_nonzero(tests.score >= 0)
                ]
                header = "CHR POS ID A1 A2 FREQ N BETA SE STAT P LOG10P" + " DF" * (request.df > 1)
                tsv.write(draft(".tsv"), header.split(), self._columns(tests, order))
                facts |= self._scan_facts(tests, order)
                plotted |= self._plotted(tests.score, order)
            plots.write(draft(plots.SUFFIX), plotted)
        if not self._n_tests and session.path(".tsv").exists():
            log.warning("%s is not from this run.", session.path(".tsv"))
        if self._n_tests:
            log.info("Wrote %s to %s.", counted(len(order), "variant"), session.path(".tsv"))
        log.info("Wrote the variance components to %s.", session.path(VARIANCES))
        about = {"analysis": "lmm", "test": request.test, "df": request.df, "loco": request.loco}
        session.write_summary({**devices.facts(crews), **about, **self._catalogue.facts(), **facts})
        parts.remove()

    @property
    def _is_exact(self) -> bool:
        return scan.is_exact(self._request, len(self.names))

    @property
    def _output_bytes(self) -> float:
        return self._n_tests * (_STATISTICS_BYTES + self._catalogue.label_bytes)

    def _gather(self, parts: Parts) -> Tests:
        tests = Tests(*(np.empty(self._n_tests, kind) for kind in (float,) * 4 + (np.int8,)))
        for stage in map(self.stage, range(self.n_stages)):
            (store := stage.store(parts)).survey(verify=False)
            if n_absent := stage.n_tasks - len(store.homes):
                raise lacking(parts.folder, n_absent)
            for task, arrays in enumerate(store.read_each(range(stage.n_tasks))):
                for name, whole in tests._asdict().items():
                    whole[stage.variants(task)] = arrays[name]
        return tests

    def _columns(self, tests: Tests, order: np.ndarray) -> Iterator[list]:
        for start in range(0, len(order), _ROWS_AT_ONCE):
            self._session.stopper.check()
            places = order[start : start + _ROWS_AT_ONCE]
            score, stat, beta, se, df = (own[places] for own in tests)
            n_called = self._catalogue.counts[places].sum(axis=1)
            statistics = (
                beta,
                se,
                stat,
                chi_square.p_of(score),
                score,
                *[df] * (self._request.df > 1),
            )
            yield [self._catalogue.labels(places), n_called, *statistics]

    def _write_variances(self, path: Path) -> None:
        def rows(left_out: str, own: Variances) -> list:
            first = [tsv.text_cells([left_out] * len(own.names))] * self._request.loco
            return [*first, tsv.text_cells(own.names), *own.columns.values()]

        header = [*["LEFT_OUT"] * self._request.loco, "COMPONENT", *self._variances[0].columns]
        tsv.write(path, header, map(rows, ["none", *self._left_out], self._variances))

    def _scan_facts(self, tests: Tests, order: np.ndarray) -> dict[str, object]:
        failed_df = tests.df[np.isnan(tests.score)]
        skipped = {
            "rank_deficient": int((failed_df == 0).sum()),
            "no_residual": int((failed_df > 0).sum()),
        }
        if len(failed_df):
            log.info("Without a result: %s.", counted(len(failed_df), "variant"))
        inflation = None
        if len(order):
            inflation = chi_square.inflation(float(np.median(tests.score[order])))
            log.info("The inflation factor is %.3f.", inflation)
        return {
            "n_skipped": skipped,
            "n_results": len(order),
            "lambda_gc": inflation,
            "bonferroni": 0.05 / self._n_tests,
        }

    def _plotted(self, scores: np.ndarray, order: np.ndarray) -> dict[str, np.ndarray]:
        """The best rows; and of the others, one in each small cell of the Manhattan plot."""
        cells = order * _COLUMNS // len(scores) + _COLUMNS * (
            scores[order].clip(0, 99) * _STEPS
        ).astype(int)
        ranks = np.union1d(
            np.arange(min(_PLOTTED, len(order))), np.unique(cells, return_index=True)[1]
        )
        return {
            "ranks": ranks,
            "log10p": scores[order[ranks]],
            "loci": self._catalogue.loci[order[ranks]],
        }
