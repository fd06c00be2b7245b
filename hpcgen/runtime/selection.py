"""The score below which a result can be dropped."""

import threading

import numpy as np

_BIN_SHIFT = 15  # keeps a float32's sign, exponent and 8 more bits: bins 0.4% wide
_SIGN = np.uint32(2**31)


class Cutoff:
    """A threshold that, in a search for the best `top`, rises as better scores are seen.

    It is only a hint: at least `top` real results reach it, so dropping what is strictly
    below changes nothing. It counts scores in a histogram, whose size does not grow with top.
    """

    def __init__(self, value: float, top: int | None = None) -> None:
        self.value = value
        self.top = top
        self._lock = threading.Lock()
        self._counts = np.zeros(2 ** (32 - _BIN_SHIFT) if top else 0, np.int64)
        self._bin = 0  # the highest bin that has `top` scores in it or above it
        self._n_above = 0  # scores in bins above that one

    def raise_to(self, value: float) -> None:
        with self._lock:
            self.value = max(self.value, value)

    def observe(self, scores: np.ndarray) -> None:
        """Count the scores of results, each of which must be seen once at most."""
        if not self.top or not len(scores):
            return
        with np.errstate(over="ignore"):
            below = np.nextafter(scores.astype(np.float32), -np.inf)  # never above the score
        bits = below.view(np.uint32)
        bins = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> _BIN_SHIFT  # ordered as floats
        with self._lock:
            np.add.at(self._counts, bins, 1)
            self._n_above += int(np.count_nonzero(bins > self._bin))
            if self._n_above < self.top:
                return
            n_above = self._n_above - np.cumsum(self._counts[self._bin + 1 :])
            step = int(np.argmax(n_above < self.top))
            self._bin, self._n_above = self._bin + 1 + step, int(n_above[step])
            edge = np.uint32(self._bin << _BIN_SHIFT)
            lowest = float((edge ^ _SIGN if edge & _SIGN else ~edge).view(np.float32))
            self.value = max(self.value, lowest)
