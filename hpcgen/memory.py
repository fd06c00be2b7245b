"""The allocator's settings, and one clear error for the many ways of running out of memory."""

import contextlib
import ctypes
import errno
import re
import resource

from hpcgen.errors import HpcgenError
from hpcgen.units import MIB, format_size

_LEAST_ADDRESS_SPACE = 512 * MIB  # with less, libraries end the process as they are loaded
_REUSED_BYTES = 16 * MIB
_M_ARENA_MAX = -8  # of glibc's mallopt
# What Python's threads, the dynamic linker and HDF5 say when they get no more address space.
_SYMPTOMS = re.compile(
    r"can't start new thread|failed to map segment|cannot map zero-fill pages"
    r"|cannot allocate memory|memory allocation failed|unable to allocate",
    re.IGNORECASE,
)


class OutOfMemoryError(HpcgenError, MemoryError):
    """The system refused more memory."""


def address_space_limit() -> int | None:
    """Return the bytes that `ulimit -v` allows this process, if it is set."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def prepare_for_limit() -> None:
    """Under `ulimit -v`, refuse a hopeless limit, and keep threads from wasting a better one."""
    if limit := address_space_limit():
        if limit < _LEAST_ADDRESS_SPACE:
            raise shortage()
        with contextlib.suppress(AttributeError):  # only glibc reserves 64 MiB for each thread
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def reuse_freed_buffers() -> None:
    """Have glibc keep a few freed megabytes, so that a reader's next buffers cost no page faults.

    glibc keeps up to twice the size of the largest block that has been freed so far. So this
    allocates a block of half the wanted size, and frees it at once.
    """
    bytes(_REUSED_BYTES // 2)


def has_run_out(error: BaseException | None) -> bool:
    """Return whether an error, or one that caused it, comes from a lack of memory."""
    while error:
        is_refusal = isinstance(error, OSError) and error.errno == errno.ENOMEM
        is_symptom = not isinstance(error, HpcgenError) and _SYMPTOMS.search(str(error))
        if isinstance(error, MemoryError) or is_refusal or is_symptom:
            return True
        error = error.__cause__ or error.__context__
    return False


def shortage() -> OutOfMemoryError:
    """Return the error that tells a user that memory has run out, and what to do."""
    if limit := address_space_limit():
        return OutOfMemoryError(
            f"Out of memory, since `ulimit -v` allows only {format_size(limit)}. Raise that "
            "limit, or give a lower --memory and fewer --threads."
        )
    return OutOfMemoryError("Out of memory. Give a lower --memory, or ask the scheduler for more.")
