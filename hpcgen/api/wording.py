"""Rewords messages for a Python caller, who knows keywords and not the command line's flags."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from hpcgen.errors import HpcgenError
from hpcgen.options import OneOf, Option

# Text in backticks is another program's command, and text in quotes is the user's. Both stay. A
# flag may be followed by a value: a number, a size, or one of the few words that messages give it.
_QUOTED_OR_FLAG = re.compile(
    r"`[^`]*`|(?<!\w)'[^']*'"
    r"|(?<![^\s(])--(?P<flag>[a-z][a-z0-9-]*)"
    r"(?: (?P<value>-?\d(?:[\w,/+-]|\.(?=\d))*|[a-z][a-z0-9-]*))?"
)


class Rewording(logging.Handler):
    """Turns flags such as `--top 5` into keywords such as `top=5`, in errors and in the log.

    It is a handler that rewrites each record for the handlers after it. A filter on the logger
    would not see the records of its child loggers.
    """

    def __init__(self, options: Mapping[str, Option], scratch: Path | None) -> None:
        """options are the command's, by keyword. scratch is the folder that stands for `out`."""
        super().__init__()
        self._options = options
        self._scratch = scratch

    def reword(self, message: str) -> str:
        if self._scratch:
            message = message.replace(f"{self._scratch}/", "python:")
            message = message.replace(str(self._scratch), str(self._scratch.parent))
        return _QUOTED_OR_FLAG.sub(self._as_keyword, message)

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "on_console", True):  # the others, such as the command, are for the file
            record.msg = self.reword(record.getMessage())
            record.args = ()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Meanwhile, reword the log and any error."""
        logger = logging.getLogger("hpcgen")
        logger.handlers.insert(0, self)  # before any of the caller's
        try:
            yield
        except HpcgenError as error:
            raise type(error)(self.reword(str(error))) from None
        finally:
            logger.removeHandler(self)

    def _as_keyword(self, found: re.Match[str]) -> str:
        keyword = (found["flag"] or "").replace("-", "_")
        value = found["value"]
        if keyword not in self._options:
            return found[0]
        parse = self._options[keyword].parse
        if parse is not None and value:
            if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value):
                return f"{keyword}={value}"
            if not value[0].isalpha() or (isinstance(parse, OneOf) and value in parse.choices):
                return f"{keyword}={value!r}"
        name = f"{keyword}=True" if parse is None else keyword
        return f"{name} {value}" if value else name  # that was only the sentence's next word
