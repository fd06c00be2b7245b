"""The steps of hpcgen epistasis that the root takes alone, before and after the search."""

import hashlib
import logging

import numpy as np

from hpcgen import storage
from hpcgen.analyses import devices, mixed_model
from hpcgen.analyses.budget import Budget
from hpcgen.analyses.design import fit_bytes
from hpcgen.analyses.epistasis.jobs import Jobs
from hpcgen.analyses.epistasis.results import NOUNS, Results
from hpcgen.analyses.epistasis.table import ResultTable, TableChunk, row_bytes
from hpcgen.analyses.mixed_model import Given, Model
from hpcgen.analyses.session import LEAST_DISK, Forecast, Session
from hpcgen.analyses.study import Catalogue
from hpcgen.io import tsv
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.null_sample import NullSample
from hpcgen.methods.epistasis.permutations import FEWEST
from hpcgen.methods.epistasis.plans import Plan
from hpcgen.runtime import phases, score_ranges
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.search import Search
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

_OPTIONS = "order", "p_max", "top", "min_distance", "max_r2", "min_cell", "epi2", "je_cellmin"


class Root:
    def __init__(
        self, session: Session, catalogue: Catalogue, jobs: Jobs, crews: list[devices.RankResources]
    ) -> None:
        self._session, self._catalogue, self._jobs, self._crews = session, catalogue, jobs, crews
        self._request, self._results = jobs.request, Results(session, catalogue, jobs)
        self._n_tests = max(1, jobs.n_tests // (jobs.request.phase or (1, 1))[1])
        self._pilot: NullSample | None = None  # of an earlier attempt
        self._resumes = session.resumes
        with session.timing("read"):
            self._given = Given.read(catalogue)

    def describe(self, wanted_threads: int, memory: int) -> None:
        request = self._request
        rules = [f"the best {request.top:,}"] if request.top else []
        rules += [f"those with P <= {request.p_max:g}"] if (request.p_max or 1) < 1 else []
        tests, kept = counted(self._jobs.n_tests, NOUNS[request.order]), " of ".join(rules) or "all"
        phase = "; phase {} of {}".format(*request.phase) if request.phase else ""
        log.info("The %s test of %s, keeping %s%s.", request.test, tests, kept, phase)
        if request.min_distance:
            log.info("Variants less than %g kb apart are not combined.", request.min_distance)
        if request.max_r2 is not None:
            log.info("Variants with an r2 above %g are not combined.", request.max_r2)
        if request.min_cell:
            log.info("A table with a cell of under %d samples is not reported.", request.min_cell)
        if request.screen_p:
            self._describe_adjustment(request.screen_p)
        if request.permutations:
            log.info("Then %s, each a whole search.", counted(request.permutations, "permutation"))
            if request.permutations < FEWEST:
                log.warning("A threshold at 5%% needs at least %d permutations.", FEWEST)
        devices.announce(self._crews, wanted_threads, memory)

    def forecast(
        self, plan: Plan, share: Budget, pilot: NullSample | None, speed: float, memory: int
    ) -> Forecast:
        """speed is in tests a second, of all ranks together."""
        jobs, n_rows, n = self._jobs, self._n_expected(pilot), self._jobs.study.n_samples
        cached = 0 if jobs.device.memory else min(share.cache_bytes, len(jobs.places) * n * 3 // 8)
        records = min(share.record_bytes, 4 * n_rows * jobs.test.record_type.itemsize)
        used = share.n_threads * share.thread_bytes + jobs.costs.shared_bytes + cached + records
        n_searches, n_phases = (
            1 + (self._request.permutations or 0),
            (self._request.phase or (1, 1))[1],
        )
        seconds = n_searches * self._n_tests / speed + n_rows * tsv.SECONDS_A_ROW
        seconds += jobs.n_pilot_pairs * jobs.costs.seconds
        if n_matrices := len(self._given.matrices):
            used, seconds = (
                max(used, fit_bytes(n, n_matrices)),
                seconds + mixed_model.fit_seconds(n, n_matrices),
            )
        size = format_size(n_rows * row_bytes(self._catalogue, jobs.test))
        tasks = counted(-(-jobs.search(plan, share).n_tasks // n_phases), "task")
        used, repeats = used + self._catalogue.nbytes, f", {n_searches:,} times" * (n_searches > 1)
        tests = f"{'about ' * (n_phases > 1)}{self._n_tests:,} in {tasks}{repeats}"
        return self._session.forecast(
            tests, used, memory, seconds, f"about {counted(n_rows, 'row')}, {size}"
        )

    def open_parts(self, plan: Plan) -> Parts:
        """The space that is needed is known only after the pilot."""
        return self._session.open_parts(self._identity(), {"block": plan.block}, lambda: None)

    def fit(self, model: Model, is_stored: bool) -> None:
        names = list(self._given.matrices)
        if not is_stored:
            model.fit(self._given.matrices, self._given.sources, "whitened")
        self._given.matrices.clear()
        (variances := model.variances(names)).announce()
        self._results.facts |= variances.facts(self._catalogue)

    def recall_pilot(self, parts: Parts) -> bool:
        """An adjusted test's is worth storing."""
        test, notes = self._jobs.test, parts.read_notes() if self._request.screen_p else None
        if (
            notes
            and notes["seed"] == self._session.options.seed
            and isinstance(test, ChiSquareTest)
        ):
            self._pilot = NullSample(test, np.array(notes["scores"]), notes["n_tests"])
        return bool(self._pilot)

    def take_pilot(self, pilot: NullSample | None, parts: Parts) -> None:
        if pilot and self._request.screen_p:
            notes = {"scores": pilot.scores.tolist(), "n_tests": pilot.n_tests}
            parts.write_notes(notes | {"seed": self._session.options.seed})
        self._results.take_pilot(pilot := pilot or self._pilot)
        if self._resumes:
            return
        test, n_copies = self._jobs.test, 1 + self._request.plink_output
        n_rows, text_bytes = self._n_expected(pilot), row_bytes(self._catalogue, test)
        needed = LEAST_DISK + n_rows * (text_bytes + test.record_type.itemsize) * n_copies
        if (n_pieces := score_ranges.how_many(n_rows, self._session.comm.size)) > 1:
            needed += n_rows * text_bytes / n_pieces  # a piece stays until it has been copied
        try:
            self._session.require_space(
                needed, "Keep fewer rows with --p-max or --top. " * (needed > 2 * LEAST_DISK)
            )
        except storage.StorageError:
            parts.remove()
            raise

    def table(self, search: Search, permuted: Search | None) -> ResultTable:
        return self._results.table(search, permuted)

    def publish(self, search: Search, table: ResultTable, pieces: list[TableChunk]) -> None:
        facts = self._results.write(search, table, pieces)
        self._session.write_summary(devices.facts(self._crews) | facts)
        search.parts.remove()

    def _describe_adjustment(self, screen_p: float) -> None:
        if self._given.sources:
            log.info("A mixed model with %s, fitted once.", ", ".join(self._given.sources))
            mixed_model.warn_if_binary(self._catalogue)
        if screen_p == 1:
            log.info("Every pair is fitted exactly.")
            return
        log.info(
            "Pairs that a screen gives P <= %g are fitted exactly. This screen can miss pairs: a "
            "higher --screen-p misses fewer, and 1 none.",
            screen_p,
        )
        if self._request.df > 1:
            log.warning("The screen has no dominance, so with --df 4 it misses many pairs.")
        elif screen_p < (self._request.p_max or 1) < 1:
            log.warning("--screen-p is below --p-max, so many pairs will be missed.")

    def _n_expected(self, pilot: NullSample | None) -> int:
        p_max = self._request.p_max or 1
        expected = round(self._n_tests * (pilot.share_passing(p_max) if pilot else p_max))
        return min(expected, self._request.top or expected)

    def _identity(self) -> dict[str, object]:
        jobs, request = self._jobs, self._request
        sets = jobs.places.tobytes() + repr((jobs.scope.n_firsts, jobs.scope.seconds)).encode()
        identity = {
            "the test": f"{jobs.test.name}, version {jobs.test.version}",
            **self._catalogue.fingerprints(),
            **self._given.fingerprints,
            "the sets": hashlib.sha256(sets).hexdigest() if request.set1 else None,
            **{f"--{name.replace('_', '-')}": getattr(request, name) for name in _OPTIONS},
        }
        if_given = {  # a plan's digest covers its keys, and the plans of plain searches lack these
            "the kind of task": request.order > 2 and "tiles of prefixes",
            "--pairs": jobs.pairs is not None and hashlib.sha256(jobs.pairs.tobytes()).hexdigest(),
            "--screen-p": request.screen_p,
            "--df": request.screen_p and request.df,
            "--permutations": request.permutations,
            "--seed": request.permutations and str(self._session.options.seed),
            phases.OPTION: request.phase and list(request.phase),
        }
        return identity | {name: value for name, value in if_given.items() if value}
