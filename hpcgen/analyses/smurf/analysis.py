"""hpcgen smurf cv, train, predict and tune. Each grows what it needs, and scores what it can."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hpcgen import storage
from hpcgen.analyses.smurf import engine, search_space, tuning
from hpcgen.analyses.smurf.data import load
from hpcgen.analyses.smurf.engine import Engine, Workspace
from hpcgen.analyses.smurf.growing import MOST_TASKS_OF_PART, Ensemble, Growth
from hpcgen.analyses.smurf.options import SETTINGS, ExampleInput, SmurfOptions
from hpcgen.analyses.smurf.output import IMPORTANCES, TRIALS, Output
from hpcgen.analyses.smurf.scoring import Pooling, Scoring
from hpcgen.errors import UsageError
from hpcgen.io import models, plots
from hpcgen.kernels.forests import Forest
from hpcgen.methods.smurf.search import BATCH
from hpcgen.run.analysis import Analysis, DiskNeeds, Estimate, output_with_scratch
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_HELD_OUT = {"train": 0, "cv": 1, "tune": 2}  # folds that an ensemble does not see
_ROW_BYTES = 22  # in the result, besides a name


class Smurf(Analysis):
    """The methods stand in the order in which the driver calls them."""

    name = "smurf"
    options: SmurfOptions

    def __init__(self, context: RunContext, examples: ExampleInput, options: SmurfOptions) -> None:
        super().__init__(context, options)
        self._examples = examples
        self._mode = options.mode
        self._model_path = options.model or context.path(".h5")
        if context.options.device == "cuda":
            raise UsageError("hpcgen smurf runs on CPUs only. Leave out --device cuda.")
        if self._mode == "predict" and self._model_path.resolve() == context.path(".h5").resolve():
            raise UsageError(
                f"The run that made {self._model_path} has its results under this --out. "
                "Choose another."
            )
        # What compute() leaves, as far as the mode has it.
        self._trials: list[tuning.Trial] = []
        self._growth: Growth | None = None
        self._scores: tuple[Scoring, Pooling] | None = None

    def output_paths(self) -> Sequence[Path]:
        paths = [self.context.path(suffix) for suffix in (IMPORTANCES, TRIALS, plots.SUFFIX)]
        if self._mode != "train":
            paths.append(self.context.path(".tsv"))
        if self.options.out_file:
            paths.append(self.options.out_file)
        if self._writes_model:
            paths.append(self._model_path)
        return paths

    def input_paths(self) -> Sequence[Path]:
        model = self._model_path if self._mode == "predict" else None
        return [path for path in (*self._examples.files, self._examples.config, model) if path]

    def load(self, budget: Budget) -> None:
        self._model = self.comm.from_root(self._open_model)
        features = self._model.feature_names if self._model else None
        needs_folds = self._mode in ("cv", "tune")
        data = Rooted(self.comm, lambda: load(self.context, self._examples, needs_folds, features))
        self._data = data.value
        self._table = data.share(lambda data: data.table)
        self._search = self.comm.from_root(
            lambda: search_space.search_of(self.options, self._table, self.context.options.seed)
        )
        if not self._model:
            data.do(search_space.check_folds, self._search, _MOST_HELD_OUT[self._mode])
        self._typical = Ensemble.on(self._table, (), search_space.typical(self._search))

    def plan(self) -> Layout:
        return {"most_tasks_of_part": MOST_TASKS_OF_PART}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        self._most_tasks_of_part = layout.get("most_tasks_of_part", 1)  # as in a plan of 0.1.0
        table = self._table
        if self._model:
            grown = []
            n_scoring_nodes = self._model.n_nodes
        else:
            corners = search_space.extremes(self._search)
            grown = [Ensemble.on(table, (), settings) for settings in corners]
            n_scoring_nodes = max(engine.n_nodes(table, ensemble) for ensemble in grown)
        if self._mode == "train":
            n_scoring_nodes = 0
        self._workspace = self.comm.everywhere(
            lambda: Workspace.fit(table, grown, n_scoring_nodes, budget)
        )
        return Allocation(self._workspace.n_threads, budget.n_cores)

    def describe(self) -> None:
        if self._mode == "tune":
            n_settings = counted(self._search.space.size, "setting")
            log.info(f"Each search tries {self._search.n_trials:,} of {n_settings}.")
        elif not self._model:
            log.info(" ".join(f"--{name} {value}" for name, value in self._settings().items()))

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's threads. Only the root has labels, so it times one for all."""
        return n_threads

    def estimate(self, speeds: list[float]) -> Estimate:
        table = self._table
        n_ensembles, n_passes = self._amount_of_work()
        n_new_trees = n_ensembles * self._typical.n_trees
        if self._model:
            tree_seconds = 0.0
            forest = Forest(self._model.trees())
            n_scoring_trees = len(forest)
        else:
            assert self._data.labels is not None
            tree_seconds, forest = engine.time_growing(table, self._data.labels, self._typical)
            n_scoring_trees = self._typical.n_trees
        n_scores = n_passes * table.n_rows
        seconds = n_new_trees * tree_seconds
        seconds += n_scores * n_scoring_trees * engine.time_scoring(table, forest)

        tests = f"{n_scores:,} scores, from about {n_new_trees:,} new trees"
        output = output_with_scratch(*self._disk_bytes())
        return Estimate(tests, self._workspace.used_bytes(table), seconds / sum(speeds), output)

    def fingerprints(self) -> Identity:
        identity = {"the command": f"smurf {self._mode}", **self._data.fingerprints()}
        if self._model:
            return identity | {"the model": self._model.checksums}
        for name, values in zip(SETTINGS, self._search.space.values, strict=True):
            identity[f"--{name}"] = list(values)
        return identity | {
            "--seed": self.context.options.seed,
            "--evaluations": self._search.n_trials,
            "--search": self.options.search == "grid",
            "--optimizer": self.options.optimizer == "gpyopt",
        }

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        differing = {name for name, value in wanted.items() if stored.get(name) != value}
        if differing - {"the folds", "--parts", "--trees"}:
            return []
        advice = []
        if "--parts" in differing and stored.get("--parts") == [100] and not self.options.parts:
            advice.append("It has the default of version 0.1.0: add --parts 100.")
        grid = search_space.PAPERS_GRID
        if "--parts" in differing and stored.get("--parts") == list(grid["parts"]):
            words = (f"--{name} {','.join(map(str, values))}" for name, values in grid.items())
            advice.append(f"It has the paper's grid, as in version 0.1.0: add {' '.join(words)}.")
        if "the folds" in differing and self._data.n_copies:
            advice.append("If it dealt repeated rows apart, as 0.1.0 did, add --split-copies.")
        if "the folds" in differing and self._data.dealt_by == "window":
            advice.append("If it dealt neighbours apart, as 0.1.0 did, add --split-neighbours.")
        return advice

    def disk_needs(self) -> DiskNeeds:
        return DiskNeeds(sum(self._disk_bytes()))

    def compute(self, checkpoint: Checkpoint) -> None:
        table = self._table
        labels = self._data.labels if self.comm.is_root else None
        seed = self.context.options.seed
        forests = Engine(checkpoint, table, labels, self._workspace, seed, self._most_tasks_of_part)
        if model := self._model:  # without folds, every row is in fold 0
            self._scores = forests.score("scores", lambda _: Forest(model.trees()), [(0,)]), {0: 0}
            return

        # An ensemble is grown without each fold, and the final model on every row.
        outer_folds = [] if self._mode == "train" else list(range(len(table.class_counts)))
        if self._writes_model:
            outer_folds.insert(0, tuning.ALL)
        if self._mode == "tune":
            self._trials = tuning.tune(forests, self._search, labels)
            chosen = {fold: trial.settings for fold, trial in tuning.winners(self._trials).items()}
        else:
            chosen = dict.fromkeys(outer_folds, self._search.propose({})[0])
        self._growth = growth = forests.grow(
            Ensemble.on(table, () if fold == tuning.ALL else (fold,), chosen[fold])
            for fold in outer_folds
        )

        # Each row is scored by the ensemble that has not seen its fold.
        if self._mode != "train":
            pooling = {
                ensemble.held_out[0]: number
                for number, ensemble in enumerate(growth.ensembles)
                if ensemble.held_out
            }
            self._scores = forests.score_held_out(growth), pooling

    def write(self, results: Results) -> dict[str, Any]:
        table, growth, labels = self._table, self._growth, self._data.labels
        output = Output(self.context, self._data, self.options, results)
        if self._scores:
            output.scores(*self._scores)
        if self._model:
            output.facts |= {
                "model": str(self._model_path),
                "settings": self._model.about["settings"],
            }
        elif growth and self._writes_model:  # whose ensemble holds out no fold, and so is the first
            output.model(self._model_path, growth, 0)
            output.importances(growth.importances([0]))
        elif growth:
            output.facts["settings"] = self._settings()
            output.importances(growth.importances(list(range(len(growth.ensembles)))))
        if self._trials:
            output.trials(self._trials)
        output.finish()
        return {
            "mode": self._mode,
            "n_rows": table.n_rows,
            "n_features": len(table.features),
            "n_positives": None if labels is None else int((labels == 1).sum()),
            "n_tests": self._amount_of_work()[1] * table.n_rows,
            **({"dealt_by": self._data.dealt_by} if self._data.dealt_by else {}),
            **output.facts,
        }

    @property
    def _writes_model(self) -> bool:
        return self._mode in ("train", "tune")

    def _open_model(self) -> models.Model | None:
        """Root: open the model that is to predict, or check that one may be written."""
        search_space.check_optimizer(self.options)
        path = self._model_path
        if self._mode == "predict":
            return models.Model.open(path)
        if self._writes_model:
            existing_format = storage.format_name(path, even_if_damaged=True)
            if existing_format not in (None, models.FORMAT.name):
                raise UsageError(
                    f"The model would overwrite {path}, which is not one. Choose another name."
                )
        return None

    def _settings(self) -> dict[str, int]:
        """Return the settings to show. Those of cv are as asked: each fold may lower them anew."""
        if self._mode == "cv":
            return asdict(search_space.typical(self._search))
        return asdict(self._typical.settings)

    def _amount_of_work(self) -> tuple[int, int]:
        """Return about how many ensembles are grown, and how often each row is scored."""
        n_folds = len(self._table.class_counts)
        n_trials = self._search.n_trials
        if self._mode != "tune":
            return {"predict": (0, 1), "train": (1, 0), "cv": (n_folds, 1)}[self._mode]
        # Two searches share an inner ensemble if they try the same settings, as on a grid.
        n_inner = math.comb(n_folds, 2) * (1 if n_trials == self._search.space.size else 2)
        return n_trials * (n_inner + n_folds) + n_folds + 1, n_trials * n_folds + 1

    def _disk_bytes(self) -> tuple[int, int]:
        """Return the bytes of the output, and of the checkpoint at its largest."""
        table = self._table
        n_ensembles, n_passes = self._amount_of_work()
        forest_bytes = (
            engine.NODE_BYTES * engine.n_nodes(table, self._typical) if n_ensembles else 0
        )
        output_bytes = _ROW_BYTES * table.n_rows if n_passes else 0
        if self._writes_model:
            output_bytes += forest_bytes
        n_rounds = -(-self._search.n_trials // BATCH)  # after each, its forests are removed
        return output_bytes, (n_ensembles * forest_bytes + 4 * n_passes * table.n_rows) // n_rounds
