"""Inflates the zlib block of a BGEN variant, and holds it to its checksum.

The library `bgen` checks only the length of what it inflates, so most damage to a block would give
wrong calls and no error.
"""

import os
import struct
from typing import Any

from isal import isal_zlib


def inflated(descriptor: int, variant: Any) -> bytes | None:
    """Return the probability data of one of the library's variants, or None if it is damaged.

    descriptor is that of the open file, which is compressed with zlib.
    """
    start = variant.fileoffset
    record = memoryview(os.pread(descriptor, variant.next_variant_offset - start, start))
    is_old = variant.layout == 1

    # Pass over the number of samples of BGEN 1.1, two IDs and the chromosome.
    offset = 4 if is_old else 0
    for _ in range(3):
        offset += 2 + struct.unpack_from("<H", record, offset)[0]
    # Then the position, any number of alleles, the alleles, and the block's length.
    offset += 4 if is_old else 6
    for _ in variant.alleles:
        offset += 4 + struct.unpack_from("<I", record, offset)[0]
    offset += 4

    if is_old:
        length = 6 * variant.n_samples
    else:
        (length,) = struct.unpack_from("<I", record, offset)
        offset += 4
    inflater = isal_zlib.decompressobj()
    try:
        data = inflater.decompress(record[offset:], length + 1)
    except isal_zlib.error:  # type: ignore[misc]
        return None
    return data if inflater.eof and len(data) == length else None
