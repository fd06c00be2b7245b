"""A small study, ways to write it as a table, and a reader that goes to the end of one."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import markers
from hpcgen.io.genotypes import Stream, Variants
from hpcgen.io.options import ReadingOptions
from hpcgen.io.request import Request
from tests.support import decode_rows

COPIES = np.random.default_rng(0).choice([0, 1, 2, -1], (30, 21), p=[0.5, 0.25, 0.15, 0.1])
INBRED = np.where(COPIES == 1, 2, COPIES)
MARKERS = [f"PZ{i}.a" for i in range(30)]  # names that do not give away what they are
IDS = [f"Ky-{i}" for i in range(21)]
CHROMOSOMES = [str(1 + i // 10) for i in range(30)]
POSITIONS = [1000 * (i + 1) for i in range(30)]
NUMBERS = "0", "1", "2", "NA"


class Read(NamedTuple):
    stream: Stream
    variants: Variants
    copies: np.ndarray  # -1 if missing
    notes: int

    @property
    def ids(self):
        return self.stream.samples.iid.tolist()


def spelled(codes=NUMBERS, copies=COPIES):
    """The calls as text. The codes are for no, one and two copies, and for a missing call."""
    return np.array(codes)[copies].tolist()


def by_marker(corner="marker", codes=NUMBERS, copies=COPIES, **columns):
    rows = zip(MARKERS, *columns.values(), spelled(codes, copies), strict=True)
    return [[corner, *columns, *IDS], *([*labels, *calls] for *labels, calls in rows)]


def transposed(rows):
    return list(map(list, zip(*rows, strict=True)))


def write(path, rows, separator="\t"):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def read(path, trait_table=None, trait_name=None, **options):
    request = Request(
        ReadingOptions(**options), path.parent, trait_table=trait_table, trait_name=trait_name
    )
    stream = markers.read(path, request)
    batches = list(stream.batches)
    rows = np.concatenate([batch.rows for batch in batches])
    n_notes = sum(sum(batch.notes.values()) for batch in batches)
    variants = Variants.join([batch.variants for batch in batches])
    return Read(stream, variants, decode_rows(rows, len(stream.samples)), n_notes)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return str(caught.value)


def advice(message, option):
    """Every value that a message advises for an option, as ReadingOptions holds it."""
    words = re.findall(rf"{option} ('[^']+'|\S+)", message)
    return [tuple(shlex.split(word.removesuffix("."))[0].split(",")) for word in words]


def assert_is_the_study(found, copies=COPIES):
    assert found.ids == IDS
    assert found.variants.id.tolist() == MARKERS
    np.testing.assert_array_equal(found.copies, copies)


def assert_is_mapped(found):
    assert found.variants.chromosome.tolist() == CHROMOSOMES
    assert found.variants.position.tolist() == POSITIONS
