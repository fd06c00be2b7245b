"""Kernels that count and translate the symbols of each marker, for kernels/markers.py.

symbols is uint16 (markers, samples), and kind_of_symbol numbers those that occur from 0.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit


@jit
def mark(symbols: np.ndarray, occurs: np.ndarray) -> None:
    """Set occurs[symbol] to 1 for each of the symbols."""
    for marker in range(len(symbols)):
        for symbol in symbols[marker]:
            occurs[symbol] = 1


@jit
def count(symbols: np.ndarray, kind_of_symbol: np.ndarray, counts: np.ndarray) -> None:
    """Add each marker's calls to counts (markers, kinds)."""
    for marker in range(len(symbols)):
        row = counts[marker]
        for symbol in symbols[marker]:
            row[kind_of_symbol[symbol]] += 1


@jit
def translate(
    symbols: np.ndarray, kind_of_symbol: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Fill out with each call's entry in values (markers, kinds)."""
    for marker in range(len(symbols)):
        row = values[marker]
        for sample in range(symbols.shape[1]):
            out[marker, sample] = row[kind_of_symbol[symbols[marker, sample]]]
