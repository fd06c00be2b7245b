"""Ranges of scores cut a merge into portions that are about equal and join to the whole."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.runtime import records, score_ranges
from hpcgen.runtime.score_ranges import ScoreRange
from tests.runtime.toy import as_tuples, records_of


def stored(path, run_records):
    with records.FORMAT.create(path) as file:
        return records.StoredRun(path, records.write_run(file, [records.in_order(run_records)]))


def ranges_of(runs, top, n_ranges):
    n_wanted = min(sum(map(len, runs)), top or 2**62)
    boundaries = score_ranges.boundaries(runs, n_wanted, n_ranges)
    return ScoreRange.between(runs, [score_ranges.cuts(run, boundaries) for run in runs], n_wanted)


@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=5).filter(any),
    st.sampled_from([None, 1, 30, 1000]),
    st.integers(1, 5),
    st.sampled_from([0, 20, 50]),
)
def test_portions_join_to_the_whole_merge(tmp_path_factory, lengths, top, of, largest):
    folder, every = tmp_path_factory.mktemp("runs"), list(map(records_of, range(5), lengths))
    for run_records in every:
        is_far = abs(run_records["score"]) > largest
        run_records["score"][is_far] *= np.inf
    runs = [stored(folder / str(k), run_records) for k, run_records in enumerate(every)]
    found = [as_tuples(scores.records(folder, 20)) for scores in ranges_of(runs, top, of)]
    assert [one for portion in found for one in portion] == sorted(as_tuples(every))[:top]


def test_portions_are_about_equal(tmp_path, monkeypatch):
    monkeypatch.setattr(score_ranges, "_READ_AT_ONCE", 64)
    runs = [stored(tmp_path / str(k), records_of(k, 1000)) for k in range(40)]
    for top in (40_000, 20_000):
        sizes = [
            sum(map(len, scores.records(tmp_path, 9999))) for scores in ranges_of(runs, top, 4)
        ]
        np.testing.assert_allclose(sizes, top / 4, 0.25)
