"""On the root: a matrix of numbers, which is converted if it cannot be read in any order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.data.conversion import Conversion, ReadProgress
from hpcgen.io import arranging, in_memory, matrices, values
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.numeric_tables import Block
from hpcgen.io.request import Request
from hpcgen.run.context import RunContext


def _shareable(context: RunContext, table: values.Table) -> values.Table:
    """Return a table in memory as it is, or for several ranks, with its rows in a scratch file."""
    if context.comm.size == 1:
        return table
    path = context.scratch_file()
    with storage.writing(path), path.open("wb") as file:
        np.save(file, in_memory.array_of(table))
    stored = values.open_in_place(path)
    assert stored
    return replace(table, rows=stored.rows)


def open_matrix(
    context: RunContext, source: Path | MatrixInMemory, name: str, request: Request
) -> values.Table:
    """Return a matrix whose rows can be read in any order. A conversion of it gets that name."""
    arranging.refuse_options_for_genotypes(source, request.options)
    if isinstance(source, MatrixInMemory):
        return _shareable(context, source.arranged(request.options).as_table())
    if not arranging.changes_a_matrix(request.options) and (table := values.open_in_place(source)):
        return table

    conversion = Conversion(context, name, "matrix", [source], True, request)
    if conversion.is_done(matrices.FORMAT):
        return values.open_hdf5(conversion.kept_path)
    reading = ReadProgress(context, source)
    context.cleanup.enter_context(reading.progress)  # a transposed matrix is read as it is opened
    matrix = matrices.read(source, replace(request, report=reading.report))

    def blocks() -> Iterator[Block]:
        with reading.watching():
            yield from matrix.blocks

    converted = conversion.begin()
    matrices.write(converted, replace(matrix, blocks=blocks()), conversion.origin)
    return values.open_hdf5(converted)
