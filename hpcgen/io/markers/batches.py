"""Turns blocks of symbols with a row for each marker into batches of variants and their calls."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.io import codes
from hpcgen.io.genotypes import Batch, Variants
from hpcgen.io.markers import maps, nucleotides
from hpcgen.io.markers.cells import Block
from hpcgen.io.markers.census import Census
from hpcgen.io.markers.headings import Field, Labels
from hpcgen.io.markers.maps import MarkerMap
from hpcgen.io.markers.symbols import Vocabulary

Markers = tuple[Labels, np.ndarray]  # some markers' labels, and their uint16 (markers, samples)


def once_settled(blocks: Iterator[Block], census: Census, folder: Path) -> Iterator[Markers]:
    """Yield the blocks as the census checks them, but none before it has settled the coding.

    The first block nearly always does so. Until then they wait in a nameless file in folder.
    """
    with storage.writing(folder), tempfile.SpooledTemporaryFile(2**23, dir=str(folder)) as file:
        n_waiting = 0
        for block in blocks:
            census.observe(block)
            pickle.dump((block.labels, block.symbols), file)
            n_waiting += 1
            if census.coding:
                break
        census.settle()
        file.seek(0)
        for _ in range(n_waiting):
            yield pickle.load(file)
    for block in blocks:
        census.observe(block)
        yield block.labels, block.symbols


def batches(
    path: Path,
    blocks: Iterable[Markers],
    census: Census,
    vocabulary: Vocabulary,
    marker_map: MarkerMap | None,
    unit: str,
) -> Iterator[Batch]:
    """Yield a batch for each block, and then log what was concluded.

    unit is that of the table's own positions. Markers without names are numbered from 0.
    """
    n_earlier = 0
    has_names = True
    for labels, symbols in blocks:
        n_markers = len(symbols)
        has_names = Field.NAME in labels

        # Place the markers.
        chromosomes: list[str] | np.ndarray
        if marker_map:
            names, chromosomes, positions = marker_map.place(labels.get(Field.NAME), n_markers)
        else:
            numbers = range(n_earlier, n_earlier + n_markers)
            names = labels.get(Field.NAME) or list(map(str, numbers))
            written = labels.get(Field.CHROMOSOME) or [maps.UNPLACED] * n_markers
            chromosomes = maps.parse_chromosomes(written)
            positions = np.zeros(n_markers, np.int64)
            if Field.POSITION in labels:
                positions = maps.parse_positions(labels[Field.POSITION], unit, path, names)
        n_earlier += n_markers

        # Decode their calls.
        coding = census.coding
        assert coding
        if isinstance(coding, nucleotides.Nucleotides):
            decoded = nucleotides.decode(symbols, vocabulary, labels.get(Field.ALLELES))
            copies = decoded.copies
            alleles = decoded.counted.tolist(), decoded.other.tolist()
            notes = {nucleotides.THIRD_ALLELE: decoded.n_with_third_allele}
        else:
            copies = census.copies.take(symbols)
            alleles = (
                labels.get(Field.COUNTED_ALLELE) or [coding.counted] * n_markers,
                labels.get(Field.OTHER_ALLELE) or [coding.other] * n_markers,
            )
            notes = {}
        yield Batch(
            Variants.named(chromosomes, positions, names, *alleles), codes.encode(copies), notes
        )

    if n_earlier:
        census.conclude()
        if marker_map:
            marker_map.conclude(path, has_names)
