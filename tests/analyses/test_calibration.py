"""P values are no smaller than chance makes them, and a model's screen loses nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hpcgen
from hpcgen.analyses.epistasis import widening
from hpcgen.analyses.epistasis.jobs import Searches
from hpcgen.methods.epistasis import screening
from hpcgen.methods.epistasis.explained import ExplainedVariants
from perf import calibration
from tests.support import BIN, ROOT, SHARED, exhaustive, needs_shared, slow


@pytest.mark.parametrize(
    "name",
    [
        "linear, 90% zeros, rare",
        "logistic, 5% cases, rare",
        slow("triples, 5% cases, common"),
        slow("boost, half cases, common"),
        slow("--df 4, log-normal, common"),
        slow("kinship, 5% cases, rare, covariate"),
        exhaustive("lmm, 1% cases, rare"),
    ],
)
def test_the_tail_holds(name):
    n_tests, counts = calibration.counts(name, seed=2, nominal=False)
    for level, count in zip(calibration.LEVELS, counts, strict=True):
        assert count <= 1.5 * level * n_tests + 4


@needs_shared
@pytest.mark.slow
def test_the_shared_scenarios_hold():
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    checker = SHARED / "soundness" / "check_soundness.py"
    done = subprocess.run([sys.executable, "-B", checker], env=env, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


def inbred_groups(seed, n_variants):
    """Return inbred lines of four distant groups, a trait with interactions, and ten components."""
    random = np.random.default_rng(seed)
    group = np.arange(400) % 4
    frequencies = random.beta(0.13, 0.3, (6 * n_variants, 4))[:, group]
    copies = 2 * (random.random(frequencies.shape) < frequencies).astype(np.int8)
    copies = copies[abs(copies.mean(axis=1) - 1) < 0.9]
    centred = copies - copies.mean(axis=1, keepdims=True)
    products = centred[:40:2] * centred[1:40:2]
    trait = random.normal(size=4)[group] + random.normal(size=400)
    trait += 0.25 * (products / products.std(axis=1, keepdims=True)).sum(axis=0)
    return copies[:n_variants], trait, np.linalg.eigh(centred.T @ centred)[1][:, -10:]


@pytest.mark.parametrize(
    ("seed", "n_variants", "options"),
    [
        (5, 400, {"p_max": 1e-4}),
        slow(2, 300, {"top": 30}),
        exhaustive(3, 1200, {"p_max": 1e-4}),
    ],
)
def test_the_default_screen_widens_until_it_loses_nothing(seed, n_variants, options):
    """A nominal search begins with a tight screen however small the study is."""
    copies, trait, components = inbred_groups(seed, n_variants)

    def pairs(**more):
        found = hpcgen.epistasis(copies, trait, covar=components, nominal=True, **options, **more)
        return found.table[["ID1", "ID2"]].to_numpy().tolist()

    exact = pairs(screen_p=1)
    tight = screening.default_screen(options.get("p_max", 1e-3), level=0)
    assert sorted(pairs(screen_p=tight)) != sorted(exact)
    assert sorted(pairs()) == sorted(exact)


@pytest.mark.parametrize("is_common", [False, True])
@pytest.mark.slow
def test_a_large_study_widens_its_screen_where_it_must(monkeypatch, is_common):
    """Its fits are made to look slow, so that fitting every pair is no way out."""
    monkeypatch.setattr(widening, "_SHORT_SECONDS", 0)
    monkeypatch.setattr(screening, "_COMMON", 0.01 if is_common else 1)
    monkeypatch.setattr(screening, "_GROSS_RATIO", np.inf)
    copies, trait, components = inbred_groups(2, 300)
    options = {"covar": components, "nominal": True, "p_max": 1e-3, "clump_top": 1}
    first_p = screening.default_screen(1e-3, level=0)

    found, tight, exact = (
        hpcgen.epistasis(copies, trait, screen_p=screen_p, **options)
        for screen_p in (None, first_p, 1)
    )

    assert (found.summary["screen_p"] > first_p) == is_common
    assert not found.table.duplicated(["ID1", "ID2"]).any()
    assert len(tight.table) < len(found.table) >= 0.99 * len(exact.table)


@pytest.mark.parametrize("is_small", [False, exhaustive(True)])
@pytest.mark.slow
def test_random_pairs_show_what_even_a_wide_screen_is_blind_to(monkeypatch, is_small):
    """The components explain nearly all of some products, whose screen statistics are then tiny."""
    random = np.random.default_rng(6)
    group, drift = np.arange(600) % 4, (1 - 0.7) / 0.7
    ancestral = random.uniform(0.1, 0.5, (3000, 1))
    frequencies = random.beta(ancestral * drift, (1 - ancestral) * drift, (3000, 4))[:, group]
    copies = 2 * (random.random(frequencies.shape, np.float32) < frequencies).astype(np.int8)
    copies = copies[abs(copies.mean(axis=1) / 2 - 0.5) <= 0.45]
    centred = copies - copies.mean(axis=1, keepdims=True)
    trait = random.normal(size=4)[group]
    for product in centred[:40:2] * centred[1:40:2]:
        trait += 0.25 * random.choice([-1, 1]) * product / product.std()
    trait += random.normal(size=600)
    components = np.linalg.eigh(centred.T @ centred)[1][:, -10:]
    if not is_small:
        monkeypatch.setattr(widening, "_SHORT_SECONDS", 0)

    found, wide, exact = (
        hpcgen.epistasis(copies[:500], trait, covar=components, screen_p=screen_p).table
        for screen_p in (None, 0.25, 1)
    )

    assert len(wide) < len(exact)
    assert found.equals(exact)


@pytest.mark.parametrize("model", ["covariates", slow("kinship")])
def test_a_lone_pair_of_markers_of_ancestry_is_not_lost(monkeypatch, model):
    """The populations explain nearly all of the pair's product, and no other pair is like it."""
    monkeypatch.setattr(widening, "_SHORT_SECONDS", 0)
    random = np.random.default_rng(1)
    n_samples = 1200 if model == "kinship" else 3000
    populations = np.eye(4)[np.arange(n_samples) % 4]
    frequencies = np.tile(random.uniform(0.1, 0.5, 600), (4, 1))
    frequencies[:, 5], frequencies[:, 590] = [0.98, 0.98, 0.02, 0.02], [0.98, 0.02, 0.98, 0.02]
    copies = random.binomial(2, populations @ frequencies).T.astype(np.int8)
    product = copies[5] * copies[590]
    others = np.column_stack([populations, copies[5], copies[590]])
    telling = product - others @ np.linalg.lstsq(others, product)[0]
    trait = populations @ [0, 0.5, 1, 0.3] + random.normal(size=n_samples)
    trait += 7 * telling / np.linalg.norm(telling)
    options = {"covar": populations[:, 1:], "p_max": 1e-6, "nominal": True}
    if model == "kinship":
        options = options | {"covar": None, "kinship": populations @ populations.T}

    def finds_it(**more):
        table = hpcgen.epistasis(copies, trait, **options, **more).table
        return ["5", "590"] in table[["ID1", "ID2"]].astype(str).to_numpy().tolist()

    assert finds_it()
    monkeypatch.setattr(ExplainedVariants, "among", lambda self, block: np.empty(0, int))
    assert not finds_it()


@pytest.mark.slow
def test_the_seed_has_no_say_in_the_screen(monkeypatch):
    monkeypatch.setattr(widening, "_SHORT_SECONDS", 0)
    seen = []
    ratios_of = Searches.screen_ratios
    monkeypatch.setattr(
        Searches, "screen_ratios", lambda *given: seen.append(ratios_of(*given)) or np.empty(0)
    )
    copies, trait, components = inbred_groups(2, 300)
    for seed in None, 3:
        hpcgen.epistasis(copies, trait, covar=components, nominal=True, seed=seed)
    assert len(seen[0]) > 20
    np.testing.assert_array_equal(*seen)
