"""hpcgen similarity: PS, CCC, DUO or a correlation of every pair or triple of vectors."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hpcgen.analyses import searching
from hpcgen.analyses.similarity import defaults, modules, output, ring_budget, searches
from hpcgen.analyses.similarity.input import load_vectors
from hpcgen.analyses.similarity.options import ModuleOptions, SimilarityOptions
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import input_paths
from hpcgen.io import tsv
from hpcgen.jobs import TESTS, SearchJob, TaskContext
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity import self_test
from hpcgen.methods.similarity.sample import Sample
from hpcgen.methods.similarity.search import Search
from hpcgen.run.analysis import Analysis, DiskNeeds, Estimate
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.run.driver import LEAST_DISK
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint, Phase
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.runtime.ring import Ring
from hpcgen.runtime.sharing import SharedSearch
from hpcgen.runtime.speed import TRIAL_SECONDS, measure_speed
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

_NOUNS = {2: "pair", 3: "triple"}
_TITLES = {
    "ps": "Proportional Similarity",
    "ccc": "CCC",
    "duo": "DUO",
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's correlation",
    "cosine": "The cosine",
}

# About how long a core takes for one field of one tuple.
_CALL_SECONDS = 5e-12  # in CCC and DUO
_BYTE_SECONDS = 1e-11  # in PS, for each byte of the value
_CORRELATION_SECONDS = 2e-11

_TRIAL_BLOCKS = {2: 16, 3: 4}  # on which a device's speed is tried, by --way


class Similarity(Analysis):
    """The methods stand in the order in which the driver calls them."""

    name = "similarity"
    options: SimilarityOptions

    def __init__(
        self,
        context: RunContext,
        inputs: StudyInputs,
        options: SimilarityOptions,
        clustering: ModuleOptions,
    ) -> None:
        defaults.check(options, clustering, context.comm.size)
        super().__init__(context, defaults.with_defaults(options))
        self._inputs = inputs
        self._clustering = clustering

    def output_paths(self) -> Sequence[Path]:
        suffixes = (
            [*output.SUFFIXES, modules.SUFFIX] if self._clustering.modules else output.SUFFIXES
        )
        return [self.context.path(suffix) for suffix in suffixes]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs)

    def load(self, budget: Budget) -> None:
        self._vectors, labels = load_vectors(self.context, self._inputs, self.options, budget)
        self._labels = labels.value
        multiplier = multiplier_of(self.cpu_device())
        self._whole = searches.of_all_fields(self.options, self._vectors, multiplier)
        self._edge_list = output.EdgeList(self._labels, self.options, self._whole.metric)
        self._memory = budget.memory

    def self_test(self) -> SelfTest:
        return partial(self_test.outcome, like=self._whole)

    def gpu_work(self) -> GpuWork:
        packing = self._whole.packing
        n_terms = self._n_tests * packing.n_fields * packing.n_planes ** (self.options.way - 1)
        if self.options.is_correlation:
            return GpuWork(n_terms * _CORRELATION_SECONDS)
        if packing.has_calls:
            return GpuWork(n_terms * _CALL_SECONDS)
        return GpuWork(n_terms * _BYTE_SECONDS * packing.term_type.itemsize, packing.term_type.type)

    def trial_speed(self, budget: Budget) -> float | None:
        """Return the tuples a second among the first few blocks, with none skipped or kept."""
        plan = self._whole.plan
        n_blocks = min(plan.n_blocks, _TRIAL_BLOCKS[plan.way])
        plan = replace(plan, n_vectors=plan.vectors(n_blocks - 1).stop, n_blocks=n_blocks)
        job = replace(self._whole, plan=plan, multiplier=multiplier_of(budget.device), prunes=False)
        if self.options.is_correlation:
            return _ring_speed(job, ring_budget.threads_alone(budget, job), TRIAL_SECONDS)
        shape = ring_budget.pooled_shape(budget, job)
        if not shape:
            return None
        if shape.resident and self.can_share(budget):
            return measure_speed(shape.resident, shape.n_threads, math.inf, seconds=TRIAL_SECONDS)
        return _ring_speed(job, shape.n_threads, TRIAL_SECONDS)

    def can_share(self, budget: Budget) -> bool:
        return not self.options.grid and bool(ring_budget.pooled_shape(budget, self._whole))

    def plan(self) -> Layout:
        return {"n_blocks": self._whole.plan.n_blocks}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        plan = replace(self._whole.plan, **layout)
        self._whole = replace(self._whole, plan=plan, multiplier=multiplier_of(budget.device))
        reserved = 2 * self._vectors.kept.nbytes + (self._labels.nbytes if self.comm.is_root else 0)
        self._shape = shape = ring_budget.choose_shape(
            self.comm, replace(budget, reserved=reserved), self.options, self._whole
        )
        return Allocation(shape.n_threads, budget.wanted_threads, shape.record_bytes, shape.n_spare)

    def describe(self) -> None:
        options = self.options
        passing = None
        if options.threshold and not self._whole.metric.keeps_all:
            noun = "magnitudes" if options.absolute else "values"
            passing = f"the {noun} above {','.join(f'{t:g}' for t in options.threshold)}"
        kept = searching.describe_kept(options.top, passing, options.phase)
        tests = counted(self._whole.n_tests, _NOUNS[options.way])
        log.info("%s of %s, keeping %s.", _TITLES[options.metric], tests, kept)

        grid = self._shape.grid
        could_pool = not (options.grid or options.is_correlation)
        if self._shape.job.block_bytes.device and could_pool and not self._shape.is_pooled:
            log.info(
                "A GPU, or --memory, is too small to hold all the vectors. So they pass through "
                "block by block, which is slower."
            )
        if self.comm.size > 1 and not self._shape.is_pooled:
            log.info("Ranks along vectors, fields and replicas: %d, %d and %d.", *grid)
        if grid.fields > 1 and options.metric == "ps":
            log.info("With the fields split, PS is rounded differently in its last digits.")
        if n_idle := self.comm.size - self._n_ranks_per_field_part * grid.fields:
            log.info("This grid leaves %s idle.", counted(n_idle, "rank"))

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's tuples a second on its fields, with none skipped and none kept."""
        if self._shape.resident:
            return measure_speed(self._shape.resident.unpruned(), n_threads, math.inf)
        return _ring_speed(replace(self._shape.job, prunes=False), n_threads, 0.5)

    def estimate(self, speeds: list[float]) -> Estimate:
        options, shape = self.options, self._shape
        sample = self._sample()
        n_rows = min(sample.n_rows, options.top or sample.n_rows)
        # A ring moves at its slowest rank's pace.
        speed = sum(speeds) if shape.is_pooled else min(speeds) * self._n_ranks_per_field_part
        seconds = self._n_tests / speed + n_rows * tsv.SECONDS_A_ROW
        record_bytes = min(shape.record_bytes, 4 * n_rows * self._whole.record_type.itemsize)
        memory = shape.work_bytes + record_bytes + self._labels.nbytes

        tests = searching.describe_extent(self._whole.n_tests, self._whole.n_tasks, options.phase)
        size = format_size(n_rows * self._edge_list.row_bytes())
        table = f"{'about' if sample.is_reliable else 'under'} {counted(n_rows, 'row')}, {size}"
        may_prune = options.way == 3 and not options.no_prune
        time_note = ", or less if triples can be skipped" if may_prune else ""
        return Estimate(tests, memory, seconds, table, time_note)

    def fingerprints(self) -> Identity:
        return super().fingerprints() | self._labels.fingerprints()

    def disk_needs(self) -> DiskNeeds:
        """Count every value as a row, and if those would not fit, ask a sample how many pass."""
        options = self.options
        # A record is in the checkpoint, its row in the table, and its key in a phase's file.
        n_copies = 2 if options.phase else 1
        row_bytes = self._edge_list.row_bytes() + n_copies * self._whole.record_type.itemsize
        n_rows = min(self._n_tests * self._whole.metric.n_values, options.top or math.inf)
        free = shutil.disk_usage(self.context.options.out.parent).free
        n_fitting = (free - LEAST_DISK) / row_bytes
        if not n_rows > n_fitting > 0:
            return DiskNeeds(n_rows * row_bytes)

        sample = self._sample()
        if not sample.is_reliable:
            if sample.n_rows > n_fitting:
                log.warning(
                    f"The disk has room for {int(n_fitting):,} rows, and a sample is too small to "
                    "show that no more will pass. --top would bound their number."
                )
            return DiskNeeds(0)
        n_rows = min(n_rows, sample.n_rows)
        if n_rows <= n_fitting:
            return DiskNeeds(n_rows * row_bytes)
        cure = f"--top {int(n_fitting / 2)} would fit"
        threshold = sample.threshold_for(n_fitting / 2)
        if threshold is not None:
            cure += f", and so would --threshold {threshold:.6f}"
        return DiskNeeds(n_rows * row_bytes, f"{cure}.")

    def compute(self, checkpoint: Checkpoint) -> None:
        options, shape = self.options, self._shape
        phase = (
            Phase(shape.job.plan.phase(*options.phase), self._n_tests) if options.phase else None
        )
        if shape.is_pooled:
            job: SearchJob = shape.resident or shape.job
            if shape.n_spare:
                on_cpu = replace(shape.job, multiplier=multiplier_of(self.cpu_device()))
                job = SharedSearch(job, on_cpu, shape.n_threads)
            checkpoint = replace(checkpoint, n_threads=shape.n_threads + shape.n_spare)
            self._findings = checkpoint.search(job, top=options.top, phase=phase)
            self._waiting_shares = [0.0]  # since no rank waits for another's blocks
        else:
            ring = Ring(shape.job, shape.grid, shape.most_rows)
            self._findings = checkpoint.search(
                shape.job, top=options.top, phase=phase, schedule=ring
            )
            self._waiting_shares = self.comm.gather(ring.waiting_share)
        self._parts = checkpoint.parts

    def write(self, results: Results) -> dict[str, Any]:
        options, findings = self.options, self._findings
        facts = {
            "analysis": self.name,
            "metric": options.metric,
            "way": options.way,
            "precision": options.precision,
            **searches.correlation_facts(self._whole),
            **self._labels.facts(),
            "n_undefined": self._n_undefined(),
        }
        network = None
        if self._clustering.modules:
            modules.require_memory(findings.n_records, options.way, self._memory)
            network = modules.Network(self.context, self._clustering, options.way)
        n_rows = self._edge_list.write(results, self._whole, findings, self._parts, facts, network)

        n_tests = findings.counts[TESTS]
        pruned_share = findings.counts["pruned"] / max(1, n_tests)
        if not n_rows and not options.phase:
            log.warning(
                "No value passed the threshold. --top or --histogram shows what they reach."
            )
        if pruned_share:
            log.info(f"Bounds from pairs ruled out {pruned_share:.1%} of the triples.")
        results.announce(f"Wrote {counted(n_rows, 'row')} to {self.context.path('.tsv')}.")
        if network:
            labels = self._labels
            facts |= network.write(results, lambda indices: labels.names(labels.kept[indices]))
        else:
            modules.warn_if_stale(self.context)
        return facts | {
            "grid": list(self._shape.grid),
            "phase": options.phase,
            "n_tests": n_tests,
            "n_results": n_rows,
            "pruned_share": round(pruned_share, 4),
            "waiting_share": round(sum(self._waiting_shares) / self.comm.size, 4),
        }

    def _n_undefined(self) -> int:
        """Root: return the tuples of the whole job that empty vectors leave without a value."""
        n_empty = self._labels.n_empty
        if self.options.is_correlation:  # for which one such vector is enough
            return self._whole.n_tests - math.comb(len(self._labels.kept) - n_empty, 2)
        return math.comb(n_empty, self.options.way) if self.options.metric == "ps" else 0

    @property
    def _n_tests(self) -> int:
        """The tests of this run, which for a phase is an estimate."""
        return searching.tests_in_run(self._whole.n_tests, self.options.phase)

    @property
    def _n_ranks_per_field_part(self) -> int:
        """The ranks that work on each part of the fields."""
        grid = self._shape.grid
        return min(grid.vectors, self._whole.plan.n_blocks) * grid.replicas

    def _sample(self) -> Sample:
        return Sample.of(self._whole, self._n_tests, self.context.options.seed)


def _ring_speed(job: Search, n_threads: int, seconds: float) -> float:
    """Return the tuples a second that some threads do, on blocks that are already held."""
    task = job.n_tasks // 2 // job.plan.n_blocks * job.plan.n_blocks  # of a middle step
    blocks = [job.hold(block, job.load(block)) for block in job.plan.task(task).blocks]

    def work(duration: float) -> float:
        context = TaskContext(cutoff=lambda: math.inf)
        start = time.monotonic()
        while not context.counts or time.monotonic() < start + duration:
            job.run_on_blocks(task, blocks, None, context)
        return max(1, context.counts[TESTS]) / (time.monotonic() - start)

    work(0)  # compiles the kernels
    with ThreadPoolExecutor(n_threads) as threads:
        return sum(threads.map(work, [seconds] * n_threads))
