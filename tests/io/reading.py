"""Any input, read to its end."""

import numpy as np

from hpcgen.io import formats
from hpcgen.io.genotypes import Genotypes, Variants
from hpcgen.io.options import ReadingOptions
from hpcgen.io.request import Request
from tests.support import decode_rows


def read_all(option, path, **options):
    """The samples, the variants, and the copies of A1."""
    if option == "matrix":  # a tiny study may have no second homozygote to show its coding
        options.setdefault("codes", ("0", "1", "2"))
    found = formats.read(option, path, Request(ReadingOptions(**options), path.parent))
    if isinstance(found, Genotypes):
        variants, rows = found.variants, found.calls.read(np.arange(len(found.variants)))
    else:
        batches = list(found.batches)
        if not batches:
            return found.samples, None, None
        variants = Variants.join([batch.variants for batch in batches])
        rows = np.concatenate([batch.rows for batch in batches])
    assert len(rows) == len(variants)
    return found.samples, variants, decode_rows(rows, len(found.samples))
