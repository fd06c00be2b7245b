"""One command's launch, options and hold on its --out, which every step of a run is given."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hpcgen import __version__, storage
from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.kernels import native
from hpcgen.run import earlier
from hpcgen.run.options import Launch, RunOptions
from hpcgen.run.outputs import Outputs
from hpcgen.run.timing import Stopwatch
from hpcgen.runtime import resources
from hpcgen.runtime.parts import has_plan, saved_work
from hpcgen.runtime.stopping import TIME_LIMIT
from hpcgen.units import format_duration, format_size

log = logging.getLogger(__name__)

T = TypeVar("T")

Paths = Callable[[], Sequence[Path]]  # which only the root calls


class RunContext:
    """Every rank has one, and the root's does the writing."""

    def __init__(self, launch: Launch, options: RunOptions) -> None:
        self.launch = launch
        self.options = options
        self.comm = launch.comm
        self.stopper = launch.stopper
        self.stopwatch = Stopwatch(launch)
        self.outputs = Outputs(options.out, self.stopper, options.dry_run)
        self.cleanup = contextlib.ExitStack()  # unwinds at the end of the claim
        self._command = earlier.command_name(launch.command)
        self._saved_before: set[tuple[str, int]] | None = None  # by earlier attempts
        self._is_finished = False

        self.stopper.last_compiled = native.last_compiled
        self.stopper.abort_status = self._abort_status
        if options.time_limit is not None:
            self.stopper.deadline = launch.started + options.time_limit

    def path(self, suffix: str) -> Path:
        """Return the name of an output."""
        return Path(f"{self.options.out}{suffix}")

    @property
    def parts_path(self) -> Path:
        return self.path(".parts")

    @property
    def will_resume(self) -> bool:
        """Whether there is unfinished work to take up. Ask before the checkpoint is opened."""
        return has_plan(self.parts_path) and not self.options.restart

    @contextlib.contextmanager
    def claim(self, outputs: Paths, inputs: Paths) -> Iterator[None]:
        """Check and lock the outputs, and keep the log until the end. All ranks enter this."""
        with self.outputs:
            try:
                with self.cleanup:
                    try:
                        self._saved_before = self.comm.from_root(
                            lambda: self._lock(outputs(), inputs())
                        )
                        yield
                    except StoppedEarly:
                        self._refuse_a_futile_stop()
                        raise
                    except HpcgenError:  # which may only be a symptom of the lost lock
                        with self.stopper.saving():
                            self.comm.on_root(self.outputs.require_lock)
                        raise
            except BaseException as error:
                label = "" if isinstance(error, StoppedEarly) else "Error: "
                log.error("%s%s", label, str(error) or repr(error), extra={"on_console": False})
                raise

    def scratch_file(self) -> Path:
        """Return a hidden name beside the output, which this run or else the next removes."""
        path = self.outputs.scratch_path()
        self.cleanup.callback(path.unlink, missing_ok=True)
        return path

    def scratch_folder(self) -> Path:
        """Make a hidden folder beside the output, which this run or else the next removes."""
        path = self.outputs.scratch_path()
        with storage.writing(path):
            path.mkdir()
        self.cleanup.callback(shutil.rmtree, path, ignore_errors=True)
        return path

    def require_space(self, n_bytes: float, cure: str = "") -> None:
        """Raise unless the output's disk has so much free. A cure is a sentence of advice."""
        folder = self.options.out.parent
        free = shutil.disk_usage(folder).free
        if n_bytes > free:
            advice = " ".join(filter(None, [cure, "Free some space, or choose another --out."]))
            raise storage.StorageError(
                f"The output needs about {format_size(n_bytes)} of disk space, but the folder "
                f"{folder} has {format_size(free)} free. {advice}"
            )

    def until_stopped(self, items: Iterable[T]) -> Iterator[T]:
        """Pass items on, and raise before the next if the run must stop."""
        for item in items:
            self.stopper.check()
            yield item

    def commit(self) -> None:
        """Check for the last time that the results may replace what is there.

        From here on, a signal or a time limit no longer stops the run.
        """
        self.outputs.confirm()
        self.stopper.see_it_through()

    def then_commit(self, blocks: Iterable[T]) -> Iterator[T]:
        """Pass blocks on to a writer that publishes its own file, and commit after the last."""
        yield from blocks
        self.commit()

    def keep_other_commands_results(self) -> None:
        """If PREFIX.json is another command's, give its files second names."""
        if other := self._other_run():
            other.keep()

    def stand_for(self, analysis: str | None) -> None:
        """Note which analysis this run of gather is joining.

        It then counts as another command than a gather of any other, whose results it keeps.
        """
        self._command = earlier.command_name(self.launch.command, analysis)

    def write_summary(self, facts: dict[str, Any]) -> dict[str, Any]:
        """Write PREFIX.json, which marks the run as finished, and return what it holds."""
        summary: dict[str, Any] = {
            "version": __version__,
            "command": self.launch.command,
            "ranks": self.comm.size,
            **facts,
            "peak_memory": resources.peak_memory(),
            **self.stopwatch.facts(),
        }
        path = self.path(".json")
        other = self._other_run()
        if other and other.results and self._command == "convert":
            # convert replaces none of an analysis's results, so it leaves their summary too.
            path = Path(f"{earlier.spare_prefix(other.prefix, self._command)}.json")
            log.info("%s.json is an analysis's, so this summary is %s.", other.prefix, path)
        elif other:
            other.keep()

        text = json.dumps(summary, indent=2) + "\n"
        with storage.publishing(path) as draft:
            draft.write_text(text)
        self._is_finished = True
        log.info("Done in %s.", format_duration(summary["seconds"]["total"]))
        if "finding" in summary:
            log.info("%s", summary["finding"])
        return json.loads(text)

    def _other_run(self) -> earlier.Run | None:
        """Return the run that PREFIX.json tells of, if it was of another command."""
        run = earlier.Run.under(str(self.options.out))
        return run if run and run.command != self._command else None

    def _lock(self, outputs: Sequence[Path], inputs: Sequence[Path]) -> set[tuple[str, int]]:
        """Check and lock the outputs, and return the work that earlier attempts have saved."""
        self.outputs.check([*outputs, self.path(".json")], inputs)
        if self.path(".h5") in outputs:
            earlier.refuse_to_replace_data(self.path(".h5"), self._command)
        self.outputs.lock(self.launch.command)
        return saved_work(self.parts_path)

    def _has_saved_work(self) -> bool:
        """Return whether this attempt has brought the run any nearer to its end."""
        if self._saved_before is None:
            return False
        return bool(saved_work(self.parts_path) - self._saved_before)

    def _refuse_a_futile_stop(self) -> None:
        """On every rank: raise an error in place of a stop after which a rerun would not help.

        A script that requeues itself on status 75 would otherwise do so for ever.
        """
        reasons = set(self.comm.gather(self.stopper.reason())) - {None}

        def judge() -> None:
            self.outputs.require_lock()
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
