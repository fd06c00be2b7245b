"""The Hardy-Weinberg test is accurate in small samples and in a biobank."""

from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.methods.frequencies import hardy_weinberg_p


@given(st.tuples(*[st.integers(0, 12) | st.integers(0, 400)] * 3))
def test_hardy_weinberg_matches_exact_integers(counts):
    n, copies = sum(counts), counts[1] + 2 * counts[2]
    ways = {
        one: comb(n, one) * comb(n - one, (copies - one) // 2) * 2**one
        for one in range(copies % 2, min(copies, 2 * n - copies) + 1, 2)
    }
    expected = sum(w for w in ways.values() if w <= ways[counts[1]]) / sum(ways.values())
    assert hardy_weinberg_p(np.int32([counts]))[0] == pytest.approx(expected, rel=1e-9, abs=1e-300)


def test_hardy_weinberg_in_a_biobank():
    counts = np.int32([[250_000, 500_000, 250_000], [500_000, 0, 500_000], [0, 10**6, 0]])
    assert hardy_weinberg_p(counts).tolist() == [1, 0, 0]
