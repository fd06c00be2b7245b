"""A simulated study is as it was asked for, and depends on the seed alone."""

import numpy as np
import pytest

from tests.support import ending, read_copies, run, summary


def test_the_study_is_as_asked_and_depends_on_the_seed_alone(tmp_path):
    def simulate(name, seed, ranks=1):
        sizes = "--samples", 20_001, "--variants", 300, "--maf-range", 0.2, 0.3, "--missing", 0.05
        options = "--prevalence", 0.1, "--effect", 0, "--seed", seed, "--out", tmp_path / name
        run("simulate", "genotypes", *sizes, *options, ranks=ranks)
        return ending(tmp_path / name, ".bed").read_bytes()

    assert simulate("a", 2) != simulate("a", 1) == simulate("b", 1, ranks=2)
    copies = np.ma.masked_less(read_copies(tmp_path / "a"), 0)
    assert copies.shape == (300, 20_001)
    assert copies.mask.mean() == pytest.approx(0.05, abs=0.001)
    p = copies.mean(axis=1) / 2
    assert (p.min(), p.max()) == pytest.approx((0.2, 0.3), abs=0.01)
    np.testing.assert_allclose((copies == 1).mean(axis=1), 2 * p * (1 - p), atol=0.015)
    assert abs(np.corrcoef(copies.filled(0)) - np.eye(300)).max() < 0.04
    assert summary(tmp_path / "a")["n_cases"] == pytest.approx(2000, abs=150)
