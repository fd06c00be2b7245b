"""The log on the root's console: notes on standard output, warnings on standard error."""

import contextlib
import logging
from functools import partial

import click


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "on_console", True):
            is_warning = record.levelno >= logging.WARNING
            with contextlib.suppress(OSError, UnicodeError):  # a closed pipe must not end a run
                click.echo(
                    ("Warning: " if is_warning else "") + record.getMessage(), err=is_warning
                )


def show_log(is_root: bool, quiet: bool) -> None:
    """Until the command ends."""
    logger, context = logging.getLogger("hpcgen"), click.get_current_context()
    handler = (
        _Console(logging.WARNING if quiet else logging.INFO) if is_root else logging.NullHandler()
    )
    context.call_on_close(partial(logger.setLevel, logger.level))
    context.call_on_close(partial(logger.removeHandler, handler))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
