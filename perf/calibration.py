"""How often P values are small where nothing interacts: python -m perf.calibration [NAME...]

Each line gives the rows that are expected at three levels, and those found with and without guards.
The cases on mice need Debian's gemma-doc.
"""

import argparse
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import hpcgen
from hpcgen.io import codes
from perf.harness import WORK, unpack_mouse

LEVELS = 1e-4, 1e-5, 1e-6
COMMON = 0.05, 0.5
RARE = 0.005, 0.05

Random = np.random.Generator


class Study(NamedTuple):
    copies: np.ndarray
    trait: np.ndarray
    options: dict[str, Any]
    analyse: Callable[..., hpcgen.Result] = hpcgen.epistasis


def unrelated(random: Random, n: int, m: int, limits: tuple[float, float]) -> np.ndarray:
    frequencies = random.uniform(*limits, (m, 1))
    return sum((random.random((m, n), np.float32) < frequencies).astype(np.int8) for _ in range(2))


def sibships(
    random: Random, n: int, m: int, limits: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the copies of families of eight siblings, their kinship, and a polygenic value."""
    frequencies = random.uniform(*limits, (m, 1))
    family = np.arange(n) // 8
    copies = np.zeros((m, n), np.int8)
    for _ in "mother", "father":
        parent = random.random((2, m, family[-1] + 1), np.float32) < frequencies
        copies += np.where(random.random((m, n), np.float32) < 0.5, *parent[:, :, family])
    kinship = ((family[:, None] == family) + np.eye(n)) / 2
    value = (random.normal(size=family[-1] + 1)[family] + random.normal(size=n)) / np.sqrt(2)
    return copies, kinship, value


def mice() -> np.ndarray:
    """Return the copies of every third variant of mouse_hs1940, which are strongly linked."""
    rows = np.fromfile(WORK / f"{unpack_mouse()}.bed", np.uint8, offset=3).reshape(-1, 485)
    copies = codes.decode(rows[::3], 1940)
    return np.where(copies == codes.MISSING, np.int8(-1), copies)


def top_share(values: np.ndarray, share: float) -> np.ndarray:
    return (values > np.quantile(values, 1 - share)).astype(float)


def cases(limits: tuple[float, float], share: float, m: int = 4500, **options: Any) -> Callable:
    def make(random: Random) -> Study:
        trait = top_share(random.random(4000), share)
        return Study(unrelated(random, 4000, m, limits), trait, options)

    return make


def measured(limits: tuple[float, float], noise: str, m: int = 4500, **options: Any) -> Callable:
    def make(random: Random) -> Study:
        trait = random.normal(size=2000) if noise == "normal" else random.lognormal(size=2000)
        if noise == "mostly zero":
            trait *= random.random(2000) < 0.1
        return Study(unrelated(random, 2000, m, limits), trait, options)

    return make


def with_variance_loci(random: Random) -> Study:
    """Each copy of five variants widens the trait by 30%, and only their pairs are tested."""
    copies = unrelated(random, 2000, 100_000, COMMON)
    trait = 1.3 ** copies[:5].sum(axis=0) * random.normal(size=2000)
    return Study(copies, trait, {"set1": list("01234")})


def with_age(is_binary: bool) -> Callable:
    def make(random: Random) -> Study:
        age = random.normal(size=2000)
        trait = 2 * age + random.lognormal(size=2000)
        if is_binary:
            trait = top_share(age + random.logistic(size=2000), 0.1)
        copies = unrelated(random, 2000, 1500 if is_binary else 3000, RARE)
        return Study(copies, trait, {"covar": age})

    return make


def related(
    limits: tuple[float, float],
    share: float | None,
    m: int = 2000,
    has_age: bool = False,
    **options: Any,
) -> Callable:
    """Over 10,000 variants are tested singly. A share of cases makes the trait binary."""

    def make(random: Random) -> Study:
        copies, kinship, value = sibships(random, 1200, m, limits)
        age = random.normal(size=1200)
        more = {"covar": age} if has_age else {}
        if has_age:
            value = value + age
        trait = value + random.lognormal(size=1200)
        if share:
            trait = top_share(value + random.normal(size=1200), share)
        analyse = hpcgen.lmm if m > 10_000 else hpcgen.epistasis
        return Study(copies, trait, {"kinship": kinship} | more | options, analyse)

    return make


STUDIES: dict[str, Callable[[Random], Study]] = {
    "logistic, half cases, common": cases(COMMON, 0.5),
    "logistic, 5% cases, rare": cases(RARE, 0.05),
    "logistic, 5% cases, mice": lambda r: Study(mice(), top_share(r.random(1940), 0.05), {}),
    "logistic, 10% cases, rare, covariate": with_age(is_binary=True),
    "triples, 5% cases, common": cases(COMMON, 0.05, 160, order=3, test="logistic"),
    "boost, half cases, common": cases(COMMON, 0.5, test="boost"),
    "boost, 5% cases, rare": cases(RARE, 0.05, 3000, test="boost"),
    "allelic, 5% cases, rare": cases(RARE, 0.05, 3000, test="allelic"),
    "case-only, half cases, rare": cases(RARE, 0.5, 3000, test="case-only"),
    "joint-effects, 5% cases, common": cases(COMMON, 0.05, 3000, test="joint-effects"),
    "linear, normal, common": measured(COMMON, "normal"),
    "linear, log-normal, rare": measured(RARE, "log-normal"),
    "linear, 90% zeros, rare": measured(RARE, "mostly zero"),
    "linear, log-normal, mice": lambda r: Study(mice(), r.lognormal(size=1940), {}),
    "linear, log-normal, rare, covariate": with_age(is_binary=False),
    "linear, pairs of variance loci, common": with_variance_loci,
    "--df 4, log-normal, common": measured(COMMON, "log-normal", 700, df=4),
    "kinship, log-normal, rare": related(RARE, None),
    "kinship, 5% cases, common": related(COMMON, 0.05),
    "kinship, 5% cases, rare, covariate": related(RARE, 0.05, 1200, has_age=True),
    "kinship, 1% cases, common": related(COMMON, 0.01),
    "lmm, log-normal, rare": related(RARE, None, 200_000),
    "lmm --df 2, log-normal, rare": related(RARE, None, 200_000, df=2),
    "lmm, 1% cases, rare": related(RARE, 0.01, 200_000),
    "lmm, 3% cases, rare": related(RARE, 0.03, 200_000),
    "lmm, 5% cases, rare, covariate": related(RARE, 0.05, 200_000, has_age=True),
}


def counts(name: str, seed: int, nominal: bool) -> tuple[int, list[int]]:
    """Return a study's number of tests, and of rows at each of LEVELS."""
    copies, trait, options, analyse = STUDIES[name](np.random.default_rng(seed))
    if analyse is hpcgen.epistasis:
        options = options | {"clump_top": 1}
    result = analyse(copies, trait, nominal=nominal, **options)
    return result.summary["n_tests"], [int((result.table["P"] < level).sum()) for level in LEVELS]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m perf.calibration", description=__doc__)
    parser.add_argument("names", nargs="*", help="the starts of the names of some studies")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in STUDIES:
        if name.startswith(tuple(given.names or [""])):
            n_tests, guarded = counts(name, given.seed, nominal=False)
            _, nominal = counts(name, given.seed, nominal=True)
            expected = ", ".join(f"{n_tests * level:.3g}" for level in LEVELS)
            print(f"{name:<40}expected {expected:<22}P {guarded}  nominal {nominal}", flush=True)
