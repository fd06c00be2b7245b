"""Scores of every combination, from the samples, by scipy and the definitions."""

import itertools

import numpy as np
from scipy import special, stats

from hpcgen.kernels import packing
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import Setup
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import search_for
from tests.methods.running import all_records
from tests.support import bed_rows, linked_variants, random_study


def table(copies, y):
    cells = np.ravel_multi_index(copies, [3] * len(copies))
    return stats.contingency.crosstab(cells, y, levels=[None, [0, 1]]).count


def information(copies, y):
    n = table(copies, y)
    return stats.entropy(n.sum(0)) + stats.entropy(n.sum(1)) - stats.entropy(n.ravel())


def gain(copies, y):
    k = len(copies)
    subsets = (list(s) for size in range(1, k + 1) for s in itertools.combinations(range(k), size))
    return sum((-1) ** (k - len(s)) * information(copies[s], y) for s in subsets)


def log_bayes_factor(copies, y):
    n = table(copies, y)
    return special.betaln(*(n + 1).T).sum() - special.betaln(*n.sum(0) + 1)


def purity(copies, y):
    n = table(copies, y)
    return ((n**2).sum(1) / n.sum(1)).sum() / n.sum()


def alpha(copies, y):
    return purity(copies, y) - max(purity(np.delete(copies, i, 0), y) for i in range(len(copies)))


ORACLES = {
    "k2": log_bayes_factor,
    "mi": information,
    "ig": gain,
    "bitepi-beta": purity,
    "bitepi-alpha": alpha,
}


def search(device, name, order, copies, y, cutoff=-np.inf, block=32, slab=512, cache_bytes=10**7):
    """Records in file order, and the tally."""
    test, rows = scores.find(name)(Setup(order, len(y), y)), bed_rows(copies)
    classes = packing.Classes.from_labels(y * test.needs_classes)
    plan = Scope.whole(order, len(copies)).plan(block)
    load, places = (lambda v: packing.pack(rows[v], classes)), np.arange(len(copies))
    scorer = Scorer(test, device)
    job = search_for(scorer)(plan, load, places, scorer, slab, cache_bytes)
    return all_records(job, cutoff)


def check_search(device, name, order, n_variants, n_samples, missing, seed):
    copies, status = random_study(n_variants, n_samples, seed, missing, maf=(0.02, 0.5))
    copies[-1], status[:2] = copies[0], (1, 2)  # a duplicate makes ties
    copies[:, 0] = 1
    y = status - 1
    records, tally = search(
        device, name, order, copies, y, block=2 + seed % (60 if order == 2 else 9)
    )
    everything = list(itertools.combinations(range(n_variants), order))
    assert list(map(tuple, records["index"].tolist())) == everything
    assert tally == {"tests": len(everything)}
    for record in records[:: 1 + len(records) // 25]:
        used = (copies[record["index"]] >= 0).all(axis=0)
        called_copies = copies[record["index"]][:, used]
        assert (record["n"], record["min_cell"]) == (
            used.sum(),
            table(called_copies, y[used]).sum(1).min(),
        )
        np.testing.assert_allclose(
            record["score"], ORACLES[name](called_copies, y[used]), 1e-9, 1e-10
        )

    by_index = dict(zip(everything, records["score"], strict=True))
    assert by_index[tuple(range(order))] == by_index[(*range(1, order), n_variants - 1)]
    cutoff = np.sort(records["score"])[len(records) * 9 // 10]
    screened, _ = search(device, name, order, copies, y, cutoff, slab=32, cache_bytes=0)
    assert screened.tobytes() == records[records["score"] >= cutoff].tobytes()


def check_linear_screen(device, n_samples, missing, seed):
    """Half of the variants are linked, and a third of the studies have them in shuffled order."""
    copies, _ = random_study(45, n_samples, seed, missing, maf=(0.01, 0.5))
    copies[20:] = linked_variants(25, n_samples, seed, missing)
    random = np.random.default_rng(seed)
    if seed // 3 % 3 == 0:
        copies = random.permutation(copies)
    y = [random.normal, random.lognormal, random.standard_cauchy][seed % 3](size=n_samples)
    y += seed % 4 * copies[0] + 0.3 * copies[1] * copies[2]
    records, tally = search(device, "linear", 2, copies, y)
    for cutoff in np.sort(records["score"])[[-1, -len(records) // 20, -len(records) // 2]]:
        screened, failures = search(device, "linear", 2, copies, y, cutoff)
        assert screened.tobytes() == records[records["score"] >= cutoff].tobytes()
        assert failures == tally
