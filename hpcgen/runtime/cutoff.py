"""The cutoff of a search: the score below which a result can be dropped."""

import threading

import numpy as np

# A bin is a float32's sign, its exponent and the first 8 bits of its fraction, so it is at most
# 0.4% wide. The other 15 bits are shifted out.
_BIN_SHIFT = 15
_N_BINS = 2 ** (32 - _BIN_SHIFT)
_SIGN_BIT = np.uint32(2**31)


class Cutoff:
    """A threshold that, in a search for the best `top` results, rises as better scores are seen.

    Its rise is only a hint: at least `top` real results reach the new `value`, so dropping what is
    strictly below changes nothing. Scores are counted in a histogram, whose size does not grow with
    `top`.

    Any thread may call the methods. `value` may be read without the lock: it only rises, so a stale
    value merely keeps a few more results.
    """

    def __init__(self, value: float, top: int | None = None) -> None:
        self.value = value
        self.top = top
        self._lock = threading.Lock()
        self._counts = np.zeros(_N_BINS if top else 0, np.int64)
        self._cutoff_bin = 0  # the highest bin that has `top` scores in it or above it, if any has
        self._n_above = 0  # the number of scores in the bins above that one

    def raise_to(self, value: float) -> None:
        """Raise the cutoff to a value, such as another rank's, unless it is already higher."""
        with self._lock:
            self.value = max(self.value, value)

    def observe(self, scores: np.ndarray) -> None:
        """Count the scores of some results, and raise the cutoff if they allow it.

        No result may be observed twice, or the cutoff could rise too far.
        """
        if not self.top or not len(scores):
            return
        bins = _bins_of(scores)
        with self._lock:
            np.add.at(self._counts, bins, 1)
            self._n_above += int(np.count_nonzero(bins > self._cutoff_bin))
            if self._n_above < self.top:
                return

            # Move up to the first bin that has fewer than `top` scores above it.
            next_bin = self._cutoff_bin + 1
            n_above_by_bin = self._n_above - np.cumsum(self._counts[next_bin:])
            offset = int(np.argmax(n_above_by_bin < self.top))
            self._cutoff_bin = next_bin + offset
            self._n_above = int(n_above_by_bin[offset])
            self.value = max(self.value, _lower_edge(self._cutoff_bin))


def _bins_of(scores: np.ndarray) -> np.ndarray:
    """Return each score's bin. Bins rise with the scores, and none begins above its scores."""
    # The conversion to float32 may round up, so step down to the next float32.
    with np.errstate(over="ignore"):
        rounded_down = np.nextafter(scores.astype(np.float32), -np.inf)
    # The bits of floats compare as unsigned integers in the floats' order, once every bit of the
    # negative ones and the sign bit of the others is flipped.
    bits = rounded_down.view(np.uint32)
    return np.where(bits & _SIGN_BIT, ~bits, bits | _SIGN_BIT) >> _BIN_SHIFT


def _lower_edge(bin_index: int) -> float:
    """Return the lowest float32 in a bin, by undoing the shift and the flips of _bins_of()."""
    flipped = np.uint32(bin_index << _BIN_SHIFT)
    bits = flipped ^ _SIGN_BIT if flipped & _SIGN_BIT else ~flipped
    return float(bits.view(np.float32))
