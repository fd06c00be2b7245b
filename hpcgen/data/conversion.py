"""Converting an input that cannot be read in any order, once, to an HDF5 file that can."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from hpcgen import storage
from hpcgen.errors import InputError, StoppedEarly
from hpcgen.io import hdf5
from hpcgen.io.request import Request
from hpcgen.run.context import RunContext
from hpcgen.runtime.parts import has_plan
from hpcgen.runtime.progress import Progress
from hpcgen.units import MIB

log = logging.getLogger(__name__)

# A command that fails leaves a converted file of at least this size, for the corrected command.
_WORTH_KEEPING = 16 * MIB


class ReadProgress:
    """Shows the progress of one pass over an input, and ends the pass if the run must stop."""

    def __init__(self, context: RunContext, path: Path) -> None:
        self._stopper = context.stopper
        self._megabytes = max(1, path.stat().st_size if path.is_file() else 0) / 1e6
        self.progress = Progress("MB", self._megabytes, context.options.quiet)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Show the progress while the pass runs, and then check once more for a request to stop.

        Ctrl-C also ends the program that feeds a pipe, so a pass can reach the end of an input that
        was cut short.
        """
        with self.progress:
            yield
        self._stopper.check()

    def report(self, share_read: float) -> None:
        self.progress.advance(share_read * self._megabytes - self.progress.done)
        self._stopper.check()


class Conversion:
    """Says where an input is converted to, and whether an earlier attempt has done that.

    A conversion that is kept lies in PREFIX.parts/ until the run ends. Any other is scratch.
    """

    def __init__(
        self,
        context: RunContext,
        name: str,
        format: str,
        files: list[Path],
        keep: bool,
        request: Request,
    ) -> None:
        """Prepare to convert `files`, which have this format and are read as `request` says.

        `name` is the converted file's name in PREFIX.parts/. `keep` asks for it to be kept there,
        so that a later attempt need not convert again.
        """
        if request.options.map:
            files = [*files, request.options.map]
        self.kept_path = context.parts_path / name
        self.origin = _origin(format, files, request)
        self._context = context
        self._source = files[0]
        # A pipe's conversion could never be used again, and the kept file may itself be the input.
        keep = keep and all(map(Path.is_file, files))
        keep = keep and self.kept_path.resolve() not in map(Path.resolve, files)
        self._keeps = keep and not context.options.dry_run
        self._may_reuse = keep and not context.options.restart
        if self._keeps:
            context.cleanup.push(self._tidy)

    def is_done(self, kind: storage.Hdf5Format) -> bool:
        """Return whether an earlier attempt has left a conversion of these same files."""
        try:
            if not self._may_reuse or hdf5.read_origin(self.kept_path, kind) != self.origin:
                return False
        except storage.NewerFormatError:
            raise
        except InputError:
            return False
        log.info(
            "Reading %s, which an earlier run converted from %s.", self.kept_path, self._source
        )
        return True

    def begin(self) -> Path:
        """Return the file to convert into."""
        path = self.kept_path if self._keeps else self._context.scratch_file()
        with storage.writing(path.parent):
            path.parent.mkdir(exist_ok=True)
        storage.remove_drafts(path)
        self._context.cleanup.callback(self._remove_drafts, path)  # if a stop leaves one behind
        log.info("Converting %s to HDF5%s.", self._source, f", as {path}" if self._keeps else "")
        return path

    def _remove_drafts(self, path: Path) -> None:
        if not self._context.outputs.has_lost_lock():
            storage.remove_drafts(path)

    def _tidy(self, failure: type | None, *_: object) -> None:
        """At the end of the run, remove the kept file unless another attempt would gain from it."""
        folder = self.kept_path.parent
        with contextlib.suppress(OSError):
            if has_plan(folder) or self._context.outputs.has_lost_lock():
                return
            with contextlib.suppress(FileNotFoundError):
                is_small = self.kept_path.stat().st_size < _WORTH_KEEPING
                if not failure or (is_small and not issubclass(failure, StoppedEarly)):
                    self.kept_path.unlink()
            folder.rmdir()


def _origin(format: str, files: list[Path], request: Request) -> str:
    """Return a text that changes if the files do, or the options that say how to read them."""
    if not all(map(Path.is_file, files)):
        return "a pipe"
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    choices = vars(request.options) | {"pheno_name": request.trait_name}
    chosen = [f"{keyword}={value}" for keyword, value in choices.items() if value]
    return json.dumps([format, [str(path.resolve()) for path in files], stamps, *chosen])
