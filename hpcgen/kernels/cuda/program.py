"""The CUDA source, its options, and the names of its kernel instances."""

import itertools
from importlib import resources

from hpcgen.kernels import screens
from hpcgen.kernels.packing import N_CLASSES, N_PLANES, N_STATES
from hpcgen.kernels.vectors import GROUP

SIDE = 16  # a block has SIDE x SIDE threads
TILE = 32  # and makes TILE x TILE pairs
WIDE = 2 * TILE  # or WIDE x WIDE tuples of vectors
_CHUNK = 512  # words of those that are summed before they join the rest

# Quotients and roots to 2 ulp, without a slow path: the screens' margins are far wider.
OPTIONS = ("--std=c++17", "--prec-div=false", "--prec-sqrt=false")

_FILES = (
    "tile.cu",
    "tables.cu",
    "pairs.cu",
    "layers.cu",
    "regression.cu",
    "screens.cu",
    "vectors.cu",
)
# The struct of each step of kernels/vectors.py, with and without a screen.
SCREENED_STEPS = {"uint32": "Signs", "float32": "Minima", "float64": "DoubleMinima"}
PLAIN_STEPS = {"bits": "CommonBits", "order": "InOrder", "real_order": "RealsInOrder"}
# Each screen's struct, and the sizes of table that it takes.
SCREENS = {
    "everything": ("Everything", (9, 27, 81)),
    "logistic": ("Logistic", (9,)),
    "linear": ("Linear", (9,)),
    "boost": ("Boost", (9,)),
    "k2": ("K2", (9, 27, 81)),
    "mi": ("Mi", (9, 27, 81)),
}


def source() -> str:
    """One text, since CuPy's cache would not notice a change in an included file."""
    sizes = {"SIDE": SIDE, "TILE": TILE, "N_CLASSES": N_CLASSES, "N_STATES": N_STATES}
    sizes |= {"WIDE": WIDE, "CHUNK": _CHUNK, "GROUP": GROUP}
    limits = {name: value for name, value in vars(screens).items() if name.isupper()}
    parts = [f"constexpr {type(v).__name__} {name} = {v};" for name, v in (sizes | limits).items()]
    for name in _FILES:
        parts += f'#line 1 "{name}"', resources.files(__package__).joinpath(name).read_text()
    return "\n".join(parts)


def kernel_name(screen: str, n_cells: int, row_planes: int | None, column_planes: int) -> str:
    """row_planes is None for rows that are prefixes or have layers."""
    struct, _ = SCREENS.get(screen, SCREENS["everything"])
    if row_planes is None:
        return f"screen_layers<{struct}, {n_cells}, {column_planes}>"
    return f"screen_pairs<{struct}, {row_planes}, {column_planes}>"


def kernel_names(screen: str, n_cells: int, is_plain: bool) -> tuple[str, ...]:
    """Those that one search needs."""
    planes = N_PLANES - 1, N_PLANES
    sides = itertools.product(planes if is_plain else [None], planes)
    return tuple(kernel_name(screen, n_cells, *side) for side in sides)


def vector_kernel_names(step: str) -> tuple[str, ...]:
    """The one that stores sums, and any that screens them."""
    flags = ("false", "true") if step in SCREENED_STEPS else ("false",)
    struct = (SCREENED_STEPS | PLAIN_STEPS)[step]
    return tuple(f"multiply_vectors<{struct}, {flag}>" for flag in flags)
