"""The tasks of an epistasis plan cover every combination once, however large it is."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.methods.epistasis import combinations
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.runtime.checkpoint import Phase


def rank(members):
    """Return the colexicographic number of a combination, by its closed form."""
    return sum(math.comb(member, size) for size, member in enumerate(members, 1))


@given(st.integers(1, 4), st.integers(0, 2**100))
def test_ranks_are_exact_past_64_bits(size, number):
    number %= math.comb(2**31, size)
    members = combinations.unrank(number, size)
    assert rank(members) == number
    assert members == sorted(set(members))


def test_the_order_is_colexicographic():
    expected = sorted(itertools.combinations(range(9), 3), key=lambda members: members[::-1])
    assert [tuple(combinations.unrank(number, 3)) for number in range(len(expected))] == expected
    last = [121_997, 121_998, 121_999, 122_000]
    assert rank(last) == math.comb(122_001, 4) - 1 > 2**63
    assert combinations.unrank(rank(last), 4) == last


def covered(plan, slab):
    return [
        (*prefix, column)
        for task in range(plan.n_tasks)
        for prefixes, slabs in plan.pieces(task, slab)
        for prefix in prefixes.tolist()
        for column in itertools.chain(*slabs)
        if column > prefix[-1]
    ]


@given(st.lists(st.integers(0, 25), min_size=3, max_size=3), st.integers(1, 20), st.integers(1, 20))
def test_tasks_cover_the_pairs_of_two_sets_once(sizes, block, slab):
    only_first, both, only_second = sizes
    scope = Scope(2, sum(sizes), only_first + both, only_first)
    first, second = range(only_first + both), range(only_first, only_first + both + only_second)
    expected = {(min(i, j), max(i, j)) for i in first for j in second if i != j}
    assert scope.n_tests == len(expected)
    if expected:
        assert sorted(covered(scope.plan(block), slab)) == sorted(expected)


@given(st.integers(3, 4), st.integers(4, 36), st.integers(2, 17), st.sampled_from([16, 32, 512]))
def test_tasks_cover_every_combination_once(order, n_variants, block, slab):
    found = covered(Scope.whole(order, n_variants).plan(block), slab)
    assert sorted(found) == list(itertools.combinations(range(n_variants), order))


def test_tasks_of_the_largest_plan_are_exact():
    plan = Scope.whole(2, 2**31 - 1).plan(512)
    assert plan.blocks(2**22 - 1) == (range(512), range(2**31 - 512, 2**31 - 1))
    assert plan.blocks(2**22) == (range(512, 1024),) * 2


@pytest.mark.parametrize(("order", "n_variants"), [(3, 200_000), (4, 13_000)])
def test_a_plan_of_1e15_combinations_is_two_numbers(order, n_variants):
    scope = Scope.whole(order, n_variants)
    plan = scope.plan(scope.block(1e-7))
    assert scope.n_tests > 1e15
    *_, (prefixes, slabs) = plan.pieces(plan.n_tasks - 1, 4096)
    assert [*prefixes[-1], slabs[-1][-1]] == list(range(n_variants - order, n_variants))


@pytest.mark.parametrize(("order", "n_variants", "block"), [(2, 3000, 64), (3, 300, 8), (4, 80, 4)])
def test_phases_have_about_as_many_tests(order, n_variants, block):
    plan = Scope.whole(order, n_variants).plan(block)
    job = SimpleNamespace(n_tasks=plan.n_tasks, n_tests=plan.scope.n_tests)
    phases = [Phase.of(job, plan.share_before, which, 5) for which in range(1, 6)]
    assert [task for phase in phases for task in phase.tasks] == list(range(plan.n_tasks))
    for phase in phases:
        pieces = (piece for task in phase.tasks for piece in plan.pieces(task, 4096))
        n_tests = sum(
            (slab.stop - np.clip(prefixes[:, -1] + 1, slab.start, slab.stop)).sum()
            for prefixes, slabs in pieces
            for slab in slabs
        )
        assert n_tests == pytest.approx(phase.n_tests, rel=0.1)
