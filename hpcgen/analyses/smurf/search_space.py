"""Turns the options into the settings that will be tried, and checks that the folds allow them."""

import importlib.util
import itertools
import logging
import math
from dataclasses import asdict

import numpy as np

from hpcgen.analyses.smurf.data import Data, FeatureTable
from hpcgen.analyses.smurf.options import DEFAULT_EVALUATIONS, SETTINGS, SmurfOptions
from hpcgen.errors import HpcgenError, InputError, UsageError
from hpcgen.methods.smurf.ensemble import Settings
from hpcgen.methods.smurf.search import OPTIMIZERS, Search, Space
from hpcgen.units import counted

log = logging.getLogger(__name__)

# Petrini et al.'s grid for the Mendelian variants, whose imbalance is extreme.
PAPERS_GRID: dict[str, tuple[int, ...]] = {
    "parts": (10, 50, 100, 300),
    "fp": (1, 2, 5, 10),
    "ratio": (1, 2, 5, 10),
    "trees": (10, 20, 100),
    "mtry": (2, 5, 10),
}
_CLASS_NAMES = "negative", "positive"  # by label
_LARGEST_GRID = 10_000  # settings, for --search grid


def check_optimizer(options: SmurfOptions) -> None:
    """Raise if the optimiser that was asked for is not installed."""
    if options.optimizer == "gpyopt" and not importlib.util.find_spec("GPyOpt"):
        raise HpcgenError(
            "GPyOpt is not installed. Install hpcgen with its `gpyopt` extra, or leave out "
            "--optimizer to use scikit-learn's Gaussian process."
        )


def search_of(options: SmurfOptions, table: FeatureTable, seed: int) -> Search:
    """Return the search for settings. Unless the command is tune, it has only one candidate."""
    space = _space_of(options, table)
    if options.search == "grid":
        if space.size > _LARGEST_GRID:
            raise UsageError(
                f"The grid has {space.size:,} settings, beyond the limit of {_LARGEST_GRID:,}. "
                "List fewer values, or use --search bayes."
            )
        return Search(space, space.size, None, seed)
    n_trials = min(space.size, options.evaluations or DEFAULT_EVALUATIONS)
    return Search(space, n_trials, OPTIMIZERS[options.optimizer or "sklearn"], seed)


def _space_of(options: SmurfOptions, table: FeatureTable) -> Space:
    """Return the distinct values to try for each setting, which has its default unless given."""
    n_features = len(table.features)
    values: dict[str, tuple[int, ...]]
    values = {name: (default,) for name, default in asdict(Settings()).items()}
    if options.settings:
        values |= options.settings
    elif options.mode == "tune":
        values |= _usual_space(table)

    # The default of 100 parts is lowered where the negatives cannot fill so many.
    has_default_parts = not options.parts and (bool(options.settings) or options.mode != "tune")
    if has_default_parts and options.mode != "predict":
        n_negatives, n_positives = table.training_counts(held_out=())
        lowered = [
            Settings(trees=trees).for_imbalance(n_positives, n_negatives)
            for trees in values["trees"]
        ]
        values["parts"] = (lowered[0].parts,)
        values["trees"] = tuple(settings.trees for settings in lowered)

    # A node cannot try more features than there are, and 0 stands for their square root.
    if max(options.settings.get("mtry", (0,))) > n_features:
        log.warning("There are only %s, so --mtry is at most that.", counted(n_features, "feature"))
    values["mtry"] = tuple(
        min(mtry, n_features) or math.isqrt(n_features) for mtry in values["mtry"]
    )
    return Space(tuple(tuple(dict.fromkeys(values[name])) for name in SETTINGS))


def _usual_space(table: FeatureTable) -> dict[str, tuple[int, ...]]:
    """Return what is tuned if no setting is given: the paper's grid, fitted to the imbalance.

    Where the default has fewer parts with more trees each, the grid's follow in proportion.
    """
    n_negatives, n_positives = table.training_counts(held_out=())
    default = Settings().for_imbalance(n_positives, n_negatives)
    share = default.parts / Settings.parts
    most_trees = max(default.trees, *PAPERS_GRID["trees"])
    return PAPERS_GRID | {
        "parts": tuple(max(1, round(parts * share)) for parts in PAPERS_GRID["parts"]),
        "trees": tuple(min(round(trees / share), most_trees) for trees in PAPERS_GRID["trees"]),
    }


def extremes(search: Search) -> list[Settings]:
    """Return the corners of a search's space, among which are the settings that need most."""
    ends = [{min(values), max(values)} for values in search.space.values]
    return [Settings(*corner) for corner in itertools.product(*ends)]


def typical(search: Search) -> Settings:
    """Return the settings that each have the middle one of the values in a search's space."""
    return Settings(*(sorted(values)[len(values) // 2] for values in search.space.values))


def check_folds(data: Data, search: Search, n_held_out: int) -> None:
    """Raise unless both classes are left to learn from, whichever n_held_out folds are held out.

    Also warn of a fold that lacks a class, and of settings that will have to be lowered.
    """
    class_counts = data.table.class_counts
    if len(class_counts) <= n_held_out:
        raise InputError(
            f"{data.path} has {counted(len(class_counts), 'fold')}, and this needs at least "
            f"{n_held_out + 1}. Give more."
        )
    n_negatives = _fewest_to_learn_from(data, 0, n_held_out)
    n_positives = _fewest_to_learn_from(data, 1, n_held_out)

    fold_names = np.array(data.fold_names)
    for counts, noun in zip(class_counts.T, _CLASS_NAMES, strict=True):
        if not counts.all():
            log.warning(
                f"No {noun} is in fold {', '.join(fold_names[counts == 0])}. Those rows are scored "
                "and pooled, but such a fold has no AUROC or average precision of its own."
            )

    highest = Settings(*map(max, search.space.values))
    if highest.parts > n_negatives:
        negatives = counted(n_negatives, "negative")
        log.warning(f"With {negatives} to learn from, --parts is lowered to that.")
    if highest.k >= n_positives and highest.fp:
        positives = counted(n_positives, "positive")
        log.warning(f"With {positives} to learn from, --k is lowered to {n_positives - 1}.")


def _fewest_to_learn_from(data: Data, label: int, n_held_out: int) -> int:
    """Return the rows of a class that are left without its fullest folds, or raise if none are."""
    counts = data.table.class_counts[:, label]
    fullest_folds = np.sort(np.argsort(-counts, kind="stable")[:n_held_out])
    n_left = int(counts.sum() - counts[fullest_folds].sum())
    if not n_left:
        noun = _CLASS_NAMES[label]
        names = " or ".join(data.fold_names[fold] for fold in fullest_folds)
        raise InputError(
            f"Every {noun} of {data.path} is in fold {names}, so none is "
            f"left to learn from when that is held out. Spread the {noun}s over more folds."
        )
    return n_left
