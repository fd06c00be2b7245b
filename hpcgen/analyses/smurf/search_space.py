"""From the options and the data to the settings that will be used, or a refusal."""

import importlib.util
import itertools
import logging
import math

import numpy as np

from hpcgen.analyses.smurf.data import Data, FeatureTable
from hpcgen.analyses.smurf.options import DEFAULT_EVALUATIONS, SETTINGS, SmurfOptions
from hpcgen.errors import HpcgenError, InputError, UsageError
from hpcgen.methods.smurf.ensemble import Settings
from hpcgen.methods.smurf.search import OPTIMIZERS, Search, Space
from hpcgen.units import counted

log = logging.getLogger(__name__)

# Petrini et al.'s grid for the Mendelian variants.
_USUAL_SPACE = {
    "parts": (10, 50, 100, 300),
    "fp": (1, 2, 5, 10),
    "ratio": (1, 2, 5, 10),
    "trees": (10, 20, 100),
    "mtry": (2, 5, 10),
}
_CLASSES = "negative", "positive"
_LARGEST_GRID = 10_000


def check_optimizer(options: SmurfOptions) -> None:
    if options.optimizer == "gpyopt" and not importlib.util.find_spec("GPyOpt"):
        raise HpcgenError(
            "GPyOpt is not installed. Install hpcgen with its `gpyopt` extra, or leave out "
            "--optimizer to use scikit-learn's Gaussian process."
        )


def search_of(options: SmurfOptions, table: FeatureTable, seed: int) -> Search:
    """Of one candidate, unless the request is to tune."""
    given = options.settings or (_USUAL_SPACE if options.mode == "tune" else {})
    values = {name: given.get(name, (usual,)) for name, usual in vars(Settings()).items()}
    width = len(table.features)
    if max(given.get("mtry", (0,))) > width and options.settings:
        log.warning("There are only %s, so --mtry is at most that.", counted(width, "feature"))
    values["mtry"] = tuple(min(own, width) or math.isqrt(width) for own in values["mtry"])
    space = Space(tuple(tuple(dict.fromkeys(values[name])) for name in SETTINGS))
    if options.search == "grid":
        if space.size > _LARGEST_GRID:
            raise UsageError(
                f"The grid has {space.size:,} settings, beyond the limit of {_LARGEST_GRID:,}. "
                "List fewer values, or use --search bayes."
            )
        return Search(space, space.size, None, seed)
    n_trials = min(space.size, options.evaluations or DEFAULT_EVALUATIONS)
    return Search(space, n_trials, OPTIMIZERS[options.optimizer or "sklearn"], seed)


def extremes(search: Search) -> list[Settings]:
    """The corners of its space, among which are the most demanding."""
    ends = ({min(own), max(own)} for own in search.space.values)
    return list(itertools.starmap(Settings, itertools.product(*ends)))


def typical(search: Search) -> Settings:
    return Settings(*(sorted(own)[len(own) // 2] for own in search.space.values))


def check_folds(data: Data, search: Search, n_held_out: int) -> None:
    """Every ensemble, of those that hold out so many folds, must have both classes."""
    census, names = data.table.census, np.array(data.fold_names)
    if len(census) <= n_held_out:
        raise InputError(
            f"{data.path} has {counted(len(census), 'fold')}, and this needs at least "
            f"{n_held_out + 1}. Give more."
        )
    fewest = []
    for counts, noun in zip(census.T, _CLASSES, strict=True):
        richest = np.sort(np.argsort(-counts, kind="stable")[:n_held_out])
        fewest.append(int(counts.sum() - counts[richest].sum()))
        if not fewest[-1]:
            raise InputError(
                f"Every {noun} of {data.path} is in fold {' or '.join(names[richest])}, so none is "
                f"left to learn from when that is held out. Spread the {noun}s over more folds."
            )
    for counts, noun in zip(census.T, _CLASSES, strict=True):
        if not counts.all():
            log.warning(
                f"No {noun} is in fold {', '.join(names[counts == 0])}. Those rows are scored and "
                "pooled, but such a fold has no AUROC or average precision of its own."
            )
    most = Settings(*map(max, search.space.values))
    negatives, positives = counted(fewest[0], "negative"), counted(fewest[1], "positive")
    if most.parts > fewest[0]:
        log.warning(f"With {negatives} to learn from, --parts is lowered to that.")
    if most.k >= fewest[1] and most.fp:
        log.warning(f"With {positives} to learn from, --k is lowered to {fewest[1] - 1}.")
