"""Records are sorted in any memory, the cutoff loses none of the best, and ranges act as sets."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.runtime import ranges
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.records import ExternalSorter
from tests.runtime.toy import as_tuples, expected, records_of


@settings(max_examples=20)
@given(st.integers(0, 45), st.sampled_from([39, 200, 10_000]), st.sampled_from([None, 1, 77, 9999]))
def test_a_spool_sorts_whatever_its_memory(tmp_path, n_tasks, max_rows, top):
    spool = ExternalSorter(tmp_path, max_rows, top)
    for task in reversed(range(n_tasks)):
        spool.add(records_of(task))
    chunks = list(spool.merged())
    assert as_tuples(chunks) == expected(n_tasks, top)
    assert all(len(chunk) <= max(max_rows, 64) for chunk in chunks)
    assert not list(tmp_path.iterdir())


@given(st.lists(st.lists(st.floats(-1e300, 1e300), max_size=20), max_size=8), st.integers(1, 30))
def test_the_cutoff_never_passes_the_last_of_the_best(batches, top):
    cutoff, seen = Cutoff(-np.inf, top), []
    for batch in batches:
        cutoff.observe(np.array(batch))
        seen = sorted(seen + batch, reverse=True)
        assert cutoff.value <= (seen[top - 1] if len(seen) >= top else -np.inf)


def test_the_cutoff_follows_closely():
    scores = np.random.default_rng(0).chisquare(1, 100_000)
    cutoff = Cutoff(0, 100)
    for batch in np.split(scores, 50):
        cutoff.observe(batch)
    assert 0.99 < cutoff.value / np.sort(scores)[-100] <= 1


@given(st.lists(st.builds(range, st.integers(0, 30), st.integers(0, 30))))
def test_ranges_behave_as_sets(spans):
    members = {task for span in spans for task in span}
    joined = ranges.union(spans)
    assert [task for span in joined for task in span] == sorted(members)
    assert ranges.size(joined) == len(members)
    assert {task for gap in ranges.complement(joined, range(30)) for task in gap} == {
        *range(30)
    } - members
