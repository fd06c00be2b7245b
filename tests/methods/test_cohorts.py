"""The iterative methods, against the whole matrices that they never form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.errors import UsageError
from hpcgen.kernels.cpu.packed import CpuPacked
from hpcgen.methods.cohorts import calibration, components, fit, thinning, variances
from hpcgen.methods.cohorts.association import Absorption, PairTests, VariantTests
from hpcgen.methods.cohorts.doubt import Doubt
from hpcgen.methods.cohorts.kinship import Kinship, Share
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.methods.cohorts.model import CellModel, RootModel
from hpcgen.methods.epistasis.adjusted import Mixed
from hpcgen.methods.guards.relatives import GenotypedRelatives
from hpcgen.methods.lmm.fixed import Whitened
from tests.relatives import best_components, centred_kinship, families, likelihood
from tests.support import bed_rows, linked_variants, slow


class Interrupted(Exception):
    pass


class Notes(dict):
    """A journal in memory, which keeps copies as a disk would."""

    def recall(self, entry):
        return (
            {name: array.copy() for name, array in self[entry].items()} if entry in self else None
        )

    def note(self, entry, state):
        self[entry] = {name: np.array(array) for name, array in state.items()}

    def once(self, entry, make):
        if entry not in self:
            self.note(entry, {"result": make()})
        return self[entry]["result"]


def kinship_of(copies, estimator="gemma", n_ranks=1, n_threads=1, most_products=np.inf):
    """Variant i is on chromosome i % 3."""
    n_variants, n_samples = copies.shape
    counts = np.column_stack([(copies == call).sum(axis=1) for call in range(3)])
    numbers = np.arange(n_variants)
    markers = Markers(numbers, counts, numbers % 3, n_samples, estimator)
    source = bed_rows(copies).__getitem__, np.arange(n_samples), CpuPacked(n_threads)
    shares = [Share(markers, markers.blocks[rank::n_ranks], 1, *source) for rank in range(n_ranks)]
    requests = []

    def ask(request):
        requests.append(None)
        if len(requests) > most_products:
            raise Interrupted
        return sum(share.answer(request, lambda: None) for share in shares)

    return Kinship(markers, ask)


def normalised(matrix):
    return matrix / matrix.diagonal().mean()


def varying(copies):
    return copies[[len(set(row[row >= 0])) > 1 for row in copies]]


def fitted(copies, trait, basis, journal=None, most_steps=variances.MOST_STEPS, **options):
    journal = Notes() if journal is None else journal
    return fit.Fit(kinship_of(copies, **options), basis, trait, 1, most_steps, journal)


@pytest.fixture(scope="module")
def siblings():
    copies, trait, deme = families(1500, 200, 4, seed=3, missing=0.01)
    basis = np.linalg.qr(np.column_stack([np.ones(len(trait)), deme]))[0]
    return copies, trait, basis


@settings(max_examples=4)
@given(st.integers(0, 999), st.sampled_from([30, 2100]), st.sampled_from([1e-20, 1, 1e12]))
def test_the_product_is_the_matrixs_and_has_the_same_bits_however_it_is_shared(seed, m, unit):
    copies = varying(linked_variants(m, 4200, seed, missing=0.05))
    vectors = unit * np.random.default_rng(seed).standard_normal((19, 4200), np.float32)
    vectors[1] = 0
    vectors[2, 1:] = 0
    vectors[3] = unit * copies[0]
    left_out = np.resize([NONE, 0, 1, 2], 19)

    found = kinship_of(copies).times(vectors, left_out)

    centred = np.where(copies < 0, np.nan, copies)
    centred = np.nan_to_num(centred - np.nanmean(centred, axis=1, keepdims=True))
    for vector, chromosome, product in zip(vectors, left_out, found, strict=True):
        used = centred[np.arange(len(copies)) % 3 != chromosome]
        expected = used @ vector @ used / (used**2).sum(axis=0).mean()
        np.testing.assert_allclose(product, expected, atol=3e-5 * abs(expected).max())
    shared = kinship_of(copies, n_ranks=3, n_threads=2).times(vectors, left_out)
    assert shared.tobytes() == found.tobytes()


@pytest.mark.parametrize(
    ("n_variants", "n_families", "n_components"),
    [(600, 150, 5), (600, 3, 20), (7, 60, 10), slow(900, 150, 40)],
)
def test_components_are_the_standardised_matrixs(n_variants, n_families, n_components):
    copies = varying(families(n_variants, n_families, 4, seed=1, missing=0.02)[0])
    calls = np.where(copies < 0, np.nan, copies)
    p = np.nanmean(calls, axis=1, keepdims=True) / 2
    z = np.nan_to_num((calls - 2 * p) / np.sqrt(2 * p * (1 - p)))
    values, vectors = np.linalg.eigh(z.T @ z / len(z))

    found = components.find(kinship_of(copies, components.ESTIMATOR), n_components, 1, Notes())

    n_found = min(n_components, len(copies), copies.shape[1] - 1)
    np.testing.assert_allclose(found.values, values[::-1][:n_found], rtol=2e-3)
    np.testing.assert_allclose(found.shares, values[::-1][:n_found] / values.sum(), rtol=2e-3)
    cosines = abs(np.vecdot(found.vectors, vectors.T[::-1][:n_found]))
    assert found.is_defined[0]
    assert (cosines[found.is_defined] > 0.9999).all()


@pytest.mark.slow
def test_the_variances_are_those_of_exact_reml(siblings):
    copies, trait, basis = siblings
    matrix = normalised(centred_kinship(copies))
    theta, _ = best_components([matrix], basis, trait)

    found = fitted(copies, trait, basis).variance_arrays()

    assert (abs(found["theta"] - theta) < 0.3 * found["se"]).all()
    assert found["likelihood"][0] == pytest.approx(likelihood(theta, [matrix], basis, trait), abs=3)
    assert found["scales"][0] == pytest.approx(centred_kinship(copies).diagonal().mean())


def test_a_study_that_the_basis_spans_has_exactly_those_variances():
    copies, trait, _ = families(400, 12, 4, seed=5)
    copies = varying(copies)
    basis = np.full((48, 1), 48**-0.5)
    theta, most = best_components([normalised(centred_kinship(copies))], basis, trait)
    found = fitted(copies, trait, basis).variance_arrays()
    np.testing.assert_allclose(found["theta"], theta, atol=0.01)
    assert found["likelihood"][0] == pytest.approx(most, abs=0.01)


def test_solves_are_exact_for_each_left_out_chromosome(siblings):
    copies, trait, basis = siblings
    model = fitted(copies, trait, basis)
    for chromosome, found in zip(
        (NONE, 1), model.adjusted([trait] * 2, np.array([NONE, 1])), strict=True
    ):
        matrix = normalised(centred_kinship(copies[np.arange(len(copies)) % 3 != chromosome]))
        exact = Whitened.of([matrix], np.array([model.solver.ratio, 1]), basis, trait)
        np.testing.assert_allclose(found, exact.adjusted_trait(), atol=3e-3 * found.std())


@pytest.mark.parametrize("df", [1, 2])
@pytest.mark.slow
def test_variants_that_the_kinship_holds_get_nearly_the_exact_statistics(df):
    """With many samples to a variant, a single constant would be wrong by a factor of two."""
    copies = varying(linked_variants(400, 1500, seed=2, missing=0.02))
    random = np.random.default_rng(0)
    genes = random.normal(size=len(copies)) @ copies.clip(0)
    trait = genes / genes.std() + random.normal(size=1500)
    basis = np.full((1500, 1), 1500**-0.5)
    model = fitted(copies, trait, basis)
    markers, read = model.kinship.markers, lambda numbers: copies[numbers] & 3
    terms = calibration.KinshipVariants(markers, read, 1, df > 1)
    inverse, strength, _, _ = model.calibrated(terms)
    (adjusted,) = model.adjusted([trait], np.array([NONE]))

    cells = CellModel(inverse, adjusted, trait @ adjusted)
    tests = VariantTests(cells, "wald", df, Absorption(markers, read, strength))
    found = tests(copies & 3, markers.numbers)

    matrix = normalised(centred_kinship(copies))
    exact = Whitened.of([matrix], np.array([model.solver.ratio, 1]), basis, trait)
    expected = exact.scan(copies & 3, "wald", df)
    np.testing.assert_array_equal(found.df, expected.df)
    np.testing.assert_allclose(found.stat, expected.stat, rtol=0.1, atol=0.1)


@pytest.mark.parametrize("n_terms", [1, slow(4)])
def test_pairs_get_nearly_the_exact_statistics_by_cells_and_by_samples(siblings, n_terms):
    copies, trait, basis = siblings
    model = fitted(copies, trait, basis)
    terms = calibration.PairProducts(
        model.kinship.markers, (copies & 3).__getitem__, 1, n_terms > 1
    )
    inverse, _, spread, _ = model.calibrated(terms)
    adjusted = np.array(model.adjusted([trait], np.array([NONE])))
    root = RootModel(inverse, trait[None], adjusted, adjusted[:0])
    fitter = PairTests(root, basis, trait, n_terms, None, Doubt(spread, 0))
    matrix = normalised(centred_kinship(copies))
    exact = Whitened.of([matrix], np.array([model.solver.ratio, 1]), basis, trait)
    exact = Mixed(exact, basis, trait, n_terms)
    calls, pairs = copies[:600] & 3, np.arange(600).reshape(-1, 2)

    found, expected = fitter.fit(calls, pairs), exact.fit(calls, pairs)

    ratios = (found.stat / expected.stat)[expected.stat > n_terms]
    assert ratios.mean() == pytest.approx(1, abs=0.015)
    assert ratios.std() < 1.5 * spread < 0.1
    by_samples = fitter.changed(trait, np.empty((0, len(trait)))).fit(calls, pairs)
    np.testing.assert_allclose(by_samples.stat, found.stat, rtol=0.01, atol=1e-3)
    guarded = fitter.guarded(calls, pairs, found, 0).score
    np.testing.assert_allclose(guarded, exact.guarded(calls, pairs, expected, 0).score, atol=0.35)
    assert (guarded <= found.score).all()


@pytest.mark.slow
def test_a_fit_that_is_stopped_after_every_third_product_ends_with_the_same_bits(siblings):
    copies, trait, basis = siblings

    def outcome(journal, **options):
        model = fitted(copies, trait, basis, journal, **options)
        terms = calibration.PairProducts(model.kinship.markers, (copies & 3).__getitem__, 1, False)
        inverse = model.calibrated(terms).inverse
        arrays = *model.variance_arrays().values(), *model.adjusted([trait], np.array([2]))
        return [array.tobytes() for array in (*arrays, inverse.directions, inverse.inverses)]

    journal = Notes()
    for n_stops in range(100):  # noqa: B007
        try:
            resumed = outcome(journal, most_products=3)
            break
        except Interrupted:
            pass
    assert n_stops > 5
    assert resumed == outcome(Notes())


def test_a_fit_that_outgrows_its_memory_goes_on_with_more(siblings):
    journal = Notes()
    with pytest.raises(UsageError, match="twice the --memory"):
        fitted(*siblings, journal, most_steps=4).variance_arrays()
    resumed = fitted(*siblings, journal).variance_arrays()
    np.testing.assert_array_equal(resumed["theta"], fitted(*siblings).variance_arrays()["theta"])


def test_pruning_keeps_one_of_each_set_of_linked_variants():
    copies = varying(linked_variants(200, 500, seed=0))
    is_kept = thinning.is_unlinked(copies)
    r2 = np.corrcoef(copies) ** 2 - np.eye(len(copies))
    assert r2[np.ix_(is_kept, is_kept)].max() <= 0.5
    assert (r2[np.ix_(~is_kept, is_kept)].max(axis=1) > 0.5).all()


def test_some_markers_show_who_is_related(siblings):
    copies = siblings[0][:1024]
    places = np.arange(3, 800, 2)
    counts = np.column_stack([(copies[:, places] == call).sum(axis=1) for call in range(3)])
    matrix = centred_kinship(copies[:, places])[:30, :30]
    expected = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    found = GenotypedRelatives(bed_rows(copies), counts, places).correlations(np.arange(30))
    np.testing.assert_allclose(found, expected, atol=1e-9)
