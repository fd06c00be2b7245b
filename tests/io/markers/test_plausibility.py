"""Tables whose cells are all valid, but whose frequencies show a misreading."""

import numpy as np
import pytest

from tests.io.markers.studies import advice, read, refusal, write

N_MARKERS, N_SAMPLES = 120, 80


def population(inbreeding, least=0.05, most=0.5):
    random = np.random.default_rng(0)
    frequencies = random.uniform(least, most, (N_MARKERS, 1))
    first, second = random.random((2, N_MARKERS, N_SAMPLES)) < frequencies
    return first * 1 + np.where(random.random(first.shape) < inbreeding, first, second)


def cross(n_gametes, n_chromosomes=3, recombination=0.05):
    """The copies of one parent's allele in so many gametes."""
    chances = np.full((N_MARKERS, 1), recombination)
    chances[:: N_MARKERS // n_chromosomes] = 0.5
    switches = np.random.default_rng(0).random((n_gametes, N_MARKERS, N_SAMPLES)) < chances
    return (switches.cumsum(axis=1) % 2).sum(axis=0)


STUDIES = {
    "outbred": population(0),
    "outbred, counting the major allele": 2 - population(0),
    "partly inbred": population(0.6, most=0.95),
    "inbred": 2 - population(0.97),
    "F2": cross(2),
    "F2 of one short chromosome": cross(2, 1, 0.003),
    "F2 with a sparse map": cross(2, 5, 0.2),
    "uniform": np.random.default_rng(0).integers(0, 3, (N_MARKERS, N_SAMPLES)),
}


def saved(tmp_path, values):
    np.save(tmp_path / "calls.npy", values)
    return tmp_path / "calls.npy"


@pytest.mark.parametrize("study", STUDIES)
def test_true_centred_calls_are_not_asked_about(tmp_path, study):
    np.testing.assert_array_equal(read(saved(tmp_path, STUDIES[study] - 1)).copies, STUDIES[study])


@pytest.mark.parametrize("missing", [0.01, 0.1, 0.2])
@pytest.mark.parametrize("ones", [population(1) // 2, 1 - population(1) // 2, cross(1)])
def test_minus_one_for_missing_among_inbred_lines(tmp_path, ones, missing):
    is_missing = np.random.default_rng(1).random(ones.shape) < missing
    values = np.where(is_missing, -1, ones)
    rows = ([f"rs{i}", *row] for i, row in enumerate(values))
    path = write(tmp_path / "table", [["marker", *(f"s{i}" for i in range(N_SAMPLES))], *rows])
    message = refusal(path)
    row, column = np.argwhere(is_missing)[0]
    assert f"line {row + 2}, column 's{column}'" in message
    expected = np.where(is_missing, -1, 2 * ones), values, values + 1
    for codes, copies in zip(advice(message, "--codes"), expected, strict=True):
        np.testing.assert_array_equal(read(path, codes=codes).copies, copies)


@pytest.mark.parametrize("copies", [population(0), population(0.97, most=0.95)])
def test_an_array_with_samples_in_rows(tmp_path, copies):
    path = saved(tmp_path, copies.T)
    assert advice(refusal(path), "--samples-in") == [("rows",), ("columns",)]
    np.testing.assert_array_equal(read(path, samples_in="rows").copies, copies)
    np.testing.assert_array_equal(read(path, samples_in="columns").copies, copies.T)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("n_markers", [40, N_MARKERS])
def test_the_trait_or_the_map_shows_that_a_cross_has_samples_in_rows(tmp_path, n_markers, first):
    copies = cross(2)[:n_markers]
    path = saved(tmp_path, copies.T)
    traits = [["IID", "y"], *([first + i, i / 7] for i in range(N_SAMPLES))]
    sites = [[f"m{i}", 1, i + 1] for i in range(n_markers)]
    for keyword, rows in ("trait_table", traits), ("map", sites):
        other = {keyword: write(tmp_path / keyword, rows)}
        assert ("rows",) in advice(refusal(path, **other), "--samples-in")
        np.testing.assert_array_equal(read(path, samples_in="rows", **other).copies, copies)
