"""hpcgen lmm: variance components, and a mixed model's test of each variant."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses import guarding, mixed_model
from hpcgen.analyses.kinship.tiles import check_kinds, estimator_advice
from hpcgen.analyses.lmm import output
from hpcgen.analyses.lmm.computed_kinship import ComputedKinship, self_test_for
from hpcgen.analyses.lmm.options import LmmOptions
from hpcgen.analyses.lmm.scan import TASK_VARIANTS, Round, ScanJob, ScanMemory
from hpcgen.analyses.mixed_model import GivenKinship, KinshipSource, NullModel, Use, Variances
from hpcgen.data import inbreeding
from hpcgen.data.kinships import fit_bytes
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import input_paths
from hpcgen.data.study import load_study
from hpcgen.errors import InputError
from hpcgen.io import plots
from hpcgen.kernels.device import Device
from hpcgen.methods.guards.choice import guard_for
from hpcgen.methods.guards.designs import Design
from hpcgen.options import refuse_first
from hpcgen.run.analysis import Analysis, DiskNeeds, Estimate
from hpcgen.run.budget import Allocation, Budget, Needs
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

_MOST_CHROMOSOMES = 100  # with --loco
_THREAD_FLOPS = 4e10  # a second, for forecasts
_STATISTICS_BYTES = 70  # of a row, typically


class Lmm(Analysis):
    """The methods stand in the order in which the driver calls them."""

    name = "lmm"
    options: LmmOptions

    def __init__(self, context: RunContext, inputs: StudyInputs, options: LmmOptions) -> None:
        self._is_estimator_given = bool(options.estimator)
        self._inputs, options = _with_defaults(inputs, options, context.options.device)
        super().__init__(context, options)
        self._kinds = self._inputs.adjustment.kinds
        self._is_computed = not inputs.adjustment.kinship
        self._variances: list[Variances] = []  # of each round, on the root

    def output_paths(self) -> Sequence[Path]:
        suffixes = [output.VARIANCES, plots.SUFFIX]
        if not self.options.no_scan:
            suffixes.insert(0, ".tsv")
        return [self.context.path(suffix) for suffix in suffixes]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs)

    def load(self, budget: Budget) -> None:
        self._study = study = load_study(self.context, self._inputs, False, budget)
        self.comm.on_root(self._check_study)
        self.comm.on_root(
            lambda: mixed_model.describe_if_binary(study.phenotypes, not self.options.nominal)
        )
        self._matrix_names = self.comm.broadcast(GivenKinship(study).names) or list(self._kinds)
        self._left_out = self.comm.from_root(self._chromosomes_to_leave_out)
        self._n_tests = 0 if self.options.no_scan else len(study.dataset.variants)

    def self_test(self) -> SelfTest | None:
        if self.options.estimator:
            return self_test_for(self.comm, self._study, self.options.estimator, self._kinds)
        return None

    def plan(self, device: Device) -> Layout:
        return {"variants": TASK_VARIANTS}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        """Choose the scan's threads. A computed kinship chooses its own when its turn comes."""
        self._budget = budget
        self._n_threads = budget.n_cores
        if self._n_tests:
            shared_bytes, thread_bytes = ScanMemory.of(self._study.trait)
            scan_budget = replace(budget, reserved=self._study.root_bytes + shared_bytes)
            self._n_threads = self.comm.everywhere(
                lambda: scan_budget.most_threads(lambda n: Needs(n * thread_bytes), budget.n_cores)
            )
        return Allocation(self._n_threads, budget.n_cores)

    def describe(self) -> None:
        options = self.options
        labels = self._study.labels
        source = ", ".join(self._study.phenotypes.kinships.sources)
        if self._is_computed:
            variants = counted(len(labels), "variant")
            source = (
                f"the {options.estimator} kinship ({','.join(self._matrix_names)}) of {variants}"
            )
            n_dropped = labels.qc.variants.dropped
            if n_dropped.get("chr") or n_dropped.get("extract", 0) > len(labels):
                cure = "give --kinship"
                if options.loco:  # which takes no --kinship
                    cure = "leave out --chr and --extract, and take these rows from the result"
                elif self._is_estimator_given:
                    cure = "give --kinship in place of --estimator"
                log.warning(
                    f"The kinship is of only the {variants} chosen. For that of all, {cure}."
                )
        if options.loco:
            source += ", leaving out each chromosome"
        log.info("A mixed model with %s.", source)
        if self._n_tests:
            how = "fitted again with each" if self._is_exact else "fitted once, without them"
            tests = counted(self._n_tests, "variant")
            log.info("The %s test of %s; the variances are %s.", options.test, tests, how)

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's operations a second. A dry run fits no model, so that is a guess."""
        return n_threads * _THREAD_FLOPS

    def estimate(self, speeds: list[float]) -> Estimate:
        dataset = self._study.dataset
        n = dataset.n_samples
        n_matrices = len(self._matrix_names)

        flops = n * (n + 2000.0) * self._n_tests * self.options.df * (2 if self._is_exact else 1)
        if self._is_computed:
            flops += n * n * len(dataset.variants) * self._n_rounds * n_matrices / 4
        seconds = flops / sum(speeds) + self._n_rounds * mixed_model.fit_seconds(n, n_matrices)

        shared_bytes, thread_bytes = ScanMemory.of(self._study.trait)
        memory = max(fit_bytes(n, n_matrices), shared_bytes + self._n_threads * thread_bytes)
        tests = f"{self._n_tests:,}, after {counted(self._n_rounds, 'fit')}"
        table = f"{counted(self._n_tests, 'row')}, about {format_size(self._table_bytes())}"
        return Estimate(tests, memory, seconds, table)

    def fingerprints(self) -> Identity:
        guards = guarding.fingerprint(not (self.options.nominal or self.options.no_scan))
        kinds = {"--kinds": self._matrix_names}
        return super().fingerprints() | self._study.fingerprints() | guards | kinds

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        return guarding.resume_advice(stored, wanted) + estimator_advice(stored, wanted)

    def disk_needs(self) -> DiskNeeds:
        n_squares = (
            1 + len(self._matrix_names) if self._is_computed else 1
        )  # the fit, and any tiles
        return DiskNeeds(2 * self._table_bytes() + n_squares * 8 * self._study.dataset.n_samples**2)

    def compute(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        for number in range(self._n_rounds):
            self._run_round(self.comm.from_root(partial(self._round, number)))

    def write(self, results: Results) -> dict[str, Any]:
        options, study = self.options, self._study
        facts = {"test": options.test, "df": options.df, "loco": options.loco, **study.facts()}
        facts |= self._variances[0].facts(study.phenotypes)
        facts |= {"n_tests": self._n_tests, "n_results": 0, "lambda_gc": None}
        plotted = dict(study.labels.genome())

        if self._n_tests:
            rounds = map(self._round, range(self._n_rounds))
            tests = output.ScanResult.read(self._checkpoint, rounds, study.labels)
            n_rows = tests.write(results, with_df=options.df > 1)
            results.announce(f"Wrote {counted(n_rows, 'variant')} to {self.context.path('.tsv')}.")
            facts |= tests.facts(options)
            plotted |= tests.plotted()
        elif self.context.path(".tsv").exists():
            log.warning("%s is not from this run.", self.context.path(".tsv"))

        output.write_variances(results, self._variances, self._left_out)
        results.announce(f"Wrote the variance components to {self.context.path(output.VARIANCES)}.")
        results.add_plots(plotted)
        return facts

    @property
    def _is_exact(self) -> bool:
        """Whether the variances are fitted again with each variant."""
        return len(self._matrix_names) == 1 and self.options.df == 1

    @property
    def _n_rounds(self) -> int:
        return 1 + len(self._left_out)

    def _table_bytes(self) -> float:
        return self._n_tests * (_STATISTICS_BYTES + self._study.labels.printed_bytes)

    def _check_study(self) -> None:
        """Root: refuse a model that the genotypes cannot support."""
        qc = self._study.labels.qc
        if self._is_computed:
            inbreeding.check_kinds(qc.counts, qc.source.path, self._kinds)
        if self.options.df > 1:
            inbreeding.require_heterozygotes(qc.counts, qc.source.path, "--df 2", "Leave out --df.")
        mixed_model.check_study(self._study)

    def _chromosomes_to_leave_out(self) -> list[str]:
        if not self.options.loco:
            return []
        names = self._study.labels.chromosome_names
        if not 1 < len(names) <= _MOST_CHROMOSOMES:
            cure = "Leave it out, or change --chr."
            if names == ["0"]:  # the variants are unplaced
                cure = "Leave it out, or give a table of genotypes its --map."
            raise InputError(
                f"--loco needs 2 to {_MOST_CHROMOSOMES} chromosomes, and the analysed variants are "
                f"on {len(names):,}. {cure}"
            )
        if len(names) == 2 and self._study.labels.qc.is_on("MT").any():
            raise InputError(
                "--loco needs two autosomes, since MT is no part of a kinship. Leave out --loco."
            )
        return names

    def _round(self, number: int) -> Round:
        """Root: return a round. With --loco, the first gives the variances and tests nothing."""
        if number == 0:
            return Round(0, None, np.arange(0 if self.options.loco else self._n_tests))
        chromosome = number - 1
        return Round(
            number, chromosome, np.flatnonzero(self._study.labels.loci[:, 0] == chromosome)
        )

    def _run_round(self, round_: Round) -> None:
        """All ranks: fit and scan, but for whatever an earlier attempt has stored."""
        comm, checkpoint = self.comm, self._checkpoint
        model = NullModel(checkpoint, self._study.trait, round_.number)
        scanned = checkpoint.arrays(round_.job_name)
        scanned.find_tasks(verify=True, comm=comm)
        is_scanned = comm.broadcast(len(scanned.shard_of) == round_.n_tasks)

        use = Use.EXACT_SCAN if self._is_exact else Use.WHITENED
        if not round_.n_tasks:
            use = Use.VARIANCES_ONLY
        if variances := model.fit_once(self._kinship(round_), use, needs_tests=not is_scanned):
            self._variances.append(variances)

        if not is_scanned:
            job = self._scan_job(model, round_)
            checkpoint.compute(job, round_.job_name, job.task_sizes)
        comm.on_root(model.drop_all_but_variances)

    def _scan_job(self, model: NullModel, round_: Round) -> ScanJob:
        """All ranks: read a round's fit, and return the job that tests its variants."""
        options, trait = self.options, self._study.trait
        if self._is_exact:
            exact, relatives = model.exact_scan()
            scan = partial(exact.scan, test=str(options.test))
            residuals = exact.adjusted_trait()
        else:
            whitened, relatives = model.whitened()
            scan = partial(whitened.scan, test=str(options.test), df=options.df)
            residuals = whitened.adjusted_trait()
        design = Design.SINGLE if options.df == 1 else Design.SINGLE_WITH_DOMINANCE
        guard = None
        if not options.nominal:
            guard = guard_for(design, trait.values, trait.basis, residuals, relatives)
        return ScanJob(self._study.dataset, round_, scan, guard)

    def _kinship(self, round_: Round) -> KinshipSource:
        if estimator := self.options.estimator:
            return ComputedKinship(
                self._checkpoint, self._budget, self._study, estimator, self._kinds, round_
            )
        return GivenKinship(self._study)


def _with_defaults(
    inputs: StudyInputs, options: LmmOptions, device: str
) -> tuple[StudyInputs, LmmOptions]:
    """Refuse options that do not go together, and fill in the test, the kinds and the estimator."""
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
            is_given and device == "cuda",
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
        return inputs, options

    kinds = inputs.adjustment.kinds or ("a",)
    estimator = options.estimator or ("gemma" if kinds == ("a",) else "vanraden")
    check_kinds(estimator, kinds)
    inputs = replace(inputs, adjustment=replace(inputs.adjustment, kinds=kinds))
    return inputs, replace(options, estimator=estimator)
