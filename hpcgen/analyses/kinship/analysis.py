"""hpcgen kinship: additive, dominance and epistatic relationship matrices between all samples."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hpcgen.analyses.kinship import output, tiles
from hpcgen.analyses.kinship.input import load_markers
from hpcgen.analyses.kinship.markers import RealMarkers
from hpcgen.analyses.kinship.matrix_kind import InputKind, kind_of_input, with_missing_calls
from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.data import sources
from hpcgen.data.options import Filters, StudyInputs
from hpcgen.errors import InputError, UsageError
from hpcgen.io import plots
from hpcgen.methods.kinship import estimators, self_test
from hpcgen.methods.kinship.estimators import NEED_DOMINANCE, King, Kmc, RealKmc
from hpcgen.methods.kinship.job import Assembly, kinship_job
from hpcgen.methods.kinship.plans import Plan
from hpcgen.options import refuse_first
from hpcgen.run.analysis import Analysis, DiskNeeds, Estimate, output_with_scratch
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted

log = logging.getLogger(__name__)

_BYTES_WRITTEN_A_SECOND = 3e8


class Kinship(Analysis):
    """The methods stand in the order in which the driver calls them."""

    name = "kinship"
    options: KinshipOptions

    def __init__(self, context: RunContext, inputs: StudyInputs, options: KinshipOptions) -> None:
        """All ranks: check the options, whose default estimator depends on the kind of input."""
        self._input_kind = context.comm.from_root(lambda: kind_of_input(context, inputs, options))
        self._is_z_and_w = self._input_kind != InputKind.GENOTYPES
        for_genotypes = "gcta" if options.kinds == ("a",) else "vanraden"
        estimator = options.estimator or (
            "kmc" if self._is_z_and_w or options.raw else for_genotypes
        )
        super().__init__(context, replace(options, estimator=estimator))
        self._inputs = inputs if self._is_z_and_w else with_missing_calls(inputs)
        self._check_options(estimator)

    def output_paths(self) -> Sequence[Path]:
        suffixes = *output.matrix_suffixes(self.options), plots.SUFFIX
        return [self.context.path(suffix) for suffix in suffixes]

    def input_paths(self) -> Sequence[Path]:
        return sources.input_paths(self._inputs, self.options.dominance_matrix)

    def load(self, budget: Budget) -> None:
        self._markers, totals, labels = load_markers(
            self.context, self._inputs, self.options, self._input_kind, budget
        )
        self._labels = labels.value
        n_samples = labels.share(lambda labels: len(labels.samples))
        is_real = isinstance(self._markers, RealMarkers)
        estimator_class = RealKmc if is_real else estimators.BY_NAME[self.options.estimator or ""]
        self._estimator = estimator_class(n_samples, totals)
        self._recipe = self._estimator.recipe(self.options.kinds)
        self._plan = Plan.for_shape(n_samples, int(totals.n_markers))
        self.comm.on_root(self._refuse_what_has_no_value)

    def self_test(self) -> SelfTest:
        return partial(self_test.outcome, recipe=self._recipe)

    def gpu_work(self) -> GpuWork:
        return tiles.gpu_work(self._plan, self._recipe)

    def trial_speed(self, budget: Budget) -> float:
        job = kinship_job(self._plan, self._markers, self._recipe, budget.device)
        job, allocation = tiles.within_memory(job, budget)
        return tiles.speed(job, allocation.n_threads)

    def plan(self) -> Layout:
        return {"side": self._plan.side, "n_ranges": self._plan.n_ranges}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        self._plan = replace(self._plan, **layout)
        job = kinship_job(self._plan, self._markers, self._recipe, budget.device)
        self._job, allocation = self.comm.everywhere(lambda: tiles.within_memory(job, budget))
        self._n_threads = allocation.n_threads
        return allocation

    def describe(self) -> None:
        samples = counted(self._plan.n_samples, "sample")
        markers = counted(self._plan.n_markers, "marker")
        kinds = ",".join(self.options.kinds)
        log.info(
            "The %s kinship (%s) of %s, from %s.", self.options.estimator, kinds, samples, markers
        )

    def measure_speed(self, n_threads: int) -> float:
        return tiles.speed(self._job, n_threads)

    def estimate(self, speeds: list[float]) -> Estimate:
        output_bytes, scratch_bytes = self._disk_bytes()
        share_busy = min(1, self._plan.n_tasks / (self._n_threads * len(speeds)))
        seconds = self._n_tests / (sum(speeds) * share_busy)
        seconds += (output_bytes + scratch_bytes) / _BYTES_WRITTEN_A_SECOND
        memory = self._n_threads * self._job.thread_bytes.host
        tests = f"{self._n_tests:,} (pairs x markers) in {counted(self._plan.n_tasks, 'task')}"
        return Estimate(tests, memory, seconds, output_with_scratch(output_bytes, scratch_bytes))

    def fingerprints(self) -> Identity:
        return super().fingerprints() | self._labels.fingerprints()

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        was_kmc = stored.get("--estimator") == "kmc" != wanted.get("--estimator")
        if was_kmc and self._inputs.main.option == "matrix":
            return ["It used the matrix as KMC's Z: add --estimator kmc."]
        return tiles.estimator_advice(stored, wanted)

    def disk_needs(self) -> DiskNeeds:
        return DiskNeeds(sum(self._disk_bytes()), "Ask for fewer --kinds or samples.")

    def compute(self, checkpoint: Checkpoint) -> None:
        self._sums = tiles.compute(checkpoint, self._job, "tiles")

    def write(self, results: Results) -> dict[str, Any]:
        options = self.options
        assembly = Assembly(self._plan, self._estimator, self._sums)
        scales = {kind: assembly.scale(kind) for kind in options.kinds}
        for kind, scale in scales.items():
            if not scale > 0 and not options.raw:
                self._sums.parts.remove()  # or it would stand in the way of other --kinds
                raise self._undefined(kind, "its diagonal is 0 for every sample")

        matrices = output.Matrices(self._plan, assembly, scales, options, self._labels)
        n_undefined = matrices.write(self.context, results)
        if n_undefined:
            log.warning(
                f"{counted(n_undefined, 'pair')} of samples had too few calls in common, and "
                "got the value 0. --mind drops samples with many missing calls."
            )
        return {
            "estimator": options.estimator,
            "kinds": options.kinds,
            "format": options.format,
            **self._labels.facts,
            "n_tests": self._n_tests,
            "n_results": len(scales) * self._n_pairs,
            "n_undefined": n_undefined,
            "scales": scales,
        }

    @property
    def _n_pairs(self) -> int:
        """The pairs of samples, with each sample and itself."""
        return math.comb(self._plan.n_samples + 1, 2)

    @property
    def _n_tests(self) -> int:
        return self._n_pairs * self._plan.n_markers

    def _check_options(self, estimator: str) -> None:
        options = self.options
        tiles.check_kinds(estimator, options.kinds)
        refuse_first(
            (
                options.raw and (estimator != "kmc" or options.format == "gcta"),
                "--raw is for --estimator kmc, in a --format other than gcta.",
            ),
            (
                options.dominance_matrix and not self._is_z_and_w,
                "--dominance-matrix is KMC's W, for --estimator kmc with Z as --matrix.",
            ),
        )
        if not self._is_z_and_w:
            return
        needing_w = set(options.kinds) & set(NEED_DOMINANCE)
        if needing_w and not options.dominance_matrix:
            raise UsageError(
                f"The kind {min(needing_w)} needs --dominance-matrix, since --matrix is KMC's Z. "
                "To read it as genotypes instead, give --estimator vanraden."
            )
        reading = self._inputs.main.reading
        cure = "Leave it out, or to read the matrix as genotypes, give --estimator vanraden."
        refuse_first(
            (
                self._inputs.filters != Filters(),
                f"KMC's Z and W are used as given, so no filter applies. {cure}",
            ),
            (reading.codes, f"KMC's Z and W are used as given, so --codes does not apply. {cure}"),
            (reading.map, f"KMC's Z and W are used as given, so --map does not apply. {cure}"),
        )

    def _refuse_what_has_no_value(self) -> None:
        estimator = self._estimator
        totals = estimator.totals
        labels = self._labels
        lacks_heterozygotes = not totals.n_heterozygous and not isinstance(estimator, RealKmc)
        for kind in self.options.kinds:
            if len(kind) > 1 and totals.n_markers < 2:
                raise self._undefined(
                    kind, "it is a sum over pairs of markers, and there is only one"
                )
            if kind in NEED_DOMINANCE and lacks_heterozygotes:
                raise self._undefined(kind, "no call is heterozygous")
        if not totals.n_varying and not isinstance(estimator, Kmc):
            raise InputError(
                f"No marker of {labels.path} varies among these samples. Check the filters."
            )
        if isinstance(estimator, King) and labels.homozygous is not None and len(labels.homozygous):
            raise InputError(
                f"KING divides by a sample's heterozygous calls, and {labels.path} has none for "
                f"{labels.name(labels.homozygous)}. Use --remove, or another --estimator."
            )

    def _undefined(self, kind: str, why: str) -> InputError:
        path = self._labels.path
        return InputError(f"The kind {kind} is undefined for {path}: {why}. Change --kinds.")

    def _disk_bytes(self) -> tuple[int, int]:
        """Return the bytes of the output, and of all that is there only until the end."""
        plan = self._plan
        n = plan.n_samples
        stored = n * n * 8 * len(self.options.kinds)
        if "N" in self._recipe.counted:
            stored += n * n * 4
        checkpoint = n * (n + min(n, plan.side)) // 2 * plan.n_ranges * self._job.pair_bytes
        exported = output.exported_bytes(self.options, n)
        if exported:  # from our own format, which is then scratch
            return exported, checkpoint + stored
        return stored, checkpoint
