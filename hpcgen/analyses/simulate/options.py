"""The options of the three commands of hpcgen simulate."""

from dataclasses import dataclass
from typing import Any

from hpcgen.options import Parser, number, option, refuse_first, whole_number

_FREQUENCY = number(0, 0.5, above_least=True)


def _shown(parse: Parser, metavar: str, default: object, text: str) -> Any:
    """Return a field whose help ends with its default."""
    return option(parse, metavar, f"{text.removesuffix('.')} [default: {default}].", default)


def _parse_frequencies(text: str) -> tuple[float, float]:
    first, _, second = text.partition(",")
    low, high = _FREQUENCY(first), _FREQUENCY(second)
    if low > high:
        raise ValueError("give the lower frequency first")
    return low, high


@dataclass(frozen=True)
class GenotypeOptions:
    samples: int = _shown(whole_number(4, 2**22), "N", 2000, "Samples, who are cases or controls.")
    variants: int = _shown(whole_number(2, 2**27), "N", 1000, "Variants, which are independent.")
    maf_range: tuple[float, float] = option(
        _parse_frequencies,
        "LOW HIGH",
        "Frequencies of A1 are uniform in this range; the planted variants have the highest "
        "[default: 0.05 0.5].",
        default=(0.05, 0.5),
        n_words=2,
    )
    missing: float = _shown(number(0, 0.99), "RATE", 0.0, "The share of calls that are missing.")
    prevalence: float = _shown(
        number(0, 1, above_least=True, below_most=True),
        "RATE",
        0.5,
        "The share of cases, without the interaction.",
    )
    effect: float = _shown(
        number(-50, 50),
        "BETA",
        1.0,
        "The log odds ratio of the planted variants' product; 0 plants nothing.",
    )
    order: int = _shown(whole_number(2, 4), "K", 2, "Planted variants, 2 to 4.")
    main_effect: float = _shown(
        number(-50, 50), "BETA", 0.0, "The log odds ratio of each planted variant alone."
    )

    def __post_init__(self) -> None:
        refuse_first((self.variants < self.order, "--variants must be at least --order."))


@dataclass(frozen=True)
class MatrixOptions:
    vectors: int = _shown(whole_number(2, 2**31 - 1), "N", 1000, "Vectors, which are the rows.")
    fields: int = _shown(whole_number(1, 2**24), "M", 200, "Fields of each vector.")
    planted: int = _shown(whole_number(0, 2**20), "K", 2, "Similar vectors.")
    noise: float = _shown(
        number(0, 10), "SD", 0.1, "The spread of their logarithms around their common profile."
    )

    def __post_init__(self) -> None:
        refuse_first((self.vectors < self.planted, "--vectors must be at least --planted."))


@dataclass(frozen=True)
class ImbalancedOptions:
    rows: int = _shown(whole_number(2, 2**31 - 1), "N", 100_000, "Rows of both classes together.")
    features: int = _shown(whole_number(1, 2**16), "M", 30, "Features of each row.")
    positives: int = _shown(whole_number(1, 2**24), "P", 400, "Rows of the rare class.")
    informative: int = _shown(
        whole_number(0), "K", 4, "Features that differ between the classes; at most all."
    )
    shift: float = _shown(number(-100, 100), "SD", 1.0, "Their mean among the positives.")

    def __post_init__(self) -> None:
        refuse_first((self.rows <= self.positives, "--rows must be more than --positives."))
