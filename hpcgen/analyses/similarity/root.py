"""The steps of hpcgen similarity that the root takes alone, before and after the search."""

import contextlib
import logging
import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.analyses import devices, histogram
from hpcgen.analyses.options import Comparison
from hpcgen.analyses.session import LEAST_DISK, Forecast, Session
from hpcgen.analyses.similarity.input import Catalogue
from hpcgen.analyses.similarity.ring_budget import Share
from hpcgen.io import tsv
from hpcgen.kernels.text import DIGITS, MOST_DIGITS
from hpcgen.methods.similarity.metrics import UNDEFINED
from hpcgen.methods.similarity.sample import Sample
from hpcgen.methods.similarity.search import TupleSearch
from hpcgen.runtime import phases
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.search import Findings, Search
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

SUFFIXES = ".tsv", histogram.SUFFIX, phases.SUFFIX

_NOUNS = {2: "pair", 3: "triple"}
_TITLES = {"ps": "Proportional Similarity", "ccc": "CCC", "duo": "DUO"}
_OPTIONS = "metric", "way", "top", "histogram", "multiplier", "parameter", "quantile", "precision"
_ROWS_AT_ONCE = 4096


@dataclass
class Root:
    session: Session
    catalogue: Catalogue
    request: Comparison
    job: TupleSearch  # on all the fields
    crews: list[devices.RankResources]

    def __post_init__(self) -> None:
        self._noun, self._n_phases = _NOUNS[self.request.way], (self.request.phase or (1, 1))[1]
        self._n_tests = max(1, self.job.n_tests // self._n_phases)
        self._digits = DIGITS if self.request.precision == "single" else MOST_DIGITS

    def describe(self, share: Share, wanted_threads: int, memory: int) -> None:
        request, grid = self.request, share.grid
        rules = [f"the best {request.top:,}"] if request.top else []
        if request.threshold and min(request.threshold) >= 0:
            rules.append(f"the values above {','.join(f'{t:g}' for t in request.threshold)}")
        tests, kept = counted(self.job.n_tests, self._noun), " of ".join(rules) or "all"
        phase = "; phase {} of {}".format(*request.phase) if request.phase else ""
        log.info("%s of %s, keeping %s%s.", _TITLES[request.metric], tests, kept, phase)
        devices.announce(self.crews, wanted_threads, memory)
        if len(self.crews) > 1:
            log.info("Ranks along vectors, fields and replicas: %d, %d and %d.", *grid)
        if grid.fields > 1 and request.metric == "ps":
            log.info("With the fields split, PS is rounded differently in its last digits.")
        n_used = min(grid.vectors, self.job.plan.n_blocks) * grid.fields * grid.replicas
        if n_idle := len(self.crews) - n_used:
            log.info("This grid leaves %s idle.", counted(n_idle, "rank"))

    def forecast(self, share: Share, speeds: list[float], memory: int) -> Forecast:
        """speeds are each rank's tuples a second, on its part of the fields."""
        sample, grid = self._sample(), share.grid
        n_rows = min(sample.n_rows, self.request.top or sample.n_rows)
        speed = min(speeds) * min(grid.vectors, self.job.plan.n_blocks) * grid.replicas
        seconds = self._n_tests / speed + n_rows * tsv.SECONDS_A_ROW
        records = min(share.record_bytes, 4 * n_rows * self.job.record_type.itemsize)
        used = share.work_bytes + records + self.catalogue.nbytes
        prunes = ", or less if triples can be skipped" * (self.request.way == 3 and self.job.prunes)
        about, size = (
            "about" if sample.is_telling else "under",
            format_size(n_rows * self._row_bytes()),
        )
        tasks = counted(-(-self.job.n_tasks // self._n_phases), "task")
        tests = f"{'about ' * (self._n_phases > 1)}{self._n_tests:,} in {tasks}"
        forecast = self.session.forecast(
            tests, used, memory, seconds, f"{about} {counted(n_rows, 'row')}, {size}"
        )
        return forecast | {"Time": forecast["Time"] + prunes}

    def open_parts(self) -> Parts:
        request = self.request
        identity = {
            "the command": "similarity",
            **self.catalogue.fingerprints(),
            **{f"--{name}": getattr(request, name) for name in _OPTIONS},
            "--threshold": list(request.threshold),
            phases.OPTION: request.phase and list(request.phase),
        }
        layout = {"n_blocks": self.job.plan.n_blocks}
        return self.session.open_parts(identity, layout, self._require_space)

    def publish(self, search: Search, share: Share, waiting: list[float]) -> None:
        findings, request, session = search.findings(), self.request, self.session
        n_tests, n_empty = (
            findings.tally["tests"],
            self.catalogue.n_empty * (request.metric == "ps"),
        )
        facts = {
            "analysis": "similarity",
            "metric": request.metric,
            "way": request.way,
            "precision": request.precision,
            **self.catalogue.facts(),
            "n_undefined": math.comb(n_empty, request.way),  # of the whole job
        }
        n_rows = self._write(findings, search.parts, facts)
        if not n_rows and not request.phase:
            log.warning(
                "No value passed the threshold. --top or --histogram shows what they reach."
            )
        if n_pruned := findings.tally["pruned"]:
            log.info(f"Bounds from pairs ruled out {n_pruned / n_tests:.1%} of the triples.")
        log.info("Wrote %s to %s.", counted(n_rows, "row"), session.path(".tsv"))
        session.write_summary(
            {
                **devices.facts(self.crews),
                "grid": list(share.grid),
                "phase": request.phase,
                **facts,
                "n_tests": n_tests,
                "n_results": n_rows,
                "pruned_share": round(n_pruned / max(1, n_tests), 4),
                "waiting_share": round(sum(waiting) / len(waiting), 4),
            }
        )
        search.parts.remove()

    def _sample(self) -> Sample:
        return Sample.of(self.job, self._n_tests, self.session.options.seed)

    def _row_bytes(self) -> float:
        """Estimated from a few vectors."""
        kept = self.catalogue.kept
        names = self.catalogue.names(kept[:: 1 + len(kept) // 100]).tolist()
        each = 1 + sum(map(len, names)) / len(names) + 2 * (self.request.metric != "ps")
        return self.request.way * each + self._digits + 3

    def _require_space(self) -> None:
        """The parts, a phase's keys and the table are on the disk at once."""
        each = self._row_bytes() + self.job.record_type.itemsize * (1 + bool(self.request.phase))
        n_fitting = (shutil.disk_usage(self.session.options.out.parent).free - LEAST_DISK) / each
        n_rows, cure = (
            min(self._n_tests * self.job.metric.n_values, self.request.top or math.inf),
            "",
        )
        if n_rows > n_fitting > 0:
            sample = self._sample()
            if not sample.is_telling and sample.n_rows > n_fitting:
                log.warning(
                    f"The disk has room for {int(n_fitting):,} rows, and a sample is too small to "
                    "show that no more will pass. --top would bound their number."
                )
            n_rows = min(n_rows, sample.n_rows * sample.is_telling)
            if n_rows > n_fitting:
                threshold = sample.threshold_for(n_fitting / 2)
                cure = f"--top {int(n_fitting / 2)} would fit"
                cure += "." if threshold is None else f", and so would --threshold {threshold:.6f}."
        self.session.require_space(LEAST_DISK + n_rows * each, cure and f"{cure} ")

    def _write(self, findings: Findings, parts: Parts, facts: dict) -> int:
        request, metric, session = self.request, self.job.metric, self.session
        shape = (
            histogram.Shape(metric.histogram_columns, metric.n_bins) if request.histogram else None
        )
        places = range(1, request.way + 1)
        header = [f"ID{k}" for k in places] + [
            f"ALLELE{k}" for k in places if request.metric != "ps"
        ]
        with (
            session.writing_results(histogram.SUFFIX, phases.SUFFIX) as draft,
            contextlib.ExitStack() as files,
        ):
            records, table = findings.records, draft(".tsv")
            if request.phase:
                phase = files.enter_context(phases.Writer.open(draft(phases.SUFFIX), request.phase))
                records = phase.copying(records)
            n_rows = tsv.write(table, [*header, "VALUE"], self._columns(records), self._digits)
            if request.phase:
                more = {"facts": facts, "histogram": shape, "n_tests": self.job.n_tests}
                phase.finish(parts, request.top, findings.tally, table, more)
            if shape:
                histogram.write(draft(histogram.SUFFIX), shape, findings.tally)
        return n_rows

    def _columns(self, chunks: Iterator[np.ndarray]) -> Iterator[list]:
        catalogue, way, metric = self.catalogue, self.request.way, self.request.metric
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                self.session.stopper.check()
                records = chunk[start : start + _ROWS_AT_ONCE]
                vectors, alleles = (
                    catalogue.kept[records["index"][:, :way].T],
                    records["index"][:, way],
                )
                texts = list(map(catalogue.names, vectors))
                for k in range(way if metric != "ps" else 0):
                    zero, one = "LH" if metric == "duo" else "01"
                    own = [names[vectors[k]] for names in catalogue.alleles or ()] or (zero, one)
                    texts.append(np.where(alleles >> (way - 1 - k) & 1, own[1], own[0]))
                values = np.where(records["score"] == UNDEFINED, np.nan, records["score"])
                yield [*(tsv.text_cells(text.tolist()) for text in texts), values]
