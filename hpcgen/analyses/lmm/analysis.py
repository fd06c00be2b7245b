"""hpcgen lmm: variance components, and a mixed model's test of each variant."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses import guarding, mixed_model
from hpcgen.analyses.cohorts.cohort import cohort_for, estimator_for
from hpcgen.analyses.kinship.tiles import estimator_advice
from hpcgen.analyses.lmm import output
from hpcgen.analyses.lmm.exact_scans import ExactScans
from hpcgen.analyses.lmm.options import LmmOptions
from hpcgen.analyses.lmm.scan import Round, is_scanned
from hpcgen.analyses.lmm.solvers import DenseSolver, IterativeSolver, Solver
from hpcgen.analyses.mixed_model import Variances
from hpcgen.analyses.traits.turns import MOST_TOGETHER, Member, TraitAnalysis, Turn
from hpcgen.data import inbreeding
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import input_paths
from hpcgen.errors import InputError
from hpcgen.io import plots
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.options import refuse_first
from hpcgen.run.analysis import DiskNeeds, Estimate
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget, Needs, fit_stages
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest, all_of
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

_MOST_CHROMOSOMES = 100  # with --loco
_STATISTICS_BYTES = 70  # of a row, typically


class Lmm(TraitAnalysis):
    """The methods stand in the order in which the driver calls them."""

    name = "lmm"
    options: LmmOptions
    most_together = MOST_TOGETHER

    def __init__(
        self, context: RunContext, inputs: StudyInputs, options: LmmOptions, turn: Turn
    ) -> None:
        super().__init__(context, _with_defaults(inputs, options, context.options.device))
        self._inputs = inputs
        self._cohort = cohort_for(
            context, inputs, self.options.estimator, turn, is_loco=options.loco
        )
        self._variances: list[Variances] = []  # of each round, on the root

    def output_paths(self) -> Sequence[Path]:
        suffixes = [output.VARIANCES, plots.SUFFIX]
        if not self.options.no_scan:
            suffixes.insert(0, ".tsv")
        return [self.context.path(suffix) for suffix in suffixes]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs)

    def load(self, budget: Budget) -> None:
        self._study = study = self._cohort.load(False, budget)
        self._left_out, chromosomes = self.comm.from_root(self._check_study)
        if not (self.options.no_scan or self.options.nominal):
            self.comm.on_root(self._cohort.refuse_a_small_kinship)
        self._n_tests = 0 if self.options.no_scan else len(study.dataset.variants)
        self._solver: Solver = DenseSolver(self._cohort, study, self.options)
        if self._cohort.is_iterative:
            self._solver = IterativeSolver(self._cohort, study, self.options, chromosomes)

    def self_test(self) -> SelfTest | None:
        return all_of(self._cohort.self_tests())

    def gpu_work(self) -> GpuWork:
        work = GpuWork.of_all(self._cohort.gpu_work())
        n_fits = 1 if self._cohort.is_iterative else self._n_rounds
        return work._replace(core_seconds=n_fits * work.core_seconds)

    def plan(self) -> Layout:
        return {"variants": self._solver.task_variants}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        """Choose the scan's threads. A computed kinship chooses its own when its turn comes."""
        self._cohort.allocate(budget)

        def scan_threads() -> int:
            if not self._n_tests:
                return budget.n_cores
            shared_bytes, thread_bytes = self._solver.scan_memory
            scan_budget = replace(budget, reserved=self._study.root_bytes + shared_bytes)
            return scan_budget.most_threads(lambda n: Needs(n * thread_bytes), budget.n_cores)

        stages = self._cohort.components_memory, self._solver.fit_memory, scan_threads
        *fit_bytes, self._n_threads = self.comm.everywhere(lambda: fit_stages(*stages))
        self._fit_bytes = max(fit_bytes)
        return Allocation(self._n_threads, budget.n_cores)

    def describe(self) -> None:
        options = self.options
        source = self._cohort.describe_kinship()
        if options.loco:
            source += ", leaving out each chromosome"
        log.info("A mixed model with %s.", source)
        if self._n_tests:
            how = "fitted again with each" if self._solver.is_exact else "fitted once, without them"
            tests = counted(self._n_tests, "variant")
            log.info("The %s test of %s; the variances are %s.", options.test, tests, how)

    def prepare_forecast(self) -> None:
        def seconds() -> float:
            fits = self._solver.fit_seconds(list(self._left_out))
            return fits + self._cohort.components_seconds()

        self._fit_seconds = max(self.comm.allgather(self.comm.everywhere(seconds)))

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's threads. A dry run fits no model, so their speed is a guess."""
        return n_threads

    def estimate(self, speeds: list[float]) -> Estimate:
        shared_seconds = self._solver.thread_seconds(self._n_tests, self._n_rounds) / sum(speeds)
        shared_bytes, thread_bytes = self._solver.scan_memory
        scan_bytes = shared_bytes + self._n_threads * thread_bytes
        memory = max(self._fit_bytes, scan_bytes)
        tests = f"{self._n_tests:,}, after {counted(self._n_rounds, 'fit')}"
        table = f"{counted(self._n_tests, 'row')}, about {format_size(self._table_bytes())}"
        seconds = shared_seconds + self._fit_seconds
        return Estimate(tests, memory, seconds, table, mixed_model.time_note(self._fit_seconds))

    def fingerprints(self) -> Identity:
        study = self._study
        guards = guarding.fingerprint(not (self.options.nominal or self.options.no_scan))
        kinds = {"--kinds": study.phenotypes.kinships.names or list(self._cohort.kinds)}
        model = guards | kinds | self._cohort.fingerprints()
        return super().fingerprints() | study.fingerprints() | model

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        return guarding.resume_advice(stored, wanted) + estimator_advice(stored, wanted)

    def disk_needs(self) -> DiskNeeds:
        return DiskNeeds(2 * self._table_bytes() + self._solver.disk_bytes)

    def compute(self, checkpoint: Checkpoint) -> None:
        self.compute_together([Member(self, checkpoint)], checkpoint)

    @classmethod
    def compute_together(cls, members: Sequence[Member["Lmm"]], shared: Checkpoint) -> None:
        for member in members:
            with member.attempt():
                member.analysis._begin(member.checkpoint)
        if members := [member for member in members if not member.failure]:
            first = members[0].analysis
            for number in range(first._n_rounds):
                round_ = shared.comm.from_root(partial(first._round, number))
                cls._run_round(members, shared, round_)

    @staticmethod
    def _run_round(members: Sequence[Member["Lmm"]], shared: Checkpoint, round_: Round) -> None:
        """Fit and scan a round, skipping whatever an earlier attempt has stored."""
        exact = [member for member in members if member.analysis._solver.is_exact]
        scans = ExactScans(shared, round_, {m.prefix: m.analysis._solver for m in exact})
        needs_scan = bool(exact) and not is_scanned(shared, round_)
        kinship = members[0].analysis._cohort.dense_kinship(shared, round_.number, round_.left_out)
        if needs_scan:
            scans.decompose_once(kinship)

        for member in members:
            if not member.failure:
                with member.attempt():
                    member.analysis._fit(member.checkpoint, round_)

        if exact:
            kinship.release()
            if needs_scan:
                scans.scan()
            scans.drop_eigenvectors()
        for member in exact:
            member.analysis._scanned = shared, member.prefix

    def _begin(self, checkpoint: Checkpoint) -> None:
        self._scanned = checkpoint, ""  # where the tests are, and the prefix of their arrays
        self._study = self._solver.study = self._cohort.with_components(checkpoint)

    def _fit(self, checkpoint: Checkpoint, round_: Round) -> None:
        if variances := self._solver.run(checkpoint, round_):
            self._variances.append(variances)

    def write(self, results: Results) -> dict[str, Any]:
        options, study = self.options, self._study
        facts = {"test": options.test, "df": options.df, "loco": options.loco, **study.facts()}
        facts |= self._variances[0].facts(study.phenotypes)
        facts |= self._cohort.facts() | self._solver.facts()
        facts |= {"n_tests": self._n_tests, "n_results": 0, "lambda_gc": None}
        plotted = dict(study.labels.genome())

        if self._n_tests:
            rounds = map(self._round, range(self._n_rounds))
            checkpoint, prefix = self._scanned
            tests = output.ScanResult.read(checkpoint, rounds, study.labels, prefix)
            n_rows = tests.write(results, with_df=options.df > 1)
            results.announce(f"Wrote {counted(n_rows, 'variant')} to {self.context.path('.tsv')}.")
            facts |= tests.facts(options)
            plotted |= tests.plotted()
        elif self.context.path(".tsv").exists():
            log.warning("%s is not from this run.", self.context.path(".tsv"))

        output.write_variances(results, self._variances, list(self._left_out.values()))
        results.announce(f"Wrote the variance components to {self.context.path(output.VARIANCES)}.")
        results.add_plots(plotted)
        return facts

    @property
    def _n_rounds(self) -> int:
        return 1 + len(self._left_out)

    def _table_bytes(self) -> float:
        return self._n_tests * (_STATISTICS_BYTES + self._study.labels.printed_bytes)

    def _check_study(self) -> tuple[dict[int, str], list[int]]:
        """Root: refuse a model that the genotypes cannot support, and return --loco's chromosomes.

        The dict has the names of the tested chromosomes, by their numbers in Genome. The list has
        the numbers of all those that a run without --chr would leave out. Without --loco, both are
        empty.
        """
        labels, genome = self._study.labels, self._study.genome
        qc = labels.qc
        if self.options.df > 1:
            inbreeding.require_heterozygotes(qc.counts, qc.source.path, "--df 2", "Leave out --df.")
        mixed_model.describe_if_binary(self._study.phenotypes, not self.options.nominal)
        if not self.options.loco:
            return {}, []

        names = labels.chromosome_names
        in_genome = np.unique(genome.chromosomes).tolist()
        if len(in_genome) < 2 or len(names) > _MOST_CHROMOSOMES:
            cure = "Leave it out." if len(in_genome) < 2 else "Leave it out, or choose with --chr."
            if names == ["0"]:  # the variants are unplaced
                cure = "Leave it out, or give a table of genotypes its --map."
            raise InputError(
                f"--loco needs 2 to {_MOST_CHROMOSOMES} chromosomes, and the analysed variants are "
                f"on {len(names):,}. {cure}"
            )
        if len(np.unique(genome.chromosomes[genome.is_autosomal])) < 2:
            raise InputError(
                "--loco needs two autosomes, since MT is no part of a kinship. Leave out --loco."
            )
        tested = np.unique(qc.chromosomes.numbers()[labels.numbers]).tolist()
        all_left_out = in_genome if len(in_genome) <= _MOST_CHROMOSOMES else tested
        return dict(zip(tested, names, strict=True)), all_left_out

    def _round(self, number: int) -> Round:
        """Root: return a round. With --loco, the first gives the variances and tests nothing."""
        length = self._solver.task_variants
        if number == 0:
            return Round(0, NONE, np.arange(0 if self.options.loco else self._n_tests), length)
        indices = np.flatnonzero(self._study.labels.loci[:, 0] == number - 1)
        return Round(number, list(self._left_out)[number - 1], indices, length)


def _with_defaults(inputs: StudyInputs, options: LmmOptions, device: str) -> LmmOptions:
    """Refuse options that do not go together, and fill in the test and the estimator."""
    is_given = bool(inputs.adjustment.kinship)
    refuse_first(
        (
            is_given and options.loco,
            "--loco computes a kinship for each chromosome. Leave out --kinship.",
        ),
        (
            is_given and options.estimator,
            "--estimator is for a computed kinship. Leave it out, or --kinship.",
        ),
        (
            is_given and device == "cuda" and not inputs.adjustment.pcs,
            "Only a computed kinship uses the GPU. Leave out --device.",
        ),
        (
            options.no_scan and (options.loco or options.test or options.df > 1),
            "--loco, --test and --df are for the scan. Leave them out, or --no-scan.",
        ),
        (
            options.df > 1 and options.test not in (None, "wald"),
            "--df 2 is a Wald test. Leave out --test.",
        ),
    )
    options = replace(options, test=options.test or "wald")
    if is_given:
        return options
    return replace(options, estimator=estimator_for(options.estimator, inputs.adjustment.kinds))
