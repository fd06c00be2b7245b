"""The CUDA source, its options, and the instances of its kernels with the sizes of their tiles."""

import functools
from importlib import resources
from typing import NamedTuple, TypeVar

import numpy as np

from hpcgen.kernels import packed, samples, screens
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packing import MISSING, N_CLASSES, N_STATES
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.vectors import Step

THREADS = 256  # of every block
WORD_BYTES = 16  # of the words that a tile multiplies
STAGE_WORDS = 4  # a line has a whole number of stages; see tile.cu
HIT_WORDS = 12  # int32 in each hit of screen_panes
CLOSE_WORDS = 16  # how many times as long as its calls a sample's close_pairs are

# Quotients and roots to 2 ulp, without a slow path: the screens' margins are far wider.
OPTIONS = ("--std=c++17", "--prec-div=false", "--prec-sqrt=false")

_FILES = "ptx tile bits tables prefixes regression firth screens vectors tuples samples packed"

# The struct of each step, and the rows and columns of its tile: without tensor cores, and with.
# A tile is the largest whose sums fit the registers.
_STEPS = {
    Step.BITS: ("CommonBits", (64, 128), (96, 128)),
    Step.SIGNS: ("Signs", (64, 128), (64, 96)),
    Step.MINIMA: ("Minima<float>", (64, 128), (64, 128)),
    Step.DOUBLE_MINIMA: ("Minima<double>", (64, 64), (64, 64)),
    Step.ORDER: ("InOrder", (32, 64), (32, 64)),
    Step.REAL_ORDER: ("RealsInOrder", (32, 64), (32, 64)),
}
# The same sizes for tables, by the planes that a turn takes from the rows and from the columns.
_TABLE_TILES = {
    (2, 2): ((32, 64), (64, 64)),
    (2, 3): ((32, 32), (32, 64)),
    (3, 2): ((32, 64), (32, 64)),
    (3, 3): ((32, 32), (32, 32)),
}
_WEIGHTED_TILES = {(2, 2): (48, 64), (2, 3): (48, 32)}  # where the masks need further registers
_C_TYPES = {"i4": "int", "i8": "long long", "f4": "float", "f8": "double"}

_Sizes = TypeVar("_Sizes", int, np.ndarray)


class TiledKernel(NamedTuple):
    """An instance of a kernel in which each block makes a tile."""

    name: str
    n_rows: int
    n_columns: int

    def n_tiles(self, n_rows: _Sizes, n_columns: _Sizes) -> _Sizes:
        """Return the number of tiles that cover so many rows and columns."""
        return -(-n_rows // self.n_rows) * -(-n_columns // self.n_columns)


class Program(NamedTuple):
    """The kernels for a card: those that count bits on its tensor cores, or the plain ones."""

    uses_tensor_cores: bool

    def source(self) -> str:
        """Return the whole CUDA program, after definitions of the constants that Python shares.

        It is one text, since CuPy's cache would not notice a change in an included file.
        """
        constants: dict[str, object] = {
            "TENSOR_CORES": self.uses_tensor_cores,
            "THREADS": THREADS,
            "STAGE_WORDS": STAGE_WORDS,
            "HIT_WORDS": HIT_WORDS,
            "CLOSE_WORDS": CLOSE_WORDS,
            "N_CLASSES": N_CLASSES,
            "N_STATES": N_STATES,
            "MISSING": MISSING,
            "HOMOZYGOUS": samples.HOMOZYGOUS,
            "HETEROZYGOUS": samples.HETEROZYGOUS,
            "LANES": LANES,
            "WORD": packed.WORD,
            "STRIP": packed.STRIP,
            "PACKED_TILE": packed.TILE,
        }
        constants |= {name: value for name, value in vars(screens).items() if name.isupper()}
        parts = []
        for name, value in constants.items():
            definition = f"constexpr {type(value).__name__} {name} = {str(value).lower()};"
            parts.append(f"[[maybe_unused]] {definition}")
        for name in _FILES.split():
            text = resources.files(__package__).joinpath(f"{name}.cu").read_text()
            parts += f'#line 1 "{name}.cu"', text
        return "\n".join(parts)

    def screen_tables(
        self, screen: Screen, order: int, row_planes: int, column_planes: int
    ) -> TiledKernel:
        """Return the kernel that applies a screen to the tables of sides with so many planes.

        A value of screen that is not a Screen is a ValueError.
        """
        struct = Screen(screen).name.title()
        tile = _TABLE_TILES[min(row_planes, 3), column_planes][self.uses_tensor_cores]
        is_weighted = screen is Screen.LINEAR
        if is_weighted and self.uses_tensor_cores:
            tile = _WEIGHTED_TILES.get((row_planes, column_planes), tile)
        parameters = struct, 3**order, *tile, row_planes, column_planes, is_weighted
        return TiledKernel(instance("screen_tables", *parameters), *tile)

    def multiply_slices(self, step: Step, has_pivot: bool = False) -> TiledKernel:
        """Return the kernel that stores the sums of a step."""
        struct, *tiles = _STEPS[step]
        tile = tiles[self.uses_tensor_cores]
        return TiledKernel(instance("multiply_slices", struct, *tile, has_pivot), *tile)

    def screen_panes(self, step: Step, way: int) -> TiledKernel:
        """Return the kernel that screens the pairs or the triples of a step."""
        struct, *tiles = _STEPS[step]
        tile = tiles[self.uses_tensor_cores]
        scale = "double" if step is Step.DOUBLE_MINIMA else "float"
        n_terms = 2**way if step is Step.SIGNS else 1
        return TiledKernel(instance("screen_panes", struct, scale, n_terms, way, *tile), *tile)


@functools.cache
def instance(template: str, *parameters: str | int | np.dtype) -> str:
    """Return the C++ name of a template's instance. A numpy type stands for the C type."""

    def spelt(parameter: str | int | np.dtype) -> str:
        if isinstance(parameter, np.dtype):
            return _C_TYPES[parameter.str[1:]]
        return parameter if isinstance(parameter, str) else str(parameter).lower()

    return f"{template}<{', '.join(map(spelt, parameters))}>"
