"""Builds the jobs of hpcgen epistasis: the search, its permutations and its null sample."""

import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.analyses.epistasis.selection import Selection
from hpcgen.analyses.epistasis.trait_models import TraitModel
from hpcgen.data.dataset import Dataset
from hpcgen.data.study import Trait
from hpcgen.kernels import packing
from hpcgen.kernels.device import Device
from hpcgen.methods.epistasis import adjusted, listed, null_sample, scores
from hpcgen.methods.epistasis.adjusted import Costs
from hpcgen.methods.epistasis.interaction import ChiSquareTest, InteractionTest, Setup
from hpcgen.methods.epistasis.listed import ListScorer, ListSearch, PairScorer
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import PermutedSearches
from hpcgen.methods.epistasis.plans import PairPlan, Plan
from hpcgen.methods.epistasis.refit import AdjustedSearch, AdjustedTest, Refitter
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import CombinationSearch
from hpcgen.methods.epistasis.summaries import SummarisedSearch
from hpcgen.run.budget import Budget, Needs, halvings
from hpcgen.run.context import RunContext
from hpcgen.units import MIB

Search = CombinationSearch | AdjustedSearch | ListSearch

_SMALLEST_BLOCK = 16  # variants
_MOST_REFIT_SECONDS = 4.0  # of one task
_MOST_REFIT_BYTES = 2**27
_NULL_SAMPLE_SECONDS = 3.0

_WORK_SHARE = 0.65
_RECORDS_SHARE = 0.2
_LEAST_RECORD_BYTES = 2 * MIB  # for each thread


class Workspace(NamedTuple):
    """How one rank's memory is divided."""

    n_threads: int
    slab: int  # variants that a thread packs at once
    thread_bytes: int  # of each, on the host
    spare_bytes: int  # that the threads leave on the host
    cache_bytes: int  # that they leave on the device, for packed slabs; on a CPU, the same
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
    def least_score(self) -> float:
        """The lowest score of a result."""
        if self.options.p_max and isinstance(self.test, ChiSquareTest):
            return self.test.cutoff(self.options.p_max)
        return -math.inf

    @property
    def refit_costs(self) -> Costs:
        return self.model.costs if self.model else Costs(0, 0, 0, 0)

    @property
    def share_refitted(self) -> float:
        """The share of the pairs that pass a model's screen by chance."""
        return self.options.screen_p or 1

    def choose_block(self) -> int:
        """Return the variants in a block, such that a task takes seconds and not minutes."""
        costs = self.refit_costs
        refit_seconds = costs.seconds * self.share_refitted  # for each pair that is scanned
        is_screened = not self.options.plink_output
        block = self.selection.scope.block(
            self._scan.scorer.seconds_each(is_screened) + refit_seconds
        )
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
            host, device = self._scan.scorer.thread_bytes(plan.n_rows(slab), slab, n_file_samples)
            for_each = host + refit_bytes, device, _LEAST_RECORD_BYTES
            return Needs(*(n_threads * n_bytes for n_bytes in for_each))

        reserved = root_bytes + 6 * self.dataset.variants.nbytes + costs.shared_bytes
        budget = replace(
            budget, reserved=reserved, work_share=_WORK_SHARE, records_share=_RECORDS_SHARE
        )
        slabs = list(halvings(plan.largest_slab, self.device.smallest_slab))
        slab, n_threads = budget.fit_threads(slabs, needs_of, budget.wanted_threads)

        needs = needs_of(slab, n_threads)
        spare_bytes = budget.work_bytes - needs.host
        cache_bytes = self.device.memory - needs.device if needs.device else spare_bytes
        thread_bytes = needs.host // n_threads
        return Workspace(
            n_threads, slab, thread_bytes, spare_bytes, cache_bytes, budget.record_bytes
        )

    def search(self, plan: Plan, workspace: Workspace) -> Search:
        """Return the job whose records are the result."""
        if self.selection.pairs is not None:
            return ListSearch(self.selection.pairs, self._pair_scorer, self.least_score)
        return self._exhaustive_search(plan, workspace)

    def table_search(self, plan: Plan, workspace: Workspace) -> CombinationSearch:
        """Return the tuned scan of all tables: a model's screen, or with none, the whole search."""
        scorer, load = self._scan
        cache_bytes = workspace.cache_bytes
        if scorer.test.keeps_blocks:  # on the host too
            cache_bytes = min(cache_bytes, workspace.spare_bytes)
        arguments = plan, load, self.selection.indices, scorer, workspace.slab, cache_bytes
        if self.options.epi2 and isinstance(self.test, ChiSquareTest):
            return SummarisedSearch(*arguments, significant=self.test.cutoff(self.options.epi2))
        return CombinationSearch(*arguments)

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
            options = replace(self.options, p_max=None)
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
        scope, indices, _, limits = self.selection
        n_eligible = float(self.selection.n_tests)
        if limits.min_cell or limits.max_r2 is not None or limits.min_distance:
            scorer = ListScorer(*self._plain)
            groups = null_sample.sample_pairs(scope, indices, 0)
            n_passing = sum(len(scorer.records(pairs, -math.inf, Counter())) for pairs in groups)
            n_eligible *= max(0.5, n_passing) / sum(map(len, groups))
        # The last of `top` rows is seldom more than three standard deviations from its mean.
        return min(p_max, (top + 3 * math.sqrt(top) + 2) / n_eligible)

    @property
    def n_null_pairs(self) -> int:
        """The size of the null sample: smaller if it would be slow, even beside the search."""
        affordable = _NULL_SAMPLE_SECONDS / (self.refit_costs.seconds or 1e-9)
        affordable = max(affordable, self.selection.n_tests * self.share_refitted / 20)
        return int(np.clip(affordable, null_sample.FEWEST_PAIRS, null_sample.MOST_PAIRS))

    def take_null_sample(self, context: RunContext, n_threads: int) -> NullSample | None:
        """All ranks: test random combinations. The root gets them, if the test has P values."""
        if not isinstance(self.test, ChiSquareTest):
            return None
        comm = context.comm
        seed = context.options.seed
        scope, indices, _, _ = self.selection
        if scope.order > 2:
            return comm.on_root(lambda: null_sample.of_triples(*self._plain, len(indices), seed))

        groups = null_sample.sample_pairs(scope, indices, seed, self.n_null_pairs)

        def score(pairs: np.ndarray) -> np.ndarray:
            context.stopper.check()
            return self._pair_scorer.records(pairs, -math.inf, Counter())["score"]

        def score_this_ranks_groups() -> list[np.ndarray]:
            with ThreadPoolExecutor(n_threads) as threads:
                return list(threads.map(score, groups[comm.rank :: comm.size]))

        by_rank = comm.gather(comm.everywhere(score_this_ranks_groups))
        group_scores = [group for rank_groups in by_rank for group in rank_groups]
        if not group_scores:
            return None
        return NullSample(self.test, np.sort(np.concatenate(group_scores)), sum(map(len, groups)))

    def _exhaustive_search(
        self, plan: Plan, workspace: Workspace
    ) -> CombinationSearch | AdjustedSearch:
        if self.model is None:
            return self.table_search(plan, workspace)
        assert isinstance(plan, PairPlan)
        assert isinstance(self._pair_scorer, Refitter)
        screen = self.table_search(plan, workspace) if self.share_refitted < 1 else None
        passing_score = -math.log10(self.share_refitted)
        return AdjustedSearch(
            plan, self.selection.indices, screen, passing_score, self._pair_scorer, self.least_score
        )

    @cached_property
    def _plain(self) -> _TableScan:
        """The chosen test of the trait itself, with no model."""
        return self._table_scan(scores.find(self.options.test or ""), self.trait)

    @cached_property
    def _scan(self) -> _TableScan:
        """The test that the tuned kernels run: the plain one, or a model's screen."""
        if self.model is None:
            return self._plain
        stand_in = replace(self.trait, values=self.model.fitter.screened_trait(), as_classes=False)
        return self._table_scan(self.model.screen_test, stand_in)

    def _table_scan(self, test_class: type[InteractionTest], trait: Trait) -> _TableScan:
        measured = None if trait.as_classes else trait.values
        setup = Setup(self.options.order, self.dataset.n_samples, measured, self.options.je_cellmin)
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
        return Refitter(self.test, model.fitter, self.dataset.copies, plain, unadjusted_fitter)
