"""The answers to a request that cannot be met."""

import errno
import sqlite3

from fastapi import HTTPException

FULL_DISK = (
    "The server's disk is full. Delete some files or finished jobs, or ask whoever runs the "
    "server to free some space. Then try again: nothing has been lost."
)


class Refusal(HTTPException):
    """A status and a sentence, with the keyword of the option that caused it if one did."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message)
        self.field = field


def of_storage(error: OSError | sqlite3.Error) -> Refusal:
    """Return the answer to a failure of the disk."""
    if isinstance(error, OSError):
        is_full, reason = error.errno in (errno.ENOSPC, errno.EDQUOT), error.strerror
    else:
        is_full, reason = error.sqlite_errorcode == sqlite3.SQLITE_FULL, str(error)
    if is_full:
        return Refusal(507, FULL_DISK)
    return Refusal(507, f"The server cannot use its disk: {reason}. Tell whoever runs it.")
