"""Messages name the caller's arguments, and not the temporary files that stand for them."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from hpcgen.errors import HpcgenError

IN_MEMORY = "python:"  # for users, in place of the temporary folder


class _Renamer(logging.Handler):
    """Rewrites a record for the handlers after it. A logger's filter would miss its children's."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def rename(self, text: str) -> str:
        """An argument's file is called by its keyword; the output's are `result.*`."""
        text = re.sub(rf"{re.escape(str(self._folder))}/(?!result)(\w+)(\.h5|\.npy)?", r"\1", text)
        text = text.replace(f"{self._folder}/", IN_MEMORY)
        return text.replace(str(self._folder), str(self._folder.parent))

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = self.rename(record.getMessage()), ()


@contextlib.contextmanager
def naming_arguments(folder: Path) -> Iterator[None]:
    logger, renamer = logging.getLogger("hpcgen"), _Renamer(folder)
    logger.handlers.insert(0, renamer)  # before any of the caller's
    try:
        yield
    except HpcgenError as error:
        raise type(error)(renamer.rename(str(error))) from None
    finally:
        logger.removeHandler(renamer)
