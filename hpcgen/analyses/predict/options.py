"""The options of hpcgen predict."""

from dataclasses import dataclass

from hpcgen.analyses.kinship.options import ESTIMATORS
from hpcgen.options import OneOf, Resume, Section, option, whole_number


@dataclass(frozen=True)
class PredictOptions:
    estimator: str | None = option(
        OneOf(ESTIMATORS),
        None,
        "Without --kinship, the definition of the computed one [default: vanraden].",
    )
    folds: int | None = option(
        whole_number(2),
        "N",
        "Cross-validate in so many random folds of the samples that have a value.",
        section=Section.FOLDS,
    )
    fold: str | None = option(
        str,
        "COLUMN",
        "Cross-validate in the folds that this column of --pheno names, such as families.",
        section=Section.FOLDS,
        resume=Resume.BY_FINGERPRINT,
    )
