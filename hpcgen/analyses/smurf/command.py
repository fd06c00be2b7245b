"""The four commands. Each grows what it needs, scores what it can, and writes."""

import contextlib
import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from hpcgen import storage
from hpcgen.analyses import devices
from hpcgen.analyses.options import ExampleInput, Launch, Learning, RunOptions
from hpcgen.analyses.session import LEAST_DISK, Forecast, Session, with_scratch
from hpcgen.analyses.smurf import engine, settling, tuning
from hpcgen.analyses.smurf.data import Data, load
from hpcgen.analyses.smurf.engine import Budget, Engine
from hpcgen.analyses.smurf.growing import Ensemble, Growth
from hpcgen.analyses.smurf.results import IMPORTANCES, TRIALS, Results
from hpcgen.analyses.smurf.scoring import Pooling, Scoring
from hpcgen.errors import UsageError
from hpcgen.io import models, plots
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.forests import Forest
from hpcgen.methods.smurf.search import BATCH, Search
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import Parts
from hpcgen.units import counted

log = logging.getLogger(__name__)

_HELD_OUT = {"train": 0, "cv": 1, "tune": 2}  # the most folds that an ensemble does not see
_ROW_BYTES = 22  # in the result, besides a name


@dataclass(frozen=True)
class _Outcome:
    growth: Growth | None = None
    scoring: Scoring | None = None
    pooling: Pooling | None = None
    trials: list[tuning.Trial] | None = None


def smurf(
    launch: Launch, given: ExampleInput, request: Learning, options: RunOptions
) -> Forecast | None:
    """A dry run returns its forecast, on the root."""
    comm, session, mode = launch.comm, Session(launch, options), request.mode
    if options.device == "cuda":
        raise UsageError("hpcgen smurf runs on CPUs only. Leave out --device cuda.")
    model_path = request.model or session.path(".h5")
    if mode == "predict" and model_path.resolve() == session.path(".h5").resolve():
        raise UsageError(
            f"The run that made {model_path} has its results under this --out. Choose another."
        )
    inputs = [*given.files, *filter(None, [request.config]), *[model_path] * (mode == "predict")]
    others = [*filter(None, [request.out_file]), *[model_path] * (mode in ("train", "tune"))]
    suffixes = [IMPORTANCES, TRIALS, plots.SUFFIX]
    if mode != "train":
        suffixes.append(".tsv")
    with session.claim(suffixes, inputs, others), threadpool_limits(1):
        _, n_cores, memory = session.resources()
        model = comm.broadcast(comm.on_root(lambda: _open_model(request, model_path)))
        wanted = model.feature_names if model else None
        with session.timing("read"):
            data = Rooted(comm, lambda: load(session, given, mode in ("cv", "tune"), wanted))
        sheet, labels = data.share(lambda own: own.sheet), data.do(lambda own: own.labels)
        search = data.share(lambda own: settling.search_of(request, own.sheet, options.seed))
        grown = [] if model else [Ensemble.on(sheet, (), own) for own in settling.extremes(search)]
        root = data.derive(lambda own: _Root(session, own, request, search, model, model_path))
        n_nodes = model.n_nodes if model else max(engine.n_nodes(sheet, own) for own in grown)
        budget = comm.everywhere(
            lambda: Budget.fit(sheet, grown, n_nodes * (mode != "train"), n_cores, memory)
        )
        crews = comm.gather(devices.RankResources("cpu", CpuDevice().model, budget.n_threads))
        root.do(_Root.describe, crews, n_cores, memory)
        if options.dry_run:
            return root.do(_Root.forecast, crews, budget)

        worker = Engine(session, sheet, labels, budget, root.share(_Root.open_parts))
        with session.timing("compute"):
            if model:
                scoring = worker.score("scores", lambda _: Forest(model.trees()), [(0,)])
                outcome = _Outcome(None, scoring, {0: 0})
            else:
                trials = tuning.tune(worker, search, labels) if mode == "tune" else None
                outcome = _learn(worker, search, mode, trials)
        session.gather_times()
        root.do(_Root.publish, outcome, crews, worker.parts)
    return None


def _open_model(request: Learning, path: Path) -> models.Model | None:
    settling.check_optimizer(request)
    if request.mode == "predict":
        return models.Model.open(path)
    name = storage.format_name(path, even_if_damaged=True) if request.mode != "cv" else None
    if name not in (None, models.FORMAT.name):
        raise UsageError(
            f"The model would overwrite {path}, which is not one. Choose another name."
        )
    return None


def _learn(
    worker: Engine, search: Search, mode: str, trials: list[tuning.Trial] | None
) -> _Outcome:
    sheet = worker.sheet
    outers = [tuning.ALL] * (mode != "cv") + list(range(len(sheet.census))) * (mode != "train")
    best = tuning.winners(trials or [])
    chosen = [best[outer].settings if best else search.propose({})[0] for outer in outers]
    growth = worker.grow(
        Ensemble.on(sheet, (outer,) * (outer != tuning.ALL), own)
        for outer, own in zip(outers, chosen, strict=True)
    )
    if mode == "train":
        return _Outcome(growth)
    pooling = {own.held_out[0]: i for i, own in enumerate(growth.ensembles) if own.held_out}
    return _Outcome(growth, worker.score_held_out(growth), pooling, trials)


@dataclass
class _Root:
    session: Session
    data: Data
    request: Learning
    search: Search
    model: models.Model | None
    model_path: Path

    def __post_init__(self) -> None:
        if not self.model:
            settling.check_folds(self.data, self.search, _HELD_OUT[self.request.mode])
        self._typical = Ensemble.on(self.data.sheet, (), settling.typical(self.search))
        is_cv = self.request.mode == "cv"  # whose folds may each lower them in their own way
        self._settings = asdict(settling.typical(self.search) if is_cv else self._typical.settings)

    def describe(self, crews: list[devices.RankResources], n_cores: int, memory: int) -> None:
        search, mode = self.search, self.request.mode
        if mode == "tune":
            settings = counted(search.space.size, "setting")
            log.info(f"Each search tries {search.n_trials:,} of {settings}.")
        elif not self.model:
            log.info(" ".join(f"--{name} {own}" for name, own in self._settings.items()))
        devices.announce(crews, n_cores, memory)

    def forecast(self, crews: list[devices.RankResources], budget: Budget) -> Forecast:
        sheet, labels, (n_ensembles, n_passes) = self.data.sheet, self.data.labels, self._work()
        n_trees, each, forest = n_ensembles * self._typical.n_trees, 0.0, None
        if self.model:
            forest = Forest(self.model.trees())
        else:
            assert labels is not None
            each, forest = engine.time_growing(sheet, labels, self._typical)
        n_visits = n_passes * sheet.n_rows * (len(forest) if self.model else self._typical.n_trees)
        seconds = n_trees * each + n_visits * engine.time_scoring(sheet, forest)
        output, scratch = self._disk_bytes()
        seconds /= sum(own.n_threads for own in crews)
        tests = f"{n_passes * sheet.n_rows:,} scores, from about {n_trees:,} new trees"
        return self.session.forecast(
            tests, budget.used(sheet), budget.memory, seconds, with_scratch(output, scratch)
        )

    def open_parts(self) -> Parts:
        session, request, needed = self.session, self.request, LEAST_DISK + sum(self._disk_bytes())
        identity = {"the command": f"smurf {request.mode}", **self.data.fingerprints()}
        if self.model:
            identity["the model"] = self.model.checksums
        else:
            values = zip(asdict(self._typical.settings), self.search.space.values, strict=True)
            identity |= {f"--{name}": list(own) for name, own in values}
            identity |= {"--seed": session.options.seed, "--evaluations": self.search.n_trials}
            identity |= {
                "--search": request.search == "grid",
                "--optimizer": request.optimizer == "gpyopt",
            }
        return session.open_parts(identity, {}, lambda: session.require_space(needed))

    def publish(self, outcome: _Outcome, crews: list[devices.RankResources], parts: Parts) -> None:
        session, sheet, growth = self.session, self.data.sheet, outcome.growth
        with session.timing("write"), contextlib.ExitStack() as drafts:
            results = Results(session, self.data, self.request, drafts, {"n_results": 0})
            if outcome.scoring and outcome.pooling:
                results.scores(outcome.scoring, outcome.pooling)
            if growth and self.request.mode == "cv":
                results.facts["settings"] = self._settings
                results.importances(growth.importances(list(range(len(growth.ensembles)))))
            elif growth:
                results.model(self.model_path, growth, 0)
                results.importances(growth.importances([0]))
            elif self.model:
                results.facts |= {
                    "model": str(self.model_path),
                    "settings": self.model.about["settings"],
                }
            if outcome.trials:
                results.trials(outcome.trials)
            results.finish()
        labels = self.data.labels
        sizes = {"n_rows": sheet.n_rows, "n_features": len(sheet.features)}
        session.write_summary(
            {"analysis": "smurf", "mode": self.request.mode, **devices.facts(crews), **sizes}
            | {"n_positives": None if labels is None else int((labels == 1).sum())}
            | {"n_tests": self._work()[1] * sheet.n_rows, **results.facts}
        )
        parts.remove()

    def _work(self) -> tuple[int, int]:
        """About how many ensembles are grown, and how often each row is scored."""
        n_folds, n_trials = len(self.data.sheet.census), self.search.n_trials
        n_inner = math.comb(n_folds, 2) * (1 if n_trials == self.search.space.size else 2)
        return {
            "predict": (0, 1),
            "train": (1, 0),
            "cv": (n_folds, 1),
            "tune": (n_trials * (n_inner + n_folds) + n_folds + 1, n_trials * n_folds + 1),
        }[self.request.mode]

    def _disk_bytes(self) -> tuple[int, int]:
        """Of the output, and of the parts at their largest."""
        sheet, mode, (n_ensembles, n_passes) = self.data.sheet, self.request.mode, self._work()
        forest = engine.NODE_BYTES * engine.n_nodes(sheet, self._typical) if n_ensembles else 0
        n_rounds = -(-self.search.n_trials // BATCH)
        output = _ROW_BYTES * sheet.n_rows * bool(n_passes) + forest * (mode in ("train", "tune"))
        return output, (n_ensembles * forest + 4 * n_passes * sheet.n_rows) // n_rounds
