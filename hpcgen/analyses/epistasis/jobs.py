"""Builds the jobs of hpcgen epistasis: the search, its permutations and its null sample."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis import phase_costs
from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.analyses.epistasis.selection import Selection
from hpcgen.analyses.epistasis.trait_models import MixedModel, Regression, TraitModel
from hpcgen.data.dataset import Dataset
from hpcgen.data.phenotypes import Trait
from hpcgen.kernels import packing
from hpcgen.kernels.device import BoxDevice, Device
from hpcgen.methods.epistasis import adjusted, listed, main_effects, null_sample, scores, screening
from hpcgen.methods.epistasis.adjusted import Costs
from hpcgen.methods.epistasis.adjusted_logistic import Logistic, LogisticScoreTest
from hpcgen.methods.epistasis.explained import ExplainedVariants
from hpcgen.methods.epistasis.interaction import ChiSquareTest, InteractionTest, Setup
from hpcgen.methods.epistasis.listed import ListScorer, ListSearch, PairScorer
from hpcgen.methods.epistasis.main_effects import MainEffects
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import PermutedSearches
from hpcgen.methods.epistasis.plans import PairPlan, Plan, Scope
from hpcgen.methods.epistasis.refit import AdjustedTest, Refitter
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.screening import AdjustedSearch, LogisticScreen, Screening
from hpcgen.methods.epistasis.search import CombinationSearch, emit_passing, search_for
from hpcgen.methods.epistasis.summaries import emit_with_summaries
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.verdicts.retests import LeastSquaresRetest, LogisticRetest, Retest
from hpcgen.run.budget import Budget, Needs, halvings
from hpcgen.run.context import RunContext
from hpcgen.runtime.findings import Findings
from hpcgen.runtime.speed import TRIAL_SECONDS, measure_speed
from hpcgen.units import MIB

log = logging.getLogger(__name__)

Search = CombinationSearch | AdjustedSearch | ListSearch

_SMALLEST_BLOCK = 16  # variants
_SCREENED_AT_ONCE = 16  # random pairs, whose variants are packed together
_MOST_REFIT_SECONDS = 4.0  # that one task may spend on exact fits
_MOST_WIDENED_SECONDS = 120.0  # the same, for a task that widens its screen
_MOST_REFIT_BYTES = 2**27  # that the variants of one block may take for those fits
_NULL_SAMPLE_SECONDS = 0.25  # that even a small search with no model may spend on its null sample
_FIRTH_SECONDS = 1e-4  # that Firth's fits add for a pair, if many are separated
_WIDEST_SPARE_SCREEN = 0.25  # the --screen-p that spare time buys, unless it can fit every pair

# A GPU's slab has about so many calls, within these limits on its variants.
_GPU_SLAB_CALLS = 2**29
_GPU_SLAB_VARIANTS = 2048, 32_768

# A trial of a device's speed scans so many variants, by order, in tasks that are so many times
# shorter than a search's.
_TRIAL_VARIANTS = {2: 4096, 3: 2048, 4: 512}
_TRIAL_SHORTENING = 50

_WORK_SHARE = 0.65
_RECORDS_SHARE = 0.2
_LEAST_RECORD_BYTES = 2 * MIB  # for each thread


class Workspace(NamedTuple):
    """How one rank's memory is divided."""

    n_threads: int
    slab: int  # variants that a thread packs at once
    thread_bytes: int  # that each thread takes on the host
    spare_bytes: int  # that the threads leave free on the host
    cache_bytes: int  # that are free on the device for packed slabs; on a CPU, spare_bytes again
    record_bytes: int


class _TableScan(NamedTuple):
    """A test of genotype tables, with the loader that packs variants for its trait."""

    scorer: Scorer
    load: Callable[[np.ndarray], packing.Block]


@dataclass(frozen=True)
class Searches:
    """All that determines the jobs. Every rank has the same, but for its device."""

    dataset: Dataset
    trait: Trait
    model: TraitModel | None
    options: EpistasisOptions  # with their defaults; a model has a screen_p, which may be 1
    selection: Selection
    device: Device

    @cached_property
    def test(self) -> InteractionTest:
        """The test that the results are of."""
        plain_test = self._plain.scorer.test
        if self.model is None:
            return plain_test
        return AdjustedTest(plain_test.setup, self.trait.as_classes, self.model.is_adjusting)

    @property
    def is_guarded(self) -> bool:
        """Whether the test has P values, and they are those that hold in the tail."""
        return bool(self.options.p_max) and not self.options.nominal

    @property
    def least_score(self) -> float:
        """The lowest score of a result."""
        if self.options.p_max and isinstance(self.test, ChiSquareTest):
            return self.test.cutoff(self.options.p_max)
        return -math.inf

    def last_score(self, findings: Findings) -> float:
        """Root: return the lowest score that a further record would need to be a result."""
        score = self.least_score
        if findings.n_records == self.options.top:
            for records in findings.records():
                score = float(records["score"][-1])
        return score

    @property
    def refit_costs(self) -> Costs:
        return self.model.costs if self.model else Costs(0, 0, 0, 0)

    @property
    def screen_level(self) -> int:
        return self.model.screen_level if self.model else 0

    @property
    def share_refitted(self) -> float:
        """The share of the pairs that pass a model's screen by chance."""
        return self.options.screen_p or 1

    @property
    def seconds_each(self) -> float:
        """A guess at a core's time for one combination, with any refits shared out over all."""
        scanning = self._scans[0].scorer.seconds_each(is_screened=not self.options.plink_output)
        return scanning + self.refit_costs.seconds * self.share_refitted

    def aimed_p(self, last_p: float) -> float:
        """Return the P value that the screen is chosen and checked for, given the last row's."""
        if self.model and self.model.is_approximate:
            return screening.closer_aim(last_p, self.selection.n_tests)
        return last_p

    def default_screen(self) -> float:
        """Return the --screen-p that a search under a model begins with.

        A small study has few pairs from which to judge its screen, so it gets as wide a screen as
        the model's spare_seconds pay for. A nominal search does not, since it must choose the same
        screen as version 0.1.0 to resume that version's unfinished work.
        """
        screen_p = screening.default_screen(self.aimed_p(self.expected_last_p()), self.screen_level)
        if not self.is_guarded:
            return screen_p
        assert self.model
        seconds = self.refit_costs.seconds + (_FIRTH_SECONDS if self.trait.as_classes else 0)
        affordable = self.model.spare_seconds / (self.selection.n_tests * seconds)
        if affordable < 1:  # which must not be rounded up to every pair
            affordable = min(affordable, _WIDEST_SPARE_SCREEN)
        return max(screen_p, screening.rounded_screen(affordable))

    def choose_block(self) -> int:
        """Return the variants in a block, such that a task takes seconds and not minutes."""
        costs = self.refit_costs
        refit_seconds = costs.seconds * self.share_refitted  # for each pair that is scanned
        seconds_each = self.seconds_each
        measured = self._scans[0].scorer.test.setup.measured
        if self.options.phase and self.options.nominal and measured is not None:
            if self.model:
                refit_seconds = phase_costs.refit_seconds(self.model) * self.share_refitted
            seconds_each = phase_costs.linear_scan_seconds(measured) + refit_seconds

        block = self.selection.scope.block(seconds_each)
        while block > _SMALLEST_BLOCK and (
            block * block * refit_seconds > _MOST_REFIT_SECONDS
            or block * costs.variant_bytes > _MOST_REFIT_BYTES
        ):
            block //= 2
        return block

    def divide_memory(self, plan: Plan, budget: Budget, root_bytes: int) -> Workspace:
        """Halve the slabs until all threads fit, or else use fewer threads."""
        costs = self.refit_costs
        variants_a_side = plan.block if self.selection.pairs is None else listed.TASK_PAIRS
        n_refitted_variants = min(len(self.selection.indices), 2 * variants_a_side)
        refit_bytes = costs.batch_bytes + n_refitted_variants * costs.variant_bytes
        n_file_samples = self.dataset.calls.n_samples

        def needs_of(slab: int, n_threads: int) -> Needs:
            shape = plan.n_rows(slab), slab, n_file_samples
            footprints = [scan.scorer.thread_bytes(*shape) for scan in self._scans]
            host, device = map(sum, zip(*footprints, strict=True))
            for_each = host + refit_bytes, device, _LEAST_RECORD_BYTES
            return Needs(*(n_threads * n_bytes for n_bytes in for_each))

        reserved = root_bytes + 6 * self.dataset.variants.nbytes + costs.shared_bytes
        reserved += self._main_effect_bytes
        budget = replace(
            budget, reserved=reserved, work_share=_WORK_SHARE, records_share=_RECORDS_SHARE
        )
        slabs = list(halvings(self._largest_slab(plan), self.device.smallest_slab))
        slab, n_threads = budget.fit_threads(slabs, needs_of, budget.wanted_threads)

        needs = needs_of(slab, n_threads)
        spare_bytes = budget.work_bytes - needs.host
        cache_bytes = self.device.memory - needs.device if needs.device else spare_bytes
        thread_bytes = needs.host // n_threads
        return Workspace(
            n_threads, slab, thread_bytes, spare_bytes, cache_bytes, budget.record_bytes
        )

    def trial_speed(self, budget: Budget, root_bytes: int) -> float | None:
        """Return the combinations a second, from a scan of some of the variants.

        Listed pairs have no scan, and nor has a model that fits every pair.
        """
        scope = self.selection.scope
        if self.selection.pairs is not None or (self.model and self.share_refitted == 1):
            return None
        n_variants = min(scope.n_variants, _TRIAL_VARIANTS[scope.order])
        scope = Scope.whole(scope.order, n_variants)
        plan = scope.plan(scope.block(_TRIAL_SHORTENING * self.seconds_each))
        workspace = self.divide_memory(plan, budget, root_bytes)
        scorer, load = self._scans[0]
        indices = self.selection.indices[:n_variants]
        job = search_for(scorer)(plan, load, indices, scorer, workspace.slab, workspace.cache_bytes)
        least, top = self.least_score, self.options.top
        if self.model:
            least, top = -math.log10(self.share_refitted), None
        top = top and max(1, top * job.n_tests // self.selection.n_tests)
        scan_speed = measure_speed(job, workspace.n_threads, least, top, TRIAL_SECONDS)
        # A model's fits run in the same threads, and a GPU may have fewer than the cores.
        refit_seconds = self.share_refitted * self.refit_costs.seconds / workspace.n_threads
        return 1 / (len(self._scans) / scan_speed + refit_seconds)

    def search(self, plan: Plan, workspace: Workspace, last_p: float | None = None) -> Search:
        """Return the job whose records are the result.

        Given the highest P value of a result, each task widens a model's screen as it sees need.
        """
        if self.selection.pairs is not None:
            return ListSearch(self.selection.pairs, self._pair_scorer, self.least_score)
        return self._exhaustive_search(plan, workspace, last_p)

    def table_searches(self, plan: Plan, workspace: Workspace) -> list[CombinationSearch]:
        """Return the jobs that scan all tables: a model's screens, or else the search itself."""
        searches: list[CombinationSearch] = []
        for scorer, load in self._scans:
            cache_bytes = workspace.cache_bytes
            if scorer.test.keeps_blocks:  # on the host too
                cache_bytes = min(cache_bytes, workspace.spare_bytes)
            cache_bytes //= len(self._scans)
            arguments = plan, load, self.selection.indices, scorer, workspace.slab, cache_bytes
            emit: Callable[..., None] = emit_passing
            if self.options.epi2 and isinstance(self.test, ChiSquareTest):
                emit = partial(emit_with_summaries, significant=self.test.cutoff(self.options.epi2))
            searches.append(search_for(scorer)(*arguments, emit))
        return searches

    @property
    def retest(self) -> Retest:
        """The same test, in the form in which a verdict adds covariates to it."""
        test = self.test
        assert isinstance(test, ChiSquareTest)
        fitter = (self.model or Regression(self.trait, 1)).fitter
        if isinstance(fitter, Logistic):
            return LogisticRetest(fitter, test.design, self.is_guarded and test.name == "logistic")
        assert isinstance(fitter, adjusted.Linear | adjusted.Mixed)
        return LeastSquaresRetest(fitter, self.is_guarded)

    def permuted_searches(self, plan: Plan, workspace: Workspace, seed: int) -> PermutedSearches:
        """Return the job that repeats the search with the trait shuffled."""
        # Each thread has a search of its own, and so a cache of its own.
        thread_workspace = workspace._replace(
            spare_bytes=workspace.spare_bytes // workspace.n_threads,
            cache_bytes=workspace.cache_bytes // workspace.n_threads,
        )

        def prepare(permutation: int) -> CombinationSearch | AdjustedSearch:
            values = np.random.default_rng([seed, permutation]).permutation(self.trait.values)
            trait = replace(self.trait, values=values)
            model = replace(self.model, trait=trait) if self.model else None
            options = replace(self.options, p_max=1.0 if self.options.p_max else None)
            permuted = replace(self, trait=trait, model=model, options=options)
            return permuted._exhaustive_search(plan, thread_workspace)

        return PermutedSearches(self.options.permutations or 0, prepare)

    def expected_last_p(self) -> float:
        """Return the highest P value that the last kept row would have if no pair interacted."""
        p_max = self.options.p_max or 1
        top = self.options.top
        if not top:
            return p_max

        # The limits leave out some pairs, whose share a random sample shows.
        scope, indices, _, limits = self.selection[:4]
        n_eligible = float(self.selection.n_tests)
        if limits.min_cell or limits.max_r2 is not None or limits.min_distance:
            scorer = ListScorer(*self.nominal._plain)
            groups = null_sample.sample_pairs(scope, indices, 0)
            n_passing = sum(len(scorer.records(pairs, -math.inf, Counter())) for pairs in groups)
            n_eligible *= max(0.5, n_passing) / sum(map(len, groups))
        # The last of `top` rows is seldom more than three standard deviations from its mean.
        return min(p_max, (top + 3 * math.sqrt(top) + 2) / n_eligible)

    @property
    def n_null_pairs(self) -> int:
        """The size of the null sample, which is cut to what a small share of the time allows."""
        if self.model:
            affordable = self.model.spare_seconds / self.refit_costs.seconds
            affordable = max(affordable, self.selection.n_tests * self.share_refitted / 20)
        else:
            seconds = max(_NULL_SAMPLE_SECONDS, self.selection.n_tests * self.seconds_each / 100)
            affordable = seconds / self.test.exact_seconds
        return int(np.clip(affordable, null_sample.FEWEST_PAIRS, null_sample.MOST_PAIRS))

    def take_null_sample(self, context: RunContext, n_threads: int, seed: int) -> NullSample | None:
        """All ranks: test random combinations. The root gets them, if the test has P values."""
        if not isinstance(self.test, ChiSquareTest):
            return None
        comm = context.comm
        scope, indices = self.selection[:2]
        if scope.order > 2:
            return comm.on_root(lambda: null_sample.of_triples(*self._plain, len(indices), seed))

        groups = null_sample.sample_pairs(scope, indices, seed, self.n_null_pairs)
        scorer = comm.everywhere(self._null_scorer)
        if comm.is_root and scorer is not self._pair_scorer:
            log.info("Whole fits are slow, so the random pairs get the score test.")

        def score(pairs: np.ndarray) -> np.ndarray:
            context.stopper.check()
            return scorer.records(pairs, -math.inf, Counter())

        def score_this_ranks_groups() -> list[np.ndarray]:
            with ThreadPoolExecutor(n_threads) as threads:
                return list(threads.map(score, groups[comm.rank :: comm.size]))

        by_rank = comm.gather(comm.everywhere(score_this_ranks_groups))
        group_records = [group for rank_groups in by_rank for group in rank_groups]
        if not group_records:
            return None
        records = np.concatenate(group_records)
        strongest = null_sample.strongest_pairs(records) if self.model else []
        return NullSample(self.test, np.sort(records["score"]), sum(map(len, groups)), strongest)

    def screen_ratios(self, sample: NullSample | None) -> np.ndarray:
        """Return each of a sample's strongest pairs' exact statistic divided by the screen's."""
        if not sample or not sample.strongest or self.share_refitted == 1:
            return np.empty(0)
        strongest = np.array(sample.strongest)
        batches = np.array_split(strongest, -(-len(strongest) // _SCREENED_AT_ONCE))
        scorers = [ListScorer(*scan) for scan in self._scans]
        return np.concatenate([screening.ratios_of(batch, scorers) for batch in batches])

    def _largest_slab(self, plan: Plan) -> int:
        """Return the best length of a slab. A GPU's spans many tasks, so that it is filled."""
        if not isinstance(self.device, BoxDevice):
            return plan.largest_slab
        length = np.clip(_GPU_SLAB_CALLS // self.dataset.n_samples, *_GPU_SLAB_VARIANTS)
        n_rows = plan.scope.n_variants ** (plan.scope.order - 1)
        return 1 << (min(int(length), n_rows) - 1).bit_length()

    def _null_scorer(self) -> PairScorer:
        """Return what tests the null sample. If logistic fits are slow, that is the score test."""
        scorer = self._pair_scorer
        if self.model and isinstance(scorer, Refitter) and isinstance(scorer.fitter, Logistic):
            seconds = self.n_null_pairs * self.refit_costs.seconds
            if seconds > max(
                self.model.spare_seconds, self.selection.n_tests * self.seconds_each / 20
            ):
                return replace(
                    scorer, fitter=LogisticScoreTest(self.trait.basis, self.trait.values)
                )
        return scorer

    def _exhaustive_search(
        self, plan: Plan, workspace: Workspace, last_p: float | None = None
    ) -> CombinationSearch | AdjustedSearch:
        if self.model is None:
            return self.table_searches(plan, workspace)[0]
        assert isinstance(plan, PairPlan)
        assert isinstance(self._pair_scorer, Refitter)
        screens = self.table_searches(plan, workspace) if self.share_refitted < 1 else []
        widest_p = _MOST_WIDENED_SECONDS / (plan.block**2 * self.refit_costs.seconds)
        indices = self.selection.indices
        explained = None
        if last_p and screens:
            fraction = screening.screen_fraction(self.screen_level)
            unexplained = self.model.unexplained()
            explained = ExplainedVariants(self.dataset.copies, indices, unexplained, fraction)
        how = Screening(self.share_refitted, last_p, widest_p, explained)
        refitter = replace(self._pair_scorer, main_effects=self._main_effects())
        return AdjustedSearch(plan, indices, screens, how, refitter, self.least_score)

    @property
    def _main_effect_bytes(self) -> int:
        """The memory in which a dense mixed model keeps its variants' main effects, if it does."""
        if not isinstance(self.model, MixedModel) or self.selection.pairs is not None:
            return 0
        shape = len(self.dataset.variants), self.dataset.n_samples
        return main_effects.bytes_to_keep(*shape, self.model.n_terms)

    def _main_effects(self) -> MainEffects | None:
        model = self.model
        if not (isinstance(model, MixedModel) and model.whitened and self._main_effect_bytes):
            return None
        if not model.whitened.fits_in_float32:
            return None
        n_variants = len(self.dataset.variants)
        return MainEffects(model.whitened, self.dataset.copies, n_variants, model.n_terms)

    @cached_property
    def nominal(self) -> "Searches":
        """The same searches with nominal P values."""
        return replace(self, options=replace(self.options, nominal=True))

    @cached_property
    def _plain(self) -> _TableScan:
        """The chosen test of the trait itself, with no model."""
        return self._table_scan(scores.find(self.options.test or ""), self.trait, self.is_guarded)

    @cached_property
    def _scans(self) -> list[_TableScan]:
        """The tests that the tuned kernels run: the plain one, or a model's screens."""
        if self.model is None:
            return [self._plain]
        stand_in = replace(self.trait, values=self.model.fitter.screened_trait(), as_classes=False)
        scans = [self._table_scan(self.model.screen_test, stand_in)]
        if self.trait.as_classes:
            scans.append(self._table_scan(LogisticScreen, self.trait))
        return scans

    def _table_scan(
        self, test_class: type[InteractionTest], trait: Trait, is_guarded: bool = False
    ) -> _TableScan:
        options = self.options
        measured = None if trait.as_classes else trait.values
        n_samples = self.dataset.n_samples
        share_in_top = (options.top or math.inf) / max(1, self.selection.n_tests)
        likely_p = options.screen_p or min(options.p_max or 1, share_in_top)
        setup = Setup(options.order, n_samples, measured, options.je_cellmin, is_guarded, likely_p)
        scorer = Scorer(test_class(setup), self.device, self.selection.limits)
        classes = trait.classes(self.dataset)
        return _TableScan(scorer, lambda indices: packing.pack(self.dataset.rows(indices), classes))

    @cached_property
    def _pair_scorer(self) -> PairScorer:
        """What gives listed pairs their final records."""
        plain = ListScorer(*self._plain)
        model = self.model
        if model is None:
            return plain
        assert isinstance(self.test, AdjustedTest)
        unadjusted_fitter = None
        if model.n_terms > 1 and model.is_adjusting:  # no table test has dominance, for P_RAW
            intercept = self.trait.basis[:, :1]
            unadjusted_fitter = adjusted.Linear(intercept, self.trait.values, model.n_terms)
        classes = None
        values = self.trait.values
        if self.is_guarded and is_binary(values):
            as_classes = replace(self.trait, values=values == values.max(), as_classes=True)
            classes = ListScorer(*self._table_scan(LogisticScreen, as_classes))
        copies = self.dataset.copies
        return Refitter(self.test, model.fitter, copies, plain, unadjusted_fitter, classes)
