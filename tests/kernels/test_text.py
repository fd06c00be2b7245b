"""Test the number printer against Python's own formatting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.kernels.text import number_lines


def test_numbers_of_every_size_are_printed_as_python_prints_them():
    random = np.random.default_rng(0)
    values = random.normal(size=50_000) * 10.0 ** random.integers(-322, 307, 50_000)
    values[::2] = random.normal(size=25_000) * 10.0 ** random.integers(-6, 10, 25_000)
    powers = np.array([float(f"1e{k}") for k in range(-323, 309)])
    edges = [powers, np.nextafter(powers, 0), powers * 0.999999996, powers * 0.999999994]
    values = np.concatenate([values, *edges, [5e-324, 1.7976931348623157e308]])
    assert number_lines([values]) == [f"{value + 0.0:.8g}" for value in values]


@given(st.integers(-(2**53), 2**53), st.floats(allow_nan=False, allow_infinity=False))
def test_a_row_reads_back(whole, real):
    (line,) = number_lines([np.array([whole]), np.array([real])])
    first, second = line.split("\t")
    assert first == str(whole)
    assert float(second) == pytest.approx(real, rel=5.1e-8, abs=0)


def test_values_that_are_no_numbers_are_spelt_as_r_spells_them():
    assert number_lines([np.array([np.nan, np.inf, -np.inf, -0.0])]) == ["NA", "Inf", "-Inf", "0"]
    assert number_lines([np.empty(0)]) == []
