"""A grid of ranks shares out every task evenly, and neighbours agree on what is sent."""

import functools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.methods.similarity.plans import Plan
from hpcgen.runtime import ranges
from hpcgen.runtime.grid import Grid

grids = st.builds(Grid, st.integers(1, 64), st.integers(1, 4), st.integers(1, 16)).filter(
    lambda grid: np.prod(grid) <= 64
)


def tasks_of(grid, rank, plan, most_rows, phase, todo):
    legs = list(grid.legs(rank, plan.n_blocks, most_rows, phase, todo))
    assert all(0 < len(leg.rows) <= most_rows for leg in legs)
    tasks = (step * plan.n_blocks + row for leg in legs for step in leg.steps for row in leg.rows)
    return [task for task in tasks if ranges.holds(todo, task)]


@given(
    grids,
    st.integers(2, 3),
    st.integers(1, 14),
    st.integers(1, 9),
    st.integers(1, 40),
    st.randoms(),
)
def test_every_task_falls_to_one_rank_of_each_field(
    grid, way, n_blocks, most_rows, n_phases, random
):
    plan = Plan(way, 16 * n_blocks, n_blocks)
    done = {task for task in range(plan.n_tasks) if random.random() < 0.3 * (n_phases % 2)}
    seen = Counter()
    for phase in (plan.phase(which + 1, n_phases) for which in range(n_phases)):
        left = set(phase) - done
        todo = ranges.union(range(task, task + 1) for task in left)
        for rank in range(np.prod(grid) + 1):  # the last is idle
            field = grid.place(rank).fields
            seen.update(
                (task, field) for task in tasks_of(grid, rank, plan, most_rows, phase, todo)
            )
    expected = [(t, f) for t in range(plan.n_tasks) if t not in done for f in range(grid.fields)]
    assert seen == Counter(expected)


@given(grids, st.integers(1, 70), st.integers(1, 9), st.sets(st.integers(0, 9), max_size=4))
def test_what_a_rank_expects_is_what_its_neighbour_sends(grid, n_blocks, most_rows, cuts):
    edges = sorted(cut * n_blocks * 2 + cut for cut in cuts)
    todo, length = list(map(range, edges[::2], edges[1::2])), min(grid.vectors, n_blocks)
    for rank in range(np.prod(grid)):
        me = grid.place(rank)
        right = rank + ((me.vectors + 1) % length - me.vectors) * grid.fields
        rank_legs, neighbour_legs = (
            list(grid.legs(r, n_blocks, most_rows, range(3, 10**4), todo)) for r in (rank, right)
        )
        wanted = [(leg.rows.stop % n_blocks, leg.steps) for leg in rank_legs if leg.receives]
        sent = [(leg.rows.start, leg.steps) for leg in neighbour_legs if leg.sends]
        assert wanted == (sent if me.vectors < length else [])


@pytest.mark.parametrize(("way", "n_vectors"), [(2, 400_000), (3, 16_000)])
@pytest.mark.parametrize("n_phases", [1, 3, 7, 40, 100])
@pytest.mark.slow
def test_phases_and_the_default_grid_share_the_tuples_evenly(way, n_vectors, n_phases):
    plan, sizes = planned(way, n_vectors)
    for which in {1, (n_phases + 1) // 2, n_phases}:
        tasks = plan.phase(which, n_phases)
        total = sizes.flat[tasks].sum()
        assert total == pytest.approx(plan.n_tests / n_phases, rel=0.03)
        for n_ranks in range(1, 65):
            grid = Grid.choose(n_ranks, 1, plan.n_blocks, tasks)
            legs = (
                grid.legs(rank, plan.n_blocks, 10**6, tasks, [tasks]) for rank in range(n_ranks)
            )
            loads = [
                sum(sizes[np.ix_(leg.steps, leg.rows)].sum() for leg in rank_legs)
                for rank_legs in legs
            ]
            assert sum(loads) == total
            assert max(loads) < 1.2 * total / n_ranks + 3 * sizes.max()


@functools.cache
def planned(way, n_vectors):
    plan = Plan.for_shape(way, n_vectors, 64)
    sizes = [plan.n_tests_of(plan.task(task)) for task in range(plan.n_tasks)]
    return plan, np.reshape(sizes, (plan.n_steps, plan.n_blocks))
