"""The options of hpcgen lmm."""

from dataclasses import dataclass

from hpcgen.analyses.kinship.options import ESTIMATORS
from hpcgen.options import OneOf, flag, option
from hpcgen.run.options import nominal_option


@dataclass(frozen=True)
class LmmOptions:
    estimator: str | None = option(
        OneOf(ESTIMATORS),
        None,
        "Without --kinship, the definition of the computed one "
        "[default: gemma for the kind a alone, else vanraden].",
    )
    loco: bool = flag("Leave the tested chromosome out of the kinship.")
    test: str | None = option(
        OneOf(["wald", "lrt", "score"]), None, "The test of each variant [default: wald]."
    )
    df: int = option(OneOf([1, 2]), None, "2 adds dominance [default: 1].", default=1)
    nominal: bool = nominal_option()
    no_scan: bool = flag("Only estimate the variance components.")
