"""Each CUDA kernel beside its plain twin, and its speed. This needs only numpy and CuPy."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hpcgen.kernels import packed
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cuda.device import CudaDevice
from hpcgen.kernels.cuda.packed import CudaPacked
from hpcgen.kernels.cuda.resident import CudaResident
from hpcgen.kernels.cuda.samples import HeldCalls, StripProducts
from hpcgen.kernels.device import Box, Span
from hpcgen.kernels.layers import Layers
from hpcgen.kernels.packing import MISSING, N_STATES, Block
from hpcgen.kernels.panes import Panes
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import Context, Step
from perf.gpu_check.studies import BED_CODES

_N_SAMPLES = 16_384  # of a timed product
_N_DISTINCT = 256  # random variants, whose words are shifted to make a timed product's others


@dataclass(frozen=True)
class Bench:
    device: CudaDevice
    is_tiny: bool

    def size(self, timed: int, tiny: int) -> int:
        return tiny if self.is_tiny else timed

    def speed(self, run: Callable[[], object], n_terms: int, unit: str) -> str:
        """Return the report of a kernel that has matched its twin, with its best time of a few."""
        seconds = []
        for _ in range(self.size(4, 1)):
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
        return f"matches; {n_terms / min(seconds):.2e} {unit}/s"


def checks(uses_tensor_cores: bool) -> dict[str, Callable[[Bench], str]]:
    """Return the checks by name. Those that count no bits come only with the plain tile."""
    found: dict[str, Callable[[Bench], str]] = {
        "pairs": partial(_tables, order=2, screen=Screen.FIRTH),
        "pairs with missing calls": partial(_tables, order=2, screen=Screen.FIRTH, missing=0.01),
        "pairs with weights": partial(_tables, order=2, screen=Screen.LINEAR),
        "triples": partial(_tables, order=3, screen=Screen.K2),
        "quadruples": partial(_tables, order=4, screen=Screen.K2),
        "CCC pairs": partial(_tuples, step=Step.SIGNS, way=2),
        "CCC triples": partial(_tuples, step=Step.SIGNS, way=3),
        "kinship A": partial(_kinship, name="A"),
        "kinship H": partial(_kinship, name="H"),
        "kinship T": partial(_kinship, name="T"),
    }
    if not uses_tensor_cores:
        found |= {
            "PS pairs": partial(_tuples, step=Step.MINIMA, way=2),
            "PS pairs in float64": partial(_tuples, step=Step.DOUBLE_MINIMA, way=2),
            "weighted kinship A": partial(_kinship, name="real A"),
            "weighted kinship T": partial(_kinship, name="real T"),
            "kinship times vectors": _packed_products,
        }
    return found


def _random_copies(n_variants: int, n_samples: int, missing: float) -> np.ndarray:
    random = np.random.default_rng(n_variants)
    draws = random.random((3, n_variants, n_samples), np.float32)
    copies = (draws[:2] < random.uniform(0.1, 0.5, (n_variants, 1))).sum(axis=0)
    return np.where(draws[2] < missing, MISSING, copies)


def _bed(copies: np.ndarray) -> np.ndarray:
    codes = BED_CODES[copies].reshape(len(copies), -1, 4)
    return (codes << np.uint8([0, 2, 4, 6])).sum(axis=2, dtype=np.uint8)


def _class_weights(n_samples: int, is_weighted: bool) -> np.ndarray:
    """Return what each sample adds to each class: its half of the samples, or 1 and its weight."""
    if is_weighted:
        return np.stack([np.ones(n_samples, int), np.arange(n_samples) * 9 // n_samples - 4])
    return np.repeat(np.eye(2, dtype=int), n_samples // 2, axis=1)


def _block(copies: np.ndarray, is_weighted: bool, n_repeats: int = 1) -> Block:
    """Return the Block of some variants, and of further ones with their words in other orders."""
    marks = copies[:, None] == np.arange(N_STATES)[:, None]
    planes = np.packbits(marks[:, 1:], axis=2, bitorder="little").view(np.uint64)
    n_words = planes.shape[2]
    weights = _class_weights(copies.shape[1], is_weighted)
    totals = np.float32(marks) @ np.float32(weights.T)
    totals = np.tile(totals.transpose(0, 2, 1).astype(np.int32), (n_repeats, 1, 1))

    # A word stays among those whose samples have the same class or weight, so the totals hold.
    runs = np.cumsum(np.diff(weights[1], prepend=0) != 0).reshape(-1, 64).sum(axis=1)
    random = np.random.default_rng(0)
    orders = [np.lexsort((random.random(n_words), runs)) for _ in range(n_repeats - 1)]
    planes = np.concatenate([planes, *(planes[:, :, order] for order in orders)])
    if not is_weighted:
        return Block(planes, totals, np.array([0, n_words // 2, n_words]))
    extra = np.full(len(planes), (weights[1] ** 2).sum() / 2, np.float32)
    layers = Layers.by_levels(weights[1])
    return Block(planes, totals, np.array([0, n_words, n_words]), layers, extra)


def _tables(bench: Bench, order: int, screen: Screen, missing: float = 0.0) -> str:
    device = bench.device
    is_weighted = screen is Screen.LINEAR
    copies = _random_copies({2: 70, 3: 12, 4: 6}[order], 1152, missing)
    span = Span(device.columns(_block(copies, is_weighted)), 0, range(len(copies)))
    batches = list(device.screen_box(Box((span,) * order), screen, lambda: -math.inf))
    places, tables = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(map(tuple, places)) == list(itertools.combinations(range(len(copies)), order))
    for variants, table in zip(places, tables, strict=True):
        is_called = (copies[variants] != MISSING).all(axis=0)
        cells = np.ravel_multi_index(copies[variants][:, is_called], [3] * order)
        for weights, counts in zip(_class_weights(1152, is_weighted), table, strict=True):
            assert (np.bincount(cells, weights[is_called], 3**order) == counts).all(), (
                "wrong tables"
            )

    n_samples = bench.size(_N_SAMPLES, 128)
    copies = _random_copies(bench.size(_N_DISTINCT, 16), n_samples, missing)
    block = _block(copies, is_weighted, bench.size(64, 2))
    slab = device.columns(block)
    lengths = {2: [8192], 3: [256, 32], 4: [20, 10, 10]}[order]
    lengths = [*(bench.size(length, 2) for length in lengths), len(block) // 2]
    starts = np.cumsum([0, *lengths]).tolist()
    box = Box(tuple(Span(slab, a, range(a, b)) for a, b in itertools.pairwise(starts)))

    def run() -> None:
        list(device.screen_box(box, screen, lambda: 40))

    return bench.speed(run, box.size * n_samples, "tests x samples")


def _resident(bench: Bench, step: Step, values: np.ndarray, n_repeats: int) -> CudaResident:
    """Return copies or real values on the card, with a context in which all scales are 1."""
    n_vectors, n_fields = n_repeats * len(values), values.shape[1]
    line_bytes = n_fields // 4 if step is Step.SIGNS else values[0].nbytes
    vectors = CudaResident(bench.device, step, 1, n_vectors, line_bytes)
    rows = _bed(values) if step is Step.SIGNS else values
    for start in range(0, n_vectors, len(values)):
        if step is Step.SIGNS:
            vectors.put_calls(range(start, start + len(values)), rows, n_fields)
        else:
            vectors.put_values(range(start, start + len(values)), rows)
    scales = np.ones((3, 2, n_vectors), "f8" if step is Step.DOUBLE_MINIMA else "f4")
    vectors.set_context(Context(scales, np.int32([n_fields]), np.zeros((8, 4), np.int32)))
    return vectors


def _tuples(bench: Bench, step: Step, way: int) -> str:
    real = np.float64 if step is Step.DOUBLE_MINIMA else np.float32

    def random_values(n_vectors: int, n_fields: int) -> np.ndarray:
        copies = _random_copies(n_vectors, n_fields, 0)
        return copies if step is Step.SIGNS else copies.astype(real)

    values = random_values(150, 1280)
    pivot = 70 if way == 3 else 0
    panes = Panes.of(0, pivot or 150, 1, pivot, pivot + 1, 149 - pivot)
    found = _resident(bench, step, values, 1).screen(panes, way, lambda: np.full(9, -1e9, real))
    places, sums = map(np.concatenate, zip(*(hits for _, hits in found), strict=True))
    assert len(set(map(tuple, places))) == (70 * 79 if way == 3 else math.comb(150, 2))
    rows, columns = values[places.T]
    if step is Step.SIGNS:
        terms = (rows - 1) * (columns - 1) * (values[pivot] - 1 if way == 3 else 1)
    else:
        terms = np.minimum(rows, columns)
    assert (terms.sum(axis=1) == sums[:, 0]).all(), "wrong sums"

    n_fields = bench.size(_N_SAMPLES if step is Step.SIGNS else 2048, 256)
    values = random_values(bench.size(_N_DISTINCT, 16), n_fields)
    n_repeats = bench.size(128, 2)
    vectors = _resident(bench, step, values, n_repeats)
    half = n_repeats * len(values) // 2
    panes = Panes.of(0, half - 1, 1, half - 1, half, half)

    def run() -> None:
        list(vectors.screen(panes, way, lambda: np.full(9, 1e9, real)))

    return bench.speed(run, panes.size * n_fields, "tests x fields")


def _kinship_sum(bench: Bench, name: str, strips: list[HeldCalls], codes: list) -> object:
    """Queue one sum of two strips, and return its totals on the card."""
    with bench.device.stream() as stream:
        products = StripProducts(bench.device, stream, *strips, min(3072, strips[0].n_markers))
        is_real = name.startswith("real")
        totals = products.new_totals(np.float64 if is_real else np.int64)
        if name == "A":
            parts = [products.signs()]
        elif name == "H":
            parts = [products.common_bits(HETEROZYGOUS, CALLED)]
        elif name == "real A":
            parts = [products.real(codes[0])]
        else:
            if is_real:
                parts = [products.real_ordered(*codes[1:])]
                a, d = (products.real(values) for values in codes[1:])
            else:
                parts = products.ordered()
                a, d = products.signs(), products.common_bits(HETEROZYGOUS, HETEROZYGOUS)
            products.add_across_slices(products.new_totals(a.dtype), a, d, totals)
        for part in parts:
            products.add(part, totals)
        stream.wait()
        return totals


def _kinship(bench: Bench, name: str) -> str:
    def hold(bed: np.ndarray) -> tuple[list[HeldCalls], list]:
        with bench.device.stream() as stream:
            codes = np.float32([-1, 0, 1]), np.float64([-1, 0, 1]), np.float64([0, 1, 0])
            tables = [stream.upload(np.tile(code, len(bed))) for code in codes]
            side = 2 * bed.shape[1]
            calls = HeldCalls.empty(stream, 2 * side, len(bed))
            calls.put(stream, 0, bed)
            return [calls.part(range(start, start + side)) for start in (0, side)], tables

    copies = _random_copies(bench.size(6144, 1024), 32, 0.05)
    z, w = np.array([-1, 0, 1, 0])[copies], np.array([0, 1, 0, 0])[copies]
    a, d = (code[:, :16, None] * code[:, None, 16:] for code in (z, w))
    expected = {
        "A": a.sum(axis=0),
        "H": w[:, :16].T @ (copies[:, 16:] != MISSING),
        "T": (np.cumsum(a, axis=0)[:-1] * d[1:]).sum(axis=0),
    }[name[-1]]
    with bench.device.stream() as stream:
        found = stream.download(_kinship_sum(bench, name, *hold(_bed(copies))))
    assert (found == expected.ravel()).all(), "wrong sums"

    n_markers, side = bench.size(24_576, 512), bench.size(2048, 16)
    held = hold(np.random.default_rng(0).integers(0, 256, (n_markers, side // 2), np.uint8))
    run = partial(_kinship_sum, bench, name, *held)
    return bench.speed(run, n_markers * side**2, "pairs x markers")


def _packed_products(bench: Bench) -> str:
    random = np.random.default_rng(0)
    device = CudaPacked(bench.device)

    def one_pass(calls: np.ndarray, n_groups: int) -> tuple[Callable[[], list], list]:
        lines = random.integers(-99, 99, (n_groups, len(calls) * packed.STRIP, LANES), np.int32)
        weights = random.integers(-99, 99, (2, n_groups, calls.shape[1], LANES), np.int32)
        shifts = np.zeros((n_groups, LANES), np.int64)
        block, product = device.hold(calls), device.start(lines)

        def run() -> list:
            product.add_by_sample(block, weights, shifts)
            return [product.sum_by_variant(block), product]

        return run, [lines, weights, shifts]

    copies = _random_copies(32, packed.TILE, 0.05)
    fields = copies.reshape(32, -1, LANES, packed.WORD) << 2 * np.arange(packed.WORD)
    run, (lines, *others) = one_pass(fields.sum(axis=3).astype(np.uint32).swapaxes(0, 1), 1)
    by_variant, product = run()
    assert (by_variant == packed.sum_by_variant_reference(copies, lines)).all(), "wrong sums"
    assert (product.totals() == packed.sum_by_sample_reference(copies, *others)).all(), "wrong sums"

    shape = bench.size(256, 4), bench.size(packed.TILE, 16), LANES
    calls = random.integers(0, 2**32, shape, np.uint32)
    run, _ = one_pass(calls & ~(calls << 1 & 0xAAAAAAAA), 2)  # with no missing call
    return bench.speed(run, calls.size * packed.WORD * 2 * LANES, "calls x vectors")
