"""A scan's batches, on which its digest and so resuming depend, are the same however it reads."""

import hashlib
import zlib
from unittest import mock

import numpy as np
import pytest

from hpcgen.data.scan import RowScanner
from hpcgen.io.plink import HEADER_BYTES, BedCalls
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.stopping import Stopper

N_ROWS, ROW_BYTES = 11_000, 1000
BATCH_ROWS = 2**20 // ROW_BYTES


@pytest.mark.parametrize(
    ("n_threads", "memory", "n_reads"), [(1, 2**30, 3), (2, 2**28, 5), (8, 2**28, 10)]
)
def test_batches_are_of_one_mebibyte(tmp_path, n_threads, memory, n_reads):
    rows = np.random.default_rng(0).integers(0, 256, (N_ROWS, ROW_BYTES), np.uint8)
    (tmp_path / "x.bed").write_bytes(bytes(HEADER_BYTES) + rows.tobytes())
    calls = BedCalls(tmp_path / "x.bed", N_ROWS, 4 * ROW_BYTES)
    calls.read = mock.Mock(wraps=calls.read)
    kept = np.flatnonzero(np.arange(N_ROWS) % 9 > 0)
    scanner = RowScanner(Communicator(), Stopper(None), n_threads, memory)

    seen, digest = scanner.inspect(calls, kept, lambda _, numbers: numbers.tolist())

    batches = np.split(kept, range(BATCH_ROWS, len(kept), BATCH_ROWS))
    assert seen == [batch.tolist() for batch in batches]
    crcs = [zlib.crc32(rows[batch].tobytes()) for batch in batches]
    assert digest == hashlib.sha256(repr(crcs).encode()).hexdigest()
    assert calls.read.call_count == n_reads  # since little memory allows only short reads
