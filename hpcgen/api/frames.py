"""Turns what a run gives into the results that Python callers get."""

import numpy as np
import pandas as pd

from hpcgen.analyses.kinship.output import SAMPLES
from hpcgen.api.types import KinshipResult, Result
from hpcgen.io import plots
from hpcgen.run.results import Outcome


def as_result(outcome: Outcome) -> Result:
    frames = {suffix: _frame(columns) for suffix, columns in outcome.tables.items()}
    if ".clumps.tsv" in frames:
        for name in ("VERDICT", "CONDITIONED_ON"):
            texts = frames[".clumps.tsv"][name]
            frames[".clumps.tsv"][name] = texts.mask(texts == "NA")
    if "FOLD" in frames.get(".tsv", ()):
        frames[".tsv"]["FOLD"] = frames[".tsv"]["FOLD"].mask(frames[".tsv"]["FOLD"] == "NA")
    return Result(
        frames.get(".tsv", frames.get(".eigenvec", pd.DataFrame())),
        outcome.summary,
        clumps=frames.get(".clumps.tsv"),
        variance=frames.get(".variance.tsv"),
        histogram=frames.get(".histogram.tsv"),
        modules=frames.get(".modules.tsv"),
        _plots=plots.decoded(outcome.plots),
    )


def as_kinship_result(outcome: Outcome) -> KinshipResult:
    no_samples = {name: np.empty(0, object) for name in ("FID", "IID")}
    samples = _frame(outcome.tables.get(SAMPLES, no_samples))
    return KinshipResult(outcome.matrices, samples, outcome.summary, plots.decoded(outcome.plots))


def _frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    text_types = {name: str for name, column in columns.items() if column.dtype == object}
    return pd.DataFrame(columns).astype(text_types)
