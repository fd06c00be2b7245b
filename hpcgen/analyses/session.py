"""What every command does around its work: guard the output, keep the log, write the summary."""

import contextlib
import json
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hpcgen import __version__, storage
from hpcgen.analyses import earlier
from hpcgen.analyses.options import Launch, RunOptions
from hpcgen.analyses.outputs import Outputs
from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.kernels import native
from hpcgen.runtime import resources
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Parts, has_plan, saved_work
from hpcgen.runtime.stopping import TIME_LIMIT
from hpcgen.units import format_duration, format_size

log = logging.getLogger(__name__)

LEAST_DISK = 2**17  # for a plan, a first part, the log and the summary

Forecast = dict[str, str]
T = TypeVar("T")


class Session:
    """One command's use of its --out. Every rank has one, and the root's does the writing."""

    def __init__(self, launch: Launch, options: RunOptions) -> None:
        self.launch, self.options, self.comm = launch, options, launch.comm
        self.stopper = launch.stopper
        self.cleanup = contextlib.ExitStack()  # unwinds at the end of the claim
        self._command = earlier.command_name(launch.command)
        self._outputs = Outputs(options.out, self.stopper, options.dry_run)
        self._saved_before: set[tuple[str, int]] | None = None  # by earlier attempts
        self._is_finished = False
        self._seconds = {"read": 0.0, "compute": 0.0, "write": 0.0}
        self._reading_waits, self._start_up = 0.0, time.monotonic() - launch.started
        self._spent_before, self._rank_seconds = dict(self.comm.spent), list[dict[str, float]]()
        self.stopper.last_compiled = native.last_compiled
        self.stopper.abort_status = self._abort_status
        if options.time_limit is not None:
            self.stopper.deadline = launch.started + options.time_limit

    def path(self, suffix: str) -> Path:
        return Path(f"{self.options.out}{suffix}")

    @contextlib.contextmanager
    def claim(
        self, suffixes: Sequence[str], inputs: Sequence[Path], others: Sequence[Path] = ()
    ) -> Iterator[None]:
        """Check and lock the output, and keep the log. others are outputs with their own names."""
        outputs = [*map(self.path, [*suffixes, ".json"]), *others]
        with self._outputs:
            try:
                with self.cleanup:
                    try:
                        saved = self.comm.on_root(lambda: self._open(outputs, inputs))
                        self._saved_before = self.comm.broadcast(saved)
                        yield
                    except StoppedEarly:
                        self._refuse_a_futile_stop()
                        raise
                    except HpcgenError:  # which may only be a symptom of the lost lock
                        with self.stopper.saving():
                            self.comm.on_root(self._outputs.require_lock)
                        raise
            except BaseException as error:
                label = "" if isinstance(error, StoppedEarly) else "Error: "
                log.error("%s%s", label, str(error) or repr(error), extra={"on_console": False})
                raise

    def claim_more(self, suffixes: Sequence[str]) -> None:
        """On the root: claim outputs whose names were not known until the input was read."""
        self._outputs.add([self.path(suffix) for suffix in suffixes])

    def resources(self) -> tuple[Communicator, int, int]:
        """The ranks of this node, and this one's cores and memory. Every rank must call it."""
        node, options = self.comm.node(), self.options
        own_share = resources.default_threads(node)
        return node, options.threads or own_share, options.memory or resources.default_memory(node)

    def open_parts(
        self, identity: dict[str, Any], layout: dict[str, int], check_space: Callable[[], None]
    ) -> Parts:
        """An estimate of the space must not stand between a user and work already done."""
        if not self.resumes:
            check_space()
            self.start_log_afresh()
        if self._outputs.replaces(self.path(".tsv")):
            log.info("%s is from an earlier run, until this one ends.", self.path(".tsv"))
        return Parts.open(self.path(".parts"), identity, layout, self.options.restart)

    @property
    def resumes(self) -> bool:
        """Before the parts are opened."""
        return has_plan(self.path(".parts")) and not self.options.restart

    def forecast(
        self, tests: str, used: float, memory: int, seconds: float, output: str
    ) -> Forecast:
        if has_plan(folder := self.path(".parts")):
            log.info("%s holds unfinished work. The forecast is for the whole job.", folder)
        return {
            "Tests": tests,
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(seconds)}, launched like this",
            "Output": output,
        }

    def scratch_file(self) -> Path:
        """A hidden name beside the output, removed with this claim or after a kill the next."""
        path = self._outputs.scratch_path()
        self.cleanup.callback(path.unlink, missing_ok=True)
        return path

    def scratch_folder(self) -> Path:
        """Likewise, a folder."""
        path = self._outputs.scratch_path()
        with storage.writing(path):
            path.mkdir()
        self.cleanup.callback(shutil.rmtree, path, ignore_errors=True)
        return path

    @contextlib.contextmanager
    def writing_results(self, *stale: str) -> Iterator[Callable[[str], Path]]:
        """Yields draft(suffix). No file appears until all are written; see also forget_earlier."""
        with self.timing("write"), contextlib.ExitStack() as drafts:
            yield lambda suffix: drafts.enter_context(storage.publishing(self.path(suffix)))
            self.forget_earlier(".json", *stale)

    def has_lost_lock(self) -> bool:
        """Return whether another run has taken over the output, whose files are then its own."""
        return self._outputs.has_lost_lock()

    def note_export(self, path: Path, draft: Path) -> None:
        """Let later runs know a finished draft for ours, though it has another program's format."""
        self._outputs.note_export(path, draft)

    def commit(self) -> None:
        """Check for the last time that the results may replace what is there, and stop no more."""
        self._outputs.confirm()
        self.stopper.see_it_through()

    def forget_earlier(self, *suffixes: str) -> None:
        """Commit, and remove what describes the results that are about to be replaced."""
        self.commit()
        if other := self._other_run():
            other.keep()
        for suffix in suffixes:
            self.path(suffix).unlink(missing_ok=True)

    def stand_for(self, analysis: str | None) -> None:
        """For gather, whose earlier results are its own only if they are of the same analysis."""
        self._command = earlier.command_name(self.launch.command, analysis)

    def _other_run(self) -> earlier.Run | None:
        """That of PREFIX.json, if it was of another command."""
        run = earlier.Run.under(str(self.options.out))
        return run if run and run.command != self._command else None

    def start_log_afresh(self) -> None:
        """Until this is called, the log of an earlier run is kept above this run's."""
        self._outputs.drop_earlier_logs()

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start, waited = time.monotonic(), self.comm.spent["wait"]
        yield
        self._seconds[stage] += time.monotonic() - start
        self._reading_waits += (self.comm.spent["wait"] - waited) * (stage == "read")

    def until_interrupted(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.stopper.check()
            yield item

    def then_commit(self, blocks: Iterable[T]) -> Iterator[T]:
        """Pass blocks on to a writer that publishes its own file, and commit after the last."""
        yield from blocks
        self.commit()

    def gather_times(self) -> None:
        """Every rank calls this once only the root has more to do."""
        self._rank_seconds = self.comm.gather(self._own_seconds())

    def _own_seconds(self) -> dict[str, float]:
        """Where this rank's time has gone."""
        spent = {name: own - self._spent_before[name] for name, own in self.comm.spent.items()}
        seconds = {"start": self._start_up, "read": self._seconds["read"] - self._reading_waits}
        seconds |= {"wait": spent["wait"], "write": spent["write"] + self._seconds["write"]}
        rest = time.monotonic() - self.launch.started - sum(seconds.values())
        return seconds | {"compute": max(0, rest)}

    def require_space(self, n_bytes: float, cure: str = "") -> None:
        folder = self.options.out.parent
        if n_bytes > (free := shutil.disk_usage(folder).free):
            raise storage.StorageError(
                f"The output needs about {format_size(n_bytes)} of disk space, but the folder "
                f"{folder} has {format_size(free)} free. {cure}"
                "Free some space, or choose another --out."
            )

    def write_summary(self, facts: dict[str, Any]) -> None:
        seconds = self._seconds | {"total": time.monotonic() - self.launch.started}
        summary = {
            "version": __version__,
            "command": self.launch.command,
            "ranks": self.comm.size,
            **facts,
            "peak_memory": resources.peak_memory(),
            "seconds": {stage: round(value, 4) for stage, value in seconds.items()},
        }
        if ranks := self._rank_seconds:
            ranks[0] = self._own_seconds()
            for own in ranks[1:]:
                own["wait"] += max(0, seconds["total"] - sum(own.values()))
            summary["rank_seconds"] = {
                name: [round(own[name], 4) for own in ranks] for name in ranks[0]
            }
        path, other = self.path(".json"), self._other_run()
        if other and other.results and self._command == "convert":  # which replaces none of them
            path = Path(f"{earlier.spare_prefix(other.prefix, self._command)}.json")
            log.info("%s.json is an analysis's, so this summary is %s.", other.prefix, path)
        elif other:
            other.keep()
        with storage.publishing(path) as draft:
            draft.write_text(json.dumps(summary, indent=2) + "\n")
        self._is_finished = True
        log.info("Done in %s.", format_duration(seconds["total"]))

    def _open(self, outputs: Sequence[Path], inputs: Sequence[Path]) -> set[tuple[str, int]]:
        """Check and lock the outputs, and return the work that earlier attempts have saved."""
        self._outputs.check(outputs, inputs)
        if self.path(".h5") in outputs:
            earlier.refuse_to_replace_data(self.path(".h5"), self._command)
        self._outputs.lock(self.launch.command)
        return saved_work(self.path(".parts"))

    def _has_saved_work(self) -> bool:
        """Return whether this attempt has brought the run any nearer to its end."""
        if self._saved_before is None:
            return False
        return bool(saved_work(self.path(".parts")) - self._saved_before)

    def _refuse_a_futile_stop(self) -> None:
        """On every rank: raise an error in place of a stop after which a rerun would not help.

        A script that requeues itself on status 75 would otherwise do so for ever.
        """
        reasons = set(self.comm.gather(self.stopper.reason())) - {None}

        def judge() -> None:
            self._outputs.require_lock()
            if reasons == {TIME_LIMIT} and not self._has_saved_work():
                limit = format_duration(self.options.time_limit or 0)
                goal = "make the forecast" if self.options.dry_run else "save anything"
                raise HpcgenError(
                    f"A --time-limit of {limit} is too short to {goal}, since the step under way "
                    "cannot be resumed part-way. Run the command again with a longer limit."
                )

        with self.stopper.saving():
            self.comm.on_root(judge)

    def _abort_status(self) -> int:
        return 0 if self._is_finished else self.stopper.stop_status(self._has_saved_work())


def with_scratch(output: int, scratch: int) -> str:
    """For a forecast."""
    return f"about {format_size(output)}, and {format_size(scratch)} more until the end"
