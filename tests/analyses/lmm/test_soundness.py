"""The fit's highest maximum, the error of a share, exact fits and inflation."""

import numpy as np
import pytest
from scipy import optimize

import hpcgen
from tests import relatives
from tests.support import random_study, run, summary


def inbred_panel(seed):
    """Return 100 lines, of which two pairs are near duplicates with almost the same trait."""
    random = np.random.default_rng(seed)
    copies = 2 * (random.random((1000, 100)) < random.uniform(0.1, 0.5, (1000, 1)))
    genes = random.normal(size=1000) @ copies
    y = random.uniform(0, 1) * genes / genes.std() + random.normal(size=100)
    for line in 0, 2:
        copies[:, line + 1] = np.where(random.random(1000) < 0.002, 2, copies[:, line])
        y[line + 1] = y[line] + random.normal() * 10 ** random.uniform(-2, -0.3)
    return copies.astype(np.int8), y


def profile(kinship, y):
    """Return the restricted likelihood at its best scale, on a grid of the kinship's share."""
    ones = np.ones((len(y), 1))
    heights = []
    for ratio in np.geomspace(1e-4, 1e5, 60):
        inverse = np.linalg.inv(ratio * kinship + np.eye(len(y)))
        residual = y - (inverse @ y).sum() / inverse.sum()
        scale = residual @ inverse @ residual / (len(y) - 1)
        heights.append(relatives.likelihood([ratio * scale, scale], [kinship], ones, y))
    return np.array(heights)


@pytest.mark.parametrize("seed", [31, 35, 47, 49])
def test_the_fit_is_on_the_higher_of_two_maxima(seed):
    copies, y = inbred_panel(seed)
    kinship = relatives.centred_kinship(copies)
    heights = profile(kinship, y)
    padded = np.pad(heights, 1, constant_values=-np.inf)
    assert ((heights > padded[:-2]) & (heights > padded[2:])).sum() == 2

    for matrices in {"a": kinship}, {"a": kinship, "aa": kinship**2}:
        facts = hpcgen.lmm(copies, y, kinship=matrices, no_scan=True).summary
        assert facts["reml_loglik"] >= heights.max() - 1e-6


def test_the_error_of_the_share_matches_the_likelihoods_curvature():
    copies, y, _ = relatives.families(800, 60, 8, seed=1)
    kinship = relatives.centred_kinship(copies)
    kinship /= kinship.diagonal().mean()
    found = hpcgen.lmm(copies, y, kinship=kinship, no_scan=True)

    def height(share):
        def cost(total):
            theta = total * np.array([share, 1 - share])
            return -relatives.likelihood(theta, [kinship], np.ones((len(y), 1)), y)

        return -optimize.minimize_scalar(cost, (0.8, 1.2), tol=1e-4).fun

    share = found.summary["pve"]
    curvature = (height(share - 0.01) - 2 * height(share) + height(share + 0.01)) / 0.01**2
    assert found.variance["SHARE_SE"].tolist() == pytest.approx([(-curvature) ** -0.5] * 2, rel=0.1)
    assert found.summary["pve_se"] == found.variance["SHARE_SE"][1]


@pytest.mark.parametrize("options", [{}, {"test": "lrt"}, {"test": "score"}, {"df": 2}])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_mendelian_variant_comes_first(options, is_binary):
    copies = random_study(300, 150, seed=2, maf=(0.3, 0.5))[0]
    if is_binary:
        copies[7] = 2 * (copies[7] == 1)
    copies[8] = np.where(np.arange(150) < 1, 2 - copies[7], copies[7])
    copies[7, 0] = 2 if copies[8, 0] < 2 else 0
    found = hpcgen.lmm(copies, 2.5 * copies[7] + 10, **options)
    assert found.table["ID"][:2].tolist() == ["7", "8"]
    assert (found.table["SE"][0], found.table["P"][0] < 1e-30) == (0, True)


def test_several_kinds_are_centred_by_default():
    copies, y, _ = relatives.families(300, 20, 5, seed=3)
    found = hpcgen.kinship(copies, kinds="a,aa")
    assert found.summary["estimator"] == "vanraden"
    assert abs(found.matrices["a"].mean()) < 1e-9
    computed = hpcgen.lmm(copies, y, kinds="a,aa", no_scan=True).summary
    given = hpcgen.lmm(copies, y, kinship=found, no_scan=True).summary
    assert computed["variance_components"] == pytest.approx(given["variance_components"])


def test_a_kinship_of_strangers_gets_a_warning_of_inflation(tmp_path):
    copies, y, _ = relatives.families(3000, 10, 20, seed=4)
    relatives.write_study(tmp_path, copies, y)
    np.savetxt(tmp_path / "k.txt", relatives.centred_kinship(random_study(500, 200, seed=1)[0]))
    (tmp_path / "k.id").write_text("".join(f"s{i}\n" for i in range(200)))
    command = "lmm", "--bfile", "study", "--out", "x"
    assert "P values are too small" in run(*command, "--kinship", "k.txt", cwd=tmp_path).stderr
    assert summary(tmp_path / "x")["inflated"]
    assert not run(*command, cwd=tmp_path).stderr
