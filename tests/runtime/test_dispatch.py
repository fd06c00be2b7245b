"""The dispatcher grants every task once, so that all ranks end together."""

import heapq

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.runtime import ranges
from hpcgen.runtime.dispatch import Dispatcher


def simulate(todo, rates, in_stretches):
    """Single-threaded ranks that ask for more as they begin their last task."""
    dispatcher = Dispatcher(todo, [1] * len(rates), seconds=2.0, in_stretches=in_stretches)
    requests = [(0.0, rank, 0.0, 0) for rank in range(len(rates))]
    grants, ends = [], [0.0] * len(rates)
    while requests:
        _, rank, rate, held = heapq.heappop(requests)
        if tasks := dispatcher.grant(rank, rate, held):
            grants.append(tasks)
            ends[rank] += len(tasks) / rates[rank]
            held = int(rate > 0)
            heapq.heappush(requests, (ends[rank] - held / rates[rank], rank, rates[rank], held))
    return grants, max(ends)


@given(
    st.lists(st.builds(range, st.integers(0, 300), st.integers(0, 300))),
    st.lists(st.floats(0.01, 1000), min_size=1, max_size=9),
    st.booleans(),
)
def test_every_task_is_granted_once(spans, rates, in_stretches):
    todo = ranges.union(spans)
    grants, _ = simulate(todo, rates, in_stretches)
    assert ranges.union(grants) == todo
    assert ranges.size(grants) == ranges.size(todo)


@pytest.mark.parametrize(
    "rates", [[10] * 2, [10] * 64, [500, 2, 2, 2], [0.5, 300, 300], [1, 5, 25]]
)
@pytest.mark.parametrize("in_stretches", [False, True])
def test_all_ranks_end_together(rates, in_stretches):
    n_tasks = int(60 * sum(rates))
    grants, end = simulate([range(n_tasks)], rates, in_stretches)
    assert end < 60 * 1.01
    assert len(grants) < 50 * len(rates)


def test_equal_ranks_keep_to_their_stretches():
    grants, _ = simulate([range(1200)], [2] * 100, in_stretches=True)
    assert all(tasks[0] // 12 == tasks[-1] // 12 for tasks in grants)
    assert [tasks[0] for tasks in grants[:100]] == list(range(0, 1200, 12))
