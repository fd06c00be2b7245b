"""PREFIX.log: what every attempt printed."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hpcgen import storage

_COMMAND = re.compile(rb"\nhpcgen ([a-z]+)")


class LogFile(logging.Handler):
    """Appends the log's records to a file. Only the owner of the output's lock may use it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        with storage.writing(path):
            self._file = path.open("ab", buffering=0)
        self._start = 0  # the offset at which this run's text begins

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Within this context, append all of hpcgen's log records to the file."""
        self._start = self._file.seek(0, os.SEEK_END)
        logger = logging.getLogger("hpcgen")
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)

    def drop_earlier_runs(self) -> None:
        """Keep only this run's text, unless another command's results are still there."""
        if not self._start:
            return
        with storage.writing(self._path), self._path.open("rb") as file:
            earlier = file.read(self._start)
            current = file.read()
            if commands_in(earlier) == commands_in(current):
                self._file.truncate(0)
                self._file.write(current)
        self._start = 0

    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        with contextlib.suppress(OSError):  # a full disk is reported where results are written
            self._file.write(f"{label}{record.getMessage()}\n".encode(errors="backslashreplace"))

    def close(self) -> None:
        self._file.close()
        super().close()


def commands_in(text: bytes) -> set[str]:
    """Return the commands that a log tells of, such as `kinship`."""
    return {name.decode() for name in _COMMAND.findall(text)}
