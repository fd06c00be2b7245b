"""The LAPACK routines that take a fit most of its time, called so that other threads can run.

scipy.linalg.lapack holds Python's global lock, for many minutes on a large matrix. A rank could
then neither answer a signal nor show that it is alive. ctypes calls the same routines without it.

Each works in place, on the lower triangle of a square float64 array in Fortran's order.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np


def factorise(matrix: np.ndarray) -> None:
    """Replace a positive definite matrix by its Cholesky factor, with zeros above the diagonal."""
    if _call("dpotrf", [b"L"], matrix):
        raise np.linalg.LinAlgError("not positive definite")
    for column in range(1, len(matrix)):
        matrix[:column, column] = 0


def invert_from_factor(factor: np.ndarray) -> None:
    """Replace a matrix's Cholesky factor by the lower triangle of that matrix's inverse."""
    _call("dpotri", [b"L"], factor)


def invert_triangle(triangle: np.ndarray) -> None:
    """Replace a lower triangular matrix by its inverse."""
    _call("dtrtri", [b"L", b"N"], triangle)


def _call(name: str, flags: list[bytes], matrix: np.ndarray) -> int:
    """Call a routine whose arguments are some flags, N, A, LDA and INFO, and return INFO."""
    assert matrix.flags.f_contiguous
    assert matrix.dtype == np.float64
    side = ctypes.byref(ctypes.c_int(len(matrix)))  # both N and LDA
    info = ctypes.c_int()
    _routine(name)(*flags, side, ctypes.c_void_p(matrix.ctypes.data), side, ctypes.byref(info))
    return info.value


@functools.cache
def _routine(name: str) -> Callable[..., None]:
    """Return the LAPACK routine that scipy exports to Cython under a name, as a ctypes function."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_lapack

    exported = LowLevelCallable.from_cython(cython_lapack, name)
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(address_in(exported.function, exported.signature.encode()))
