"""KMC's definitions as plain loops, and the jobs that are held to them."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from hpcgen.analyses.kinship.markers import CalledMarkers, Inspection, RealMarkers, Runs
from hpcgen.data.options import KINDS
from hpcgen.io.values import open_in_place
from hpcgen.jobs import TaskContext
from hpcgen.kernels import packing
from hpcgen.methods.kinship import estimators
from hpcgen.methods.kinship.job import Assembly, kinship_job
from hpcgen.methods.kinship.plans import Plan
from tests.support import bed_rows, random_study


def by_loops(z, w):
    """Literally over pairs of markers, if they are few; otherwise marker by marker."""
    n_markers, n_samples = z.shape
    sums = {kind: np.zeros((n_samples, n_samples), z.dtype) for kind in KINDS}

    def term(letter, k):
        return np.outer(*[z[k] if letter == "a" else w[k]] * 2)

    for k in range(n_markers):
        marker_terms = {letter: term(letter, k) for letter in "ad"}
        for first, second in itertools.product("ad", repeat=2):
            earlier = (term(first, j) for j in range(k)) if n_markers < 20 else [sums[first]]
            for each in earlier:
                sums[first + second] += each * marker_terms[second]
        for letter in "ad":
            sums[letter] += marker_terms[letter]
    return sums


def matrices(device, markers, estimator, kinds, raw, n_ranges=None, **options):
    plan = Plan.for_shape(estimator.n_samples, int(estimator.totals.n_markers))
    plan = replace(plan, n_ranges=min(n_ranges or plan.n_ranges, plan.n_markers))
    job = replace(kinship_job(plan, markers, estimator.recipe(kinds), device), **options)
    done = [TaskContext() for _ in range(plan.n_tasks)]
    for task, context in enumerate(done):
        job.run(task, context)

    def read_each(tasks, wanted):
        for task in tasks:
            yield {name: array.copy() for name, array in done[task].arrays.items() if wanted(name)}

    assembly, found = Assembly(plan, estimator, SimpleNamespace(read_each=read_each)), {}
    for (rows, columns, sums), kind in itertools.product(assembly.tiles(), kinds):
        values = assembly.values(kind, rows, columns, sums, None if raw else assembly.scale(kind))
        whole = found.setdefault(kind, np.zeros((plan.n_samples,) * 2, values.dtype))
        whole[np.ix_(columns, rows)], whole[np.ix_(rows, columns)] = values.T, values
    return found


def from_calls(device, copies, name, kinds, raw=False, **options):
    (n_markers, n_samples), bed = copies.shape, bed_rows(copies)
    source = SimpleNamespace(read=bed.__getitem__, row_bytes=bed.shape[1])
    classes = packing.Classes.from_labels(np.zeros(n_samples))
    markers = CalledMarkers(
        source, Runs.of_numbers(np.arange(n_markers)), np.arange(n_samples), classes
    )
    estimator = estimators.BY_NAME[name](n_samples, Inspection(markers).look(bed, None))
    return matrices(device, markers, estimator, kinds, raw, **options)


def check_calls(device, n_samples, n_markers, seed, missing, kinds):
    copies = random_study(n_markers, n_samples, seed, missing)[0].astype(np.int64)
    expected = by_loops((copies - 1) * (copies >= 0), 1 * (copies == 1))
    options = {"n_ranges": 1 + seed % 3, "at_once": 1024 << seed % 2}
    found = from_calls(device, copies, "kmc", kinds, raw=True, **options)
    for kind in kinds:
        np.testing.assert_array_equal(found[kind], expected[kind], kind, strict=True)


def check_reals(device, folder, n_samples, n_markers, seed):
    z, w = np.random.default_rng(seed).normal(0.3, 1, (2, n_markers, n_samples))
    expected, z[0, 0] = by_loops(np.where(z == z[0, 0], 0, z), w), np.nan
    for name, values in ("z", z), ("w", w):
        np.save(folder / f"{name}.npy", values)
    markers = RealMarkers({name: open_in_place(folder / f"{name}.npy").rows for name in "zw"})
    estimator = estimators.RealKmc(n_samples, estimators.Totals(n_markers))
    found = matrices(device, markers, estimator, KINDS, raw=True, n_ranges=1 + seed % 3)
    for kind in KINDS:
        np.testing.assert_allclose(
            found[kind], expected[kind], 1e-12, 1e-13 * n_markers**2, err_msg=kind
        )
