"""Tables of genotypes: HapMap, PLINK's .raw and .traw, R/qtl's crosses, and plain marker tables.

A table passes through these steps:

1. head.py splits its first lines, and dialects.py or annotation.py finds its layout in them.
2. samples.py tells which way round it lies.
3. cells.py turns its rows into symbols, which are transposed if a row is a sample.
4. census.py tells from the symbols which of codings.py they follow, and checks every one.
5. batches.py decodes them, and places the markers by maps.py.
6. strays.py and plausibility.py ask about whatever the whole table then leaves in doubt.

A binary matrix, or an array, joins at the fourth step.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.io import matrices
from hpcgen.io.genotypes import Hints, Stream
from hpcgen.io.markers import batches, maps, plausibility, samples, text_tables
from hpcgen.io.markers.cells import Block
from hpcgen.io.markers.census import Census
from hpcgen.io.markers.headings import Field
from hpcgen.io.markers.layout import Dialect, no_such_trait
from hpcgen.io.markers.symbols import Vocabulary
from hpcgen.io.request import Request
from hpcgen.io.text import TextSource


def read(path: TextSource, request: Request) -> Stream:
    """Open a table of genotypes, or a binary matrix of them."""
    if isinstance(path, Path) and matrices.is_binary(path):
        as_numbers = replace(request.options, map=None, codes=(), keep_filtered=False)
        return from_matrix(matrices.read(path, replace(request, options=as_numbers)), request)
    return text_tables.read(path, request)


def from_matrix(matrix: matrices.Matrix, request: Request) -> Stream:
    """Return the genotypes in a matrix of numbers that has a row for each marker."""
    path = matrix.path
    options = request.options
    if request.trait_name:
        raise no_such_trait(path, request.trait_name, [])
    marker_map = maps.MarkerMap(options.map) if options.map else None
    unit = marker_map.unit if marker_map else maps.BASES
    vocabulary = Vocabulary()
    census = Census(path, vocabulary, options.codes, Dialect.PLAIN, matrix.column_names, "row")

    def blocks() -> Iterator[Block]:
        n_earlier = 0
        for names, values in matrix.blocks:
            numbers = n_earlier + 1 + np.arange(len(values))
            n_earlier += len(values)
            yield Block.counted(
                numbers, {Field.NAME: names} if names else {}, vocabulary.symbols(values)
            )

    labels = {Field.NAME: matrix.column_names} if matrix.column_names else {}
    trait_ids = samples.TraitIds(request.trait_table)
    markers = batches.once_settled(blocks(), census, request.folder)
    is_oriented = bool(options.samples_in)
    markers = plausibility.checked(
        path, markers, census, trait_ids, matrix.column_names, is_oriented
    )
    return Stream(
        samples.samples_of(path, labels, matrix.n_columns, Dialect.PLAIN, trait_ids),
        path,
        hints=Hints(in_centimorgans=unit == maps.CENTIMORGANS),
        batches=batches.batches(path, markers, census, vocabulary, marker_map, unit),
    )
