"""The definitions of PS, CCC and DUO as plain loops, and the searches that are held to them."""

import itertools
from types import SimpleNamespace

import numpy as np

from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.metrics import Allelic, Proportional
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.resident import ResidentSearch
from hpcgen.methods.similarity.search import TupleSearch
from tests.methods.running import all_records
from tests.support import bed_rows


def proportional(*vectors):
    shared = sum(np.minimum(a, b).sum() for a, b in itertools.combinations(vectors, 2))
    whole = np.sum(vectors)
    if len(vectors) == 2:
        return 2 * shared / whole if whole else np.nan
    return 1.5 * (shared - np.min(vectors, axis=0).sum()) / whole if whole else np.nan


def coefficients(*vectors, most=2, multiplier=4.5, parameter=2 / 3):
    """Copies of allele 1, of which there are `most`, or -1 if missing."""
    called = np.array(vectors) >= 0
    shares = np.stack([most - np.array(vectors), vectors], axis=1) * called[:, None] / most
    weights = 1 - parameter * shares.sum(axis=2) / np.maximum(1, called.sum(axis=1))[:, None]
    n_called, places = max(1, called.all(axis=0).sum()), range(len(vectors))
    return [
        multiplier
        * shares[places, alleles].prod(axis=0).sum()
        / n_called
        * weights[places, alleles].prod()
        for alleles in itertools.product((0, 1), repeat=len(vectors))
    ]


def related_vectors(kind, n_vectors, n_fields, seed):
    """Families of noisy copies. kind is a type of float, or a share of missing calls."""
    random, shape = np.random.default_rng(seed), (n_vectors, n_fields)
    if isinstance(kind, str):
        values = random.lognormal(size=(5, n_fields))[random.integers(0, 5, n_vectors)]
        values *= random.lognormal(0, random.uniform(0, 0.4, (n_vectors, 1)), shape)
        values[random.random(n_vectors) < 0.15] = 0
        return values.astype(kind).astype(float)
    founders = random.binomial(2, random.uniform(0.05, 0.95, (5, 1)), (5, n_fields))
    copies = founders[random.integers(0, 5, n_vectors)]
    copies = np.where(random.random(shape) < random.random((n_vectors, 1)) ** 3, 1, copies)
    copies[(random.random(shape) < kind) & (np.arange(n_vectors) >= seed % 20)[:, None]] = -1
    return copies


def search(device, kind, way, vectors, n_blocks, thresholds=(), prunes=True, is_resident=False):
    """Records in order of their index, and the tally."""
    n_vectors, n_fields = vectors.shape
    if isinstance(kind, str):
        metric, rows = Proportional(way, n_fields, thresholds), vectors
        packing = Packing(np.dtype(kind), n_fields, sign=1 if way == 2 else -1)
    else:
        metric, rows = Allelic(way, n_fields, thresholds, 4.5, 2 / 3), bed_rows(vectors)
        packing = Packing(np.dtype(np.uint32), n_fields, 1 + bool(kind))
    plan = Plan(way, n_vectors, min(n_blocks, -(-n_vectors // 16)))
    source = SimpleNamespace(read=rows.__getitem__, row_bytes=8 * n_fields)
    job = TupleSearch(plan, source, packing, metric, multiplier_of(device), prunes=prunes)
    return all_records(ResidentSearch(job, device, 2) if is_resident else job)


def check_search(device, kind, way, n_vectors, n_fields, seed, **options):
    vectors, n_blocks = related_vectors(kind, n_vectors, n_fields, seed), 1 + seed % 4
    records, tally = search(device, kind, way, vectors, n_blocks, **options)
    tuples = np.array(list(itertools.combinations(range(n_vectors), way)))
    values = records["score"].reshape(len(tuples), -1)
    np.testing.assert_array_equal(records["index"][:: values.shape[1], :way], tuples)
    assert tally["tests"] == len(tuples)
    oracle = proportional if isinstance(kind, str) else coefficients
    for at in np.random.default_rng(seed).integers(0, len(tuples), 100):
        expected = np.nan_to_num(oracle(*vectors[tuples[at]]), nan=-1)
        np.testing.assert_allclose(values[at], expected, 0, 2e-6 if kind == "float32" else 1e-13)

    for share in (0.8, 0.995):
        threshold = max(0, float(np.quantile(values, share, method="lower")) - 1e-7)
        rounded = records["score"] if isinstance(kind, str) else np.float32(records["score"])
        screened, _ = search(device, kind, way, vectors, n_blocks, (threshold,), **options)
        assert screened.tobytes() == records[rounded.astype(float) > threshold].tobytes()
