"""Options as they travel from the command line. Importing this module is instant."""

from dataclasses import dataclass, field
from pathlib import Path

from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.stopping import Stopper

DEFAULT_SEED = 1
DEFAULT_P_MAX, DEFAULT_TOP, DEFAULT_EPI2 = 1e-4, 1000, 0.01
DEFAULT_CLUMP_KB, DEFAULT_CLUMP_R2, DEFAULT_CLUMP_TOP = 5000.0, 0.2, 10_000


@dataclass(frozen=True)
class Launch:
    comm: Communicator
    command: str  # as typed
    started: float  # on the clock of time.monotonic
    stopper: Stopper = field(default_factory=Stopper)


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
    kind: str | None = None  # binary or quantitative; None: told from the values


@dataclass(frozen=True)
class Filters:
    """Named after the options."""

    keep: Path | None = None
    remove: Path | None = None
    extract: Path | None = None
    exclude: Path | None = None
    chr: tuple[str, ...] = ()
    autosomes: int | None = None
    mind: float | None = None
    geno: float | None = None
    hwe: float | None = None
    maf: float | None = None

    @property
    def look_at_calls(self) -> bool:
        return any(limit is not None for limit in (self.mind, self.geno, self.hwe, self.maf))


@dataclass(frozen=True)
class Adjustment:
    """What a model has beside the variants. Named after the options."""

    covar: Path | None = None
    covar_name: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    kinship: tuple[Path, ...] = ()
    kinds: tuple[str, ...] = ()  # of those files, or with none, to be computed


@dataclass(frozen=True)
class StudyInput:
    genotypes: GenotypeInput
    trait: TraitInput = TraitInput()
    filters: Filters = Filters()
    adjustment: Adjustment = Adjustment()

    @property
    def tables(self) -> list[Path]:
        lists = self.filters.keep, self.filters.remove, self.filters.extract, self.filters.exclude
        return [path for path in (self.trait.path, self.adjustment.covar, *lists) if path]


@dataclass(frozen=True)
class Request:
    """What hpcgen epistasis is to find. Named after the options; None is the default."""

    order: int = 2
    test: str | None = None
    p_max: float | None = None
    top: int | None = None
    set1: Path | None = None
    set2: Path | None = None
    min_distance: float | None = None
    max_r2: float | None = None
    min_cell: int = 0
    plink_output: bool = False
    epi2: float | None = None
    je_cellmin: int | None = None
    pairs: Path | None = None
    screen_p: float | None = None
    df: int = 1
    permutations: int | None = None
    phase: tuple[int, int] | None = None
    clump_kb: float = DEFAULT_CLUMP_KB
    clump_r2: float = DEFAULT_CLUMP_R2
    clump_top: int = DEFAULT_CLUMP_TOP


@dataclass(frozen=True)
class Association:
    """What hpcgen lmm is to test. Named after the options; None is the default."""

    test: str | None = None
    df: int = 1
    loco: bool = False
    no_scan: bool = False
    estimator: str | None = None


@dataclass(frozen=True)
class Comparison:
    """What hpcgen similarity is to find. Named after the options; None is the default."""

    metric: str
    way: int = 2
    threshold: tuple[float, ...] = ()
    top: int | None = None
    histogram: bool = False
    multiplier: float | None = None
    parameter: float | None = None
    quantile: float | None = None
    precision: str | None = None
    shape: tuple[int, ...] | None = None  # of CoMet's binary input
    grid: tuple[int, ...] | None = None
    phase: tuple[int, int] | None = None
    no_prune: bool = False


KINDS = ("a", "d", "aa", "ad", "da", "dd")
ESTIMATORS = (
    *("kmc", "gcta", "gemma", "vanraden", "king", "ibs"),
    *("gcta-meanimpute", "gcta-ibc3", "gemma-standardized", "su", "ibs-weighted"),
)


@dataclass(frozen=True)
class Relatedness:
    """What hpcgen kinship is to compute. Named after the options; None is the default."""

    kinds: tuple[str, ...] = ("a",)
    estimator: str | None = None
    dominance_matrix: Path | None = None
    format: str = "h5"
    raw: bool = False
    as_given: bool = False  # no option: whether the input is KMC's Z and W, and not genotypes


@dataclass(frozen=True)
class ExampleInput:
    """Where hpcgen smurf finds its rows. Named after the options; None is the default."""

    data: Path
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    label_file: Path | None = None
    fold: str | None = None
    fold_file: Path | None = None
    folds: int | None = None
    group: str | None = None
    cytobands: Path | None = None
    chrom: str | None = None
    pos: str | None = None

    @property
    def files(self) -> list[Path]:
        return [own for own in (self.data, self.label_file, self.fold_file, self.cytobands) if own]


SETTINGS = ("parts", "fp", "ratio", "k", "trees", "mtry")
DEFAULT_FOLDS, DEFAULT_EVALUATIONS = 10, 24


@dataclass(frozen=True)
class Learning:
    """What hpcgen smurf is to do. Named after the options; None is the default."""

    mode: str  # cv, train, predict or tune
    settings: dict[str, tuple[int, ...]]  # those that were given; only tune has several values
    model: Path | None = None
    importances: bool = False
    search: str | None = None
    optimizer: str | None = None
    evaluations: int | None = None
    config: Path | None = None
    out_file: Path | None = None  # no option: where a configuration wants parSMURF's predictions
