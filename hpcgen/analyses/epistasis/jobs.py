"""What a rank runs for a request: the search, its pilot and its permutations."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcgen.analyses import budget
from hpcgen.analyses.budget import Budget
from hpcgen.analyses.options import Request
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Study
from hpcgen.kernels.device import Device, Footprint
from hpcgen.methods.epistasis import adjusted, listed, null_sample, refit, scores
from hpcgen.methods.epistasis.adjusted import Costs, Fitter
from hpcgen.methods.epistasis.interaction import ChiSquareTest, InteractionTest, Setup
from hpcgen.methods.epistasis.listed import ListScorer, ListSearch, PairScorer
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import PermutedSearches
from hpcgen.methods.epistasis.plans import PairPlan, Plan, Scope
from hpcgen.methods.epistasis.refit import AdjustedSearch, AdjustedTest, Refitter
from hpcgen.methods.epistasis.scoring import Limits, Scorer
from hpcgen.methods.epistasis.search import CombinationSearch
from hpcgen.methods.epistasis.summaries import SummarisedSearch
from hpcgen.methods.lmm.fixed import Whitened

Job = CombinationSearch | AdjustedSearch | ListSearch

_REFIT_SECONDS, _REFIT_BYTES = 4.0, 2**27  # of a task, at most
_LEAST_BLOCK, _PILOT_SECONDS = 16, 3.0


@dataclass(frozen=True)
class Jobs:
    study: Study
    request: Request
    scope: Scope
    places: np.ndarray  # of the scope's variants among the kept
    pairs: np.ndarray | None  # those of --pairs
    limits: Limits
    device: Device
    is_mixed: bool
    whitened: Whitened | None = None  # once it is fitted

    @property
    def n_tests(self) -> int:
        return self.scope.n_tests if self.pairs is None else len(self.pairs)

    @cached_property
    def test(self) -> InteractionTest:
        """That of the results."""
        if not self.request.screen_p:
            return self._plain.test
        return AdjustedTest(self._plain.test.setup, self.study.as_classes, self._has_raw)

    @property
    def least(self) -> float:
        """The lowest score of a result."""
        p_max, test = self.request.p_max, self.test
        return test.cutoff(p_max) if p_max and isinstance(test, ChiSquareTest) else -math.inf

    @cached_property
    def costs(self) -> Costs:
        if not self.request.screen_p:
            return Costs(0, 0, 0, 0)
        (n, n_covariates), is_logistic = self.study.basis.shape, self.study.as_classes
        return Costs.of(n, n_covariates, self.request.df, self.is_mixed, is_logistic)

    def block(self) -> int:
        refitting = self.costs.seconds * (self.request.screen_p or 0)
        block = self.scope.block(
            self._scan[0].seconds_each(not self.request.plink_output) + refitting
        )
        while block > _LEAST_BLOCK and (
            block * block * refitting > _REFIT_SECONDS
            or block * self.costs.variant_bytes > _REFIT_BYTES
        ):
            block //= 2
        return block

    def divide(self, plan: Plan, memory: int, n_threads: int, held: int) -> Budget:
        costs, n_samples = self.costs, self.study.calls.n_samples
        n_variants = min(
            len(self.places), 2 * (plan.block if self.pairs is None else listed.TASK_PAIRS)
        )
        refitting = costs.batch_bytes + n_variants * costs.variant_bytes

        def needs(slab: int) -> Footprint:
            host, own = self._scan[0].thread_bytes(plan.n_rows(slab), slab, n_samples)
            return Footprint(host + refitting, own)

        fixed = held + 6 * self.study.kept.nbytes + costs.shared_bytes
        return budget.divide(memory, self.device, n_threads, plan.largest_slab, needs, fixed)

    def search(self, plan: Plan, share: Budget) -> Job:
        if self.pairs is None:
            return self._all_combinations(plan, share)
        return ListSearch(self.pairs, self._pair_scorer, self.least)

    def screen(self, plan: Plan, share: Budget) -> CombinationSearch:
        """The tuned scan. For a test that is not adjusted, that is the whole search."""
        (scorer, study), test = self._scan, self.test
        cache = min(
            share.cache_bytes, share.spare_bytes if scorer.test.keeps_blocks else share.cache_bytes
        )
        parts = plan, study.load, self.places, scorer, share.slab, cache
        if self.request.epi2 and isinstance(test, ChiSquareTest):
            return SummarisedSearch(*parts, significant=test.cutoff(self.request.epi2))
        return CombinationSearch(*parts)

    def permuted(self, plan: Plan, share: Budget, seed: int) -> PermutedSearches:
        each = replace(
            share,
            cache_bytes=share.cache_bytes // share.n_threads,
            spare_bytes=share.spare_bytes // share.n_threads,
        )

        def prepare(permutation: int) -> CombinationSearch | AdjustedSearch:
            values = np.random.default_rng([seed, permutation]).permutation(self.study.values)
            request = replace(self.request, p_max=None)
            return replace(
                self, study=replace(self.study, values=values), request=request
            )._all_combinations(plan, each)

        return PermutedSearches(self.request.permutations or 0, prepare)

    @property
    def n_pilot_pairs(self) -> int:
        """Fewer where they would take long, both in themselves and beside the search."""
        affordable = _PILOT_SECONDS / (self.costs.seconds or 1e-9)
        affordable = max(affordable, self.n_tests * (self.request.screen_p or 1) / 20)
        return int(np.clip(affordable, null_sample.FEWEST_PAIRS, null_sample.MOST_PAIRS))

    def expected_last_p(self) -> float:
        """That of the last row at most, if only chance is at work."""
        p_max, top, n_eligible = self.request.p_max or 1, self.request.top, float(self.n_tests)
        if not top:
            return p_max
        if self.limits.min_cell or self.limits.max_r2 is not None or self.limits.min_distance:
            plain, groups = (
                ListScorer(self._plain, self.study.load),
                null_sample.sample_pairs(self.scope, self.places, 0),
            )
            n_passing = sum(len(plain.records(own, -math.inf, Counter())) for own in groups)
            n_eligible *= max(0.5, n_passing) / sum(map(len, groups))
        return min(p_max, (top + 3 * math.sqrt(top) + 2) / n_eligible)

    def pilot(self, session: Session, n_threads: int) -> NullSample | None:
        """Every rank takes part, and the root gets it, if the test has P values."""
        if not isinstance(self.test, ChiSquareTest):
            return None
        comm, seed = session.comm, session.options.seed
        if self.scope.order > 2:
            return comm.on_root(
                lambda: null_sample.of_triples(self._plain, self.study.load, len(self.places), seed)
            )
        groups = null_sample.sample_pairs(self.scope, self.places, seed, self.n_pilot_pairs)

        def score(pairs: np.ndarray) -> np.ndarray:
            session.stopper.check()
            return self._pair_scorer.records(pairs, -math.inf, Counter())["score"]

        def score_this_ranks_groups() -> list[np.ndarray]:
            with ThreadPoolExecutor(n_threads) as threads:
                return list(threads.map(score, groups[comm.rank :: comm.size]))

        mine = comm.everywhere(score_this_ranks_groups)
        found = [own for theirs in comm.gather(mine) for own in theirs]
        return (
            NullSample(self.test, np.sort(np.concatenate(found)), sum(map(len, groups)))
            if found
            else None
        )

    def _all_combinations(self, plan: Plan, share: Budget) -> CombinationSearch | AdjustedSearch:
        if not (screen_p := self.request.screen_p):
            return self.screen(plan, share)
        assert isinstance(plan, PairPlan)
        assert isinstance(self._pair_scorer, Refitter)
        screen = self.screen(plan, share) if screen_p < 1 else None
        return AdjustedSearch(
            plan, self.places, screen, -math.log10(screen_p), self._pair_scorer, self.least
        )

    @property
    def _has_raw(self) -> bool:
        return self.is_mixed or self.study.has_covariates

    @cached_property
    def _plain(self) -> Scorer:
        """Of the test with no adjustment."""
        request, study = self.request, self.study
        setup = Setup(request.order, study.n_samples, study.measured, request.je_cellmin)
        return Scorer(scores.find(request.test or "")(setup), self.device, self.limits)

    @cached_property
    def _scan(self) -> tuple[Scorer, Study]:
        """Until a mixed model is fitted, what the covariates leave stands in for its trait."""
        if not self.request.screen_p:
            return self._plain, self.study
        trait = self._fitter.screened_trait()
        kind = refit.MixedScreen if self.is_mixed else scores.find("linear")
        scorer = Scorer(kind(Setup(2, len(trait), trait)), self.device, self.limits)
        return scorer, replace(self.study, values=trait, as_classes=False)

    @cached_property
    def _fitter(self) -> Fitter:
        study = self.study
        if self.whitened:
            return adjusted.Mixed(self.whitened, self.request.df)
        if not study.as_classes:
            return adjusted.Linear(study.basis, study.values, self.request.df)
        return adjusted.Logistic(study.basis, study.values)

    @cached_property
    def _pair_scorer(self) -> PairScorer:
        study, plain, df = self.study, ListScorer(self._plain, self.study.load), self.request.df
        if not isinstance(self.test, AdjustedTest):
            return plain
        raw = (
            adjusted.Linear(study.basis[:, :1], study.values, df)
            if df > 1 and self._has_raw
            else None
        )
        return Refitter(self.test, self._fitter, study.copies, plain, raw)
