"""The two ways in which hpcgen lmm fits its rounds, and tests their variants."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts import null_model
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.analyses.cohorts.null_model import IterativeModel, Solves
from hpcgen.analyses.lmm.options import LmmOptions
from hpcgen.analyses.lmm.scan import (
    TASK_VARIANTS,
    Round,
    ScanJob,
    ScanMemory,
    TraitScan,
    is_scanned,
)
from hpcgen.analyses.mixed_model import NullModel, Use, Variances
from hpcgen.analyses.traits.turns import MOST_TOGETHER
from hpcgen.data.kinships import fit_bytes
from hpcgen.data.study import Study
from hpcgen.methods.cohorts import calibration, proximal
from hpcgen.methods.cohorts.association import Absorption, VariantTests
from hpcgen.methods.cohorts.doubt import DoubtingGuard
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.methods.cohorts.model import CellModel
from hpcgen.methods.guards.choice import Guard, guard_for
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.exact import N_NODES
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import MIB

_THREAD_FLOPS = 4e10  # a second, for forecasts
_SECONDS_A_CALL = 3e-9  # of the iterative scan with --loco
_SECONDS_A_CALL_IN_WINDOWS = 9e-9  # of the iterative scan without --loco
_TASK_CALLS = 2**25  # the most in a task of the iterative scan, unless it has only one window

# With --loco, a chromosome with more than this share of the kinship gets variances of its own.
_MOST_BORROWING_SHARE = 0.12
# So does one whose absence multiplies the residual variance by more than this, as when it holds a
# major gene.
_MOST_RESIDUAL_GROWTH = 1.5


@dataclass
class Solver(ABC):
    """Fits each round's null model, and tests its variants. Every rank has one."""

    cohort: Cohort
    study: Study
    options: LmmOptions

    @property
    def task_variants(self) -> int:
        return TASK_VARIANTS

    @property
    def is_exact(self) -> bool:
        """Whether the variances are fitted again with each variant."""
        return False

    @property
    @abstractmethod
    def scan_memory(self) -> ScanMemory: ...

    @abstractmethod
    def fit_memory(self) -> int:
        """Return the bytes that this rank needs for a fit, and raise if it has too few."""

    @abstractmethod
    def thread_seconds(self, n_tests: int, n_rounds: int) -> float:
        """Return a guess at one thread's time for the work that all threads share."""

    @abstractmethod
    def fit_seconds(self, left_out: list[int]) -> float:
        """Return a forecast of this rank's time for the fits, given the chromosomes of --loco."""

    @property
    @abstractmethod
    def disk_bytes(self) -> int:
        """The most that the fits take in the checkpoint."""

    @abstractmethod
    def run(self, checkpoint: Checkpoint, round_: Round) -> Variances | None:
        """All ranks: fit a round, and scan it unless that is done. The root gets its variances.

        If is_exact, the scan is left to exact_scans.py, which serves several traits at once.
        """

    def facts(self) -> dict[str, Any]:
        """Root: return what the summary says of the solver's work."""
        return {}

    def guard(self, residuals: np.ndarray, relatives: Relatives | None) -> Guard | None:
        """Return the trait's guard, given what the null model leaves of it."""
        if self.options.nominal:
            return None
        design = Design.SINGLE if self.options.df == 1 else Design.SINGLE_WITH_DOMINANCE
        trait = self.study.trait
        return guard_for(design, trait.values, trait.basis, residuals, relatives)


class DenseSolver(Solver):
    """Forms each round's matrices, and fits them on the root."""

    @property
    def is_exact(self) -> bool:
        return self.study.n_fitted_matrices == 1 and self.options.df == 1

    @property
    def scan_memory(self) -> ScanMemory:
        n_samples, n_columns = self.study.trait.basis.shape
        shared_values = n_samples * (n_samples + 3 * N_NODES * (n_columns + 1) + n_columns**2)
        shared_values += n_samples * (N_NODES + 4) * min(self.cohort.shared.n_traits, MOST_TOGETHER)
        variant_values = 5 * n_samples + N_NODES * (2 * n_columns + 8) + 2 * (n_columns + 2) ** 2
        relatives_bytes = n_samples**2
        shared_bytes = 8 * shared_values + relatives_bytes
        return ScanMemory(shared_bytes, 8 * TASK_VARIANTS * variant_values + 4 * MIB)

    def fit_memory(self) -> int:
        return fit_bytes(self.study.dataset.n_samples, self.study.n_fitted_matrices)

    def thread_seconds(self, n_tests: int, n_rounds: int) -> float:
        n = self.study.dataset.n_samples
        flops = n * (n + 2000.0) * n_tests * self.options.df * (2 if self.is_exact else 1)
        if self.cohort.estimator:
            flops += n * n * len(self.study.genome.numbers) * n_rounds * self.study.n_matrices / 4
        return flops / _THREAD_FLOPS

    def fit_seconds(self, left_out: list[int]) -> float:
        shape = self.study.dataset.n_samples, self.study.n_fitted_matrices
        return (1 + len(left_out)) * mixed_model.fit_seconds(*shape)

    @property
    def disk_bytes(self) -> int:
        n_squares = 1 + len(self.cohort.kinds)  # the fit, and any tiles
        return n_squares * 8 * self.study.dataset.n_samples**2

    def run(self, checkpoint: Checkpoint, round_: Round) -> Variances | None:
        model = NullModel(checkpoint, self.study.trait, round_.number)
        kinship = self.cohort.dense_kinship(checkpoint, round_.number, round_.left_out)
        if self.is_exact:
            return model.fit_once(kinship, Use.VARIANCES_ONLY)

        is_done = is_scanned(checkpoint, round_)
        variances = model.fit_once(kinship, Use.VARIANCES_ONLY if is_done else Use.WHITENED)
        kinship.release()
        if not is_done:
            whitened, relatives = model.whitened()
            test = partial(whitened.scan, test=str(self.options.test), df=self.options.df)
            scan = TraitScan(test, self.guard(whitened.adjusted_trait(), relatives))
            job = ScanJob(self.study.dataset, round_, lambda copies, _: copies, {"": scan})
            checkpoint.compute(job, round_.job_name, job.task_sizes)
        checkpoint.comm.on_root(model.drop_all_but_variances)
        return variances


@dataclass
class IterativeSolver(Solver):
    """Fits by products with the genotypes.

    With --loco, the small chromosomes borrow the whole kinship's variances, and are solved for
    together. That is done for all of them, so that no row depends on which ones --chr tests.
    """

    chromosomes: list[int] = field(default_factory=list)  # that --loco may leave out
    _whole: IterativeModel | None = None
    _roughest: IterativeModel | None = None  # the model with the widest spread

    @property
    def task_variants(self) -> int:
        n_windows = _TASK_CALLS // (proximal.CORE * self.study.dataset.n_samples)
        return min(TASK_VARIANTS, proximal.CORE * max(1, n_windows))

    @property
    def scan_memory(self) -> ScanMemory:
        n_rows = self.task_variants
        if not self.options.loco:
            n_rows += self.task_variants + proximal.CORE + 2 * proximal.FLANK
        trait = self.study.trait
        guard_bytes = 32 * len(trait.values) * (trait.basis.shape[1] + 4)
        thread_bytes = 3 * n_rows * self.study.dataset.calls.n_samples + guard_bytes + 32 * MIB
        return ScanMemory(null_model.model_bytes(trait), thread_bytes)

    def fit_memory(self) -> int:
        return self.cohort.products.memory(null_model.demand(self.study.trait, self._n_solutions))

    def thread_seconds(self, n_tests: int, n_rounds: int) -> float:
        seconds = _SECONDS_A_CALL if self.options.loco else _SECONDS_A_CALL_IN_WINDOWS
        return seconds * n_tests * self.study.dataset.n_samples

    def fit_seconds(self, left_out: list[int]) -> float:
        trait = self.study.trait
        needs = null_model.demand(trait, self._n_solutions)
        n_further_fits = len(set(left_out) - set(self._borrowers))
        n_passes = needs.n_passes + n_further_fits * null_model.demand(trait, 1).n_passes
        return self.cohort.products.seconds(needs._replace(n_passes=n_passes))

    @property
    def disk_bytes(self) -> int:
        return 2 * null_model.demand(self.study.trait, self._n_solutions).root_bytes

    def run(self, checkpoint: Checkpoint, round_: Round) -> Variances | None:
        comm = checkpoint.comm
        fit_once = partial(
            IterativeModel.fit_once, self.cohort.products, checkpoint, self.study.trait
        )
        borrowers, left_out = self._borrowers, round_.left_out
        if round_.number == 0:
            self._whole = fit_once(self._solves(borrowers) if self._n_solutions else None)
        assert self._whole
        model, number = self._whole, 0
        if left_out != NONE and comm.from_root(partial(self._can_borrow, left_out)):
            number = borrowers.index(left_out)
        elif left_out != NONE:
            model = fit_once(self._solves([left_out]), left_out)

        def read_variances() -> Variances:
            variances = model.variances()
            if round_.number == 0:
                variances.announce()
            if round_.n_tasks:
                models = filter(None, [self._roughest, model])
                self._roughest = max(models, key=lambda model: model.doubt.spread)
            return variances

        variances = comm.on_root(read_variances)
        if not is_scanned(checkpoint, round_):
            job = comm.everywhere(partial(self._scan_job, model, number, round_))
            checkpoint.compute(job, round_.job_name, job.task_sizes)
        return variances

    def facts(self) -> dict[str, Any]:
        return self._roughest.facts() if self._roughest else {}

    @property
    def _borrowers(self) -> list[int]:
        """The chromosomes that the solves of the whole kinship's fit leave out in turn."""
        if not self.options.loco:
            return [NONE]
        share_of = self.cohort.products.markers.share_of
        return [number for number in self.chromosomes if share_of(number) <= _MOST_BORROWING_SHARE]

    def _can_borrow(self, chromosome: int) -> bool:
        """Root: return whether the whole kinship's variances serve without a chromosome."""
        if chromosome not in self._borrowers:
            return False
        assert self._whole
        growth = self._whole.residual_growth(self._borrowers.index(chromosome))
        return growth <= _MOST_RESIDUAL_GROWTH

    @property
    def _n_solutions(self) -> int:
        return 0 if self.options.no_scan else len(self._borrowers)

    def _solves(self, left_out: list[int]) -> Solves:
        products = self.cohort.products
        source = products.markers, products.dataset.copies_in_file, products.context.options.seed
        has_dominance = self.options.df > 1
        terms: calibration.Terms = calibration.KinshipVariants(*source, has_dominance)
        if self.options.loco:
            terms = calibration.LeftOutVariants(*source, has_dominance, left_out)
        return Solves([self.study.trait.values] * len(left_out), left_out, terms)

    def _scan_job(self, model: IterativeModel, number: int, round_: Round) -> ScanJob:
        options, dataset = self.options, self.study.dataset
        adjusted = model.adjusted_trait(number)
        cells = CellModel(model.inverse, adjusted, float(self.study.trait.residuals @ adjusted))
        absorption = None
        if not options.loco:
            absorption = Absorption(model.products.markers, dataset.copies_in_file, model.strength)
        tests = VariantTests(cells, str(options.test), options.df, absorption)
        guard = self.guard(adjusted, model.relatives)
        # VariantTests does all the testing as the job's `prepare`, so the trait only passes it on.
        scan = TraitScan(lambda found: found, guard and DoubtingGuard(guard, model.doubt))
        return ScanJob(dataset, round_, tests, {"": scan})
