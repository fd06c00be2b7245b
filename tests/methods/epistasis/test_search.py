"""The epistasis search agrees with a brute force at every order."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cpu.term_device import TermDevice
from hpcgen.methods.epistasis import scores
from tests.methods.brute_force import ORACLES, check_linear_screen, check_search, search
from tests.support import linked_variants, random_study, slow

CPU = CpuDevice()
CASES = [(name, order) for name in ORACLES for order in scores.find(name).orders]


@pytest.mark.parametrize(
    ("name", "order"),
    [case if case[1] == 2 or case == ("k2", 3) else slow(*case) for case in CASES],
)
@settings(max_examples=8)
@given(
    st.integers(5, 19),
    st.sampled_from([3, 63, 130, 4500]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 999),
)
def test_every_order_matches_a_brute_force(name, order, n_variants, n_samples, missing, seed):
    check_search(CPU, name, order, n_variants, n_samples, missing, seed)
    if order > 2:
        check_search(TermDevice(), name, order, n_variants, n_samples, missing, seed)


@pytest.mark.parametrize("order", [3, slow(4)])
@pytest.mark.parametrize(("n_samples", "missing"), [(3000, 0), (9000, 0.01)])
def test_both_products_agree_on_linked_variants(order, n_samples, missing):
    copies = linked_variants(40 if order == 3 else 16, n_samples, seed=5, missing=missing)
    y = np.arange(n_samples) % 2
    sparse, dense = (
        search(device, "k2", order, copies, y, block=12)[0] for device in (CPU, TermDevice())
    )
    assert dense.tobytes() == sparse.tobytes()


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(3, 4), st.integers(2, 9), st.integers(2, 1200), st.integers(0, 999))
def test_both_products_agree_when_some_variants_lack_calls(order, block, n_samples, seed):
    copies, status = random_study(50 if order == 3 else 21, n_samples, seed)
    random, status[:2] = np.random.default_rng(seed), (1, 2)
    copies[random.integers(0, len(copies), 4), random.integers(0, n_samples, 4)] = -1
    sparse, dense = (
        search(device, "k2", order, copies, status - 1, block=block)[0]
        for device in (CPU, TermDevice())
    )
    assert dense.tobytes() == sparse.tobytes()


@pytest.mark.slow
def test_triples_across_panels():
    copies, status = random_study(530, 70, seed=0)
    copies[525, 3] = -1
    found, tally = search(CPU, "mi", 3, copies, status - 1, cutoff=0.3, block=16, slab=4096)
    assert tally["tests"] == 530 * 529 * 528 // 6
    assert len(found) > 20
    for record in found[:: 1 + len(found) // 50]:
        used = (copies[record["index"]] >= 0).all(axis=0)
        expected = ORACLES["mi"](copies[record["index"]][:, used], status[used] - 1)
        assert record["score"] == pytest.approx(expected)
    backwards, _ = search(TermDevice(), "mi", 3, copies[::-1], status - 1, cutoff=0.3, block=16)
    assert sorted(backwards["score"]) == sorted(found["score"])


@settings(max_examples=25)
@given(st.sampled_from([30, 500, 9000]), st.sampled_from([0, 0.02, 0.3]), st.integers(0, 999))
def test_the_linear_screen_loses_nothing(n_samples, missing, seed):
    check_linear_screen(CPU, n_samples, missing, seed)


def test_the_three_way_term_matches_statsmodels():
    copies, status = random_study(7, 900, seed=1, missing=0.02, maf=(0.25, 0.4))
    copies[::3] = np.where(copies[::3] < 0, -1, 2 - copies[::3])  # so that A1 is minor
    copies[6] = copies[5]
    records, tally = search(CPU, "logistic", 3, copies, status - 1)
    assert (tally["rank_deficient"], len(records)) == (5, 30)
    for record in records:
        used = (copies[record["index"]] >= 0).all(axis=0)
        a, b, c = copies[record["index"]][:, used]
        design = np.column_stack([a * 0 + 1, a, b, c, a * b, a * c, b * c, a * b * c])
        fit = sm.Logit(status[used] - 1, design).fit(disp=False, tol=1e-12)
        assert (record["beta"], record["se"]) == pytest.approx(
            (fit.params[7], fit.bse[7]), rel=1e-7
        )
