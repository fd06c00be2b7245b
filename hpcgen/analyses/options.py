"""Options as they travel from the command line. Importing this module is instant."""

from dataclasses import dataclass
from pathlib import Path

from hpcgen.runtime.comm import Communicator

DEFAULT_SEED = 1
DEFAULT_P_MAX = 1e-4


@dataclass(frozen=True)
class Launch:
    comm: Communicator
    command: str  # as typed
    started: float  # on the clock of time.monotonic


@dataclass(frozen=True)
class RunOptions:
    """How to run. None of these but the seed can change a result."""

    out: Path
    quiet: bool = False
    threads: int | None = None
    memory: int | None = None
    device: str = "auto"
    seed: int = DEFAULT_SEED
    dry_run: bool = False
    time_limit: float | None = None
    restart: bool = False


@dataclass(frozen=True)
class GenotypeInput:
    format: str  # the option's name
    path: Path


@dataclass(frozen=True)
class TraitInput:
    path: Path | None = None  # None: the genotype files' own
    name: str | None = None
    missing: str = "-9"


@dataclass(frozen=True)
class Selection:
    p_max: float = DEFAULT_P_MAX
    top: int | None = None
