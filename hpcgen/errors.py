"""Failures that a user can mend. Their message is all that is shown: no traceback."""


class HpcgenError(Exception):
    """Bad input or a failed run. The message names the file, the line and the cure."""

    exit_status = 1
    _origin = ""  # the rank and host that met it, unless that was rank 0

    def __str__(self) -> str:
        message = super().__str__()
        return f"From {self._origin}: {message}" if self._origin else message


class InputError(HpcgenError):
    """An input file cannot be read as what it is meant to be."""


class TraitError(InputError):
    """A model cannot be fitted to one trait's values, which says nothing about other traits."""


class UsageError(HpcgenError):
    """The options do not make sense together."""

    exit_status = 2


class StoppedEarly(HpcgenError):
    """The run stopped in good order, and the same command continues it."""

    exit_status = 75
