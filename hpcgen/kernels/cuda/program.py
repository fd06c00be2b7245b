"""The CUDA source, its options, and the names of its kernel instances."""

import itertools
from importlib import resources

from hpcgen.kernels import packed, screens
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_PLANES, N_STATES
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import GROUP, Step

SIDE = 16  # a block has SIDE x SIDE threads
TILE = 32  # and makes TILE x TILE pairs
WIDE = 2 * TILE  # or WIDE x WIDE tuples of vectors
_CHUNK = 512  # words of a vector that are summed before they join the total

# Quotients and roots to 2 ulp, without a slow path: the screens' margins are far wider.
OPTIONS = ("--std=c++17", "--prec-div=false", "--prec-sqrt=false")

_FILES = (
    "tile.cu",
    "tables.cu",
    "pairs.cu",
    "layers.cu",
    "regression.cu",
    "firth.cu",
    "screens.cu",
    "vectors.cu",
    "packed.cu",
)
# The struct of each step of kernels/vectors.py, with and without a screen.
SCREENED_STEPS = {Step.SIGNS: "Signs", Step.MINIMA: "Minima", Step.DOUBLE_MINIMA: "DoubleMinima"}
PLAIN_STEPS = {Step.BITS: "CommonBits", Step.ORDER: "InOrder", Step.REAL_ORDER: "RealsInOrder"}

PACKED_KERNELS = "sum_by_variant", "add_by_sample"

# The struct of each screen that a GPU has, and the sizes of table that it takes.
SCREENS = {
    Screen.EVERYTHING: ("Everything", (9, 27, 81)),
    Screen.LOGISTIC: ("Logistic", (9,)),
    Screen.FIRTH: ("Firth", (9,)),
    Screen.LINEAR: ("Linear", (9,)),
    Screen.BOOST: ("Boost", (9,)),
    Screen.K2: ("K2", (9, 27, 81)),
    Screen.MI: ("Mi", (9, 27, 81)),
}
# The screens that a GPU lacks, for which it passes every table. A new screen must go in one of
# the two, so that none is lost by accident.
CPU_ONLY_SCREENS = frozenset({Screen.IG, Screen.ALPHA, Screen.BETA})


def source() -> str:
    """Return the whole CUDA program, after definitions of the constants that Python shares.

    It is one text, since CuPy's cache would not notice a change in an included file.
    """
    sizes = {"SIDE": SIDE, "TILE": TILE, "N_CLASSES": N_CLASSES, "N_STATES": N_STATES}
    sizes |= {"WIDE": WIDE, "CHUNK": _CHUNK, "GROUP": GROUP, "MISSING": MISSING}
    sizes |= {
        "LANES": LANES,
        "WORD": packed.WORD,
        "STRIP": packed.STRIP,
        "PACKED_TILE": packed.TILE,
    }
    limits = {name: value for name, value in vars(screens).items() if name.isupper()}
    parts = []
    for name, value in (sizes | limits).items():
        parts.append(f"constexpr {type(value).__name__} {name} = {value};")
    for name in _FILES:
        parts += f'#line 1 "{name}"', resources.files(__package__).joinpath(name).read_text()
    return "\n".join(parts)


def kernel_name(screen: Screen, n_cells: int, row_planes: int | None, column_planes: int) -> str:
    """Return the C++ name of the kernel that applies a screen to sides of so many planes.

    row_planes is None for rows that are prefixes or have layers. A value of screen that is not a
    Screen is a ValueError.
    """
    if Screen(screen) in CPU_ONLY_SCREENS:
        screen = Screen.EVERYTHING
    struct, _ = SCREENS[screen]
    if row_planes is None:
        return f"screen_layers<{struct}, {n_cells}, {column_planes}>"
    return f"screen_pairs<{struct}, {row_planes}, {column_planes}>"


def kernel_names(screen: Screen, n_cells: int, is_plain: bool) -> tuple[str, ...]:
    """Return the names of all kernels that one search needs, with and without missing calls."""
    planes = N_PLANES - 1, N_PLANES
    sides = itertools.product(planes if is_plain else [None], planes)
    return tuple(kernel_name(screen, n_cells, *side) for side in sides)


def vector_kernel_names(step: Step) -> tuple[str, ...]:
    """Return the names of a step's kernels: one that stores sums, then any that screens them."""
    flags = ("false", "true") if step in SCREENED_STEPS else ("false",)
    struct = (SCREENED_STEPS | PLAIN_STEPS)[step]
    return tuple(f"multiply_vectors<{struct}, {flag}>" for flag in flags)
