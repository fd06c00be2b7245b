"""The CUDA source, its options, and the names of its kernel instances."""

import itertools
from importlib import resources

from hpcgen.kernels import screens
from hpcgen.kernels.packing import N_CLASSES, N_PLANES, N_STATES

SIDE = 16  # a block has SIDE x SIDE threads
TILE = 32  # and makes TILE x TILE pairs

# Quotients and roots to 2 ulp, without a slow path: the screens' margins are far wider.
OPTIONS = ("--std=c++17", "--prec-div=false", "--prec-sqrt=false")

_FILES = ("tile.cu", "pairs.cu", "logistic.cu")
_SCREENS = {"logistic": "Logistic"}


def source() -> str:
    """One text, since CuPy's cache would not notice a change in an included file."""
    sizes = {"SIDE": SIDE, "TILE": TILE, "N_CLASSES": N_CLASSES, "N_STATES": N_STATES}
    limits = {name: value for name, value in vars(screens).items() if name.isupper()}
    parts = [f"constexpr {type(v).__name__} {name} = {v};" for name, v in (sizes | limits).items()]
    for name in _FILES:
        parts += f'#line 1 "{name}"', resources.files(__package__).joinpath(name).read_text()
    return "\n".join(parts)


def pair_kernel(screen: str, row_planes: int, column_planes: int) -> str:
    return f"screen_pairs<{_SCREENS[screen]}, {row_planes}, {column_planes}>"


def kernel_names() -> tuple[str, ...]:
    planes = N_PLANES - 1, N_PLANES
    return tuple(itertools.starmap(pair_kernel, itertools.product(_SCREENS, planes, planes)))
