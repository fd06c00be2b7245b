"""Chunks of any size join to one table, and a lost one is noticed."""

import numpy as np
import pytest

from hpcgen.analyses.epistasis import chunks
from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm import Communicator


def chunk_of(folder, text):
    path = chunks.new_path(folder)
    path.write_bytes(text)
    return chunks.TableChunk(path, 1, len(text))


def test_chunks_join_whatever_their_seams(tmp_path):
    page = chunks.MEMORY_PAGE_BYTES
    sizes = [page - 4, 0, page, 3, 2 * page, 5, 40 * page + 1]
    texts = [np.random.default_rng(size).bytes(size) for size in sizes]
    printed = [chunk_of(tmp_path, text) for text in texts]
    joined = chunks.join(Communicator(), tmp_path, b"head", printed, bool)
    assert joined.move_to(tmp_path / "table") == len(sizes)
    assert (tmp_path / "table").read_bytes() == b"head" + b"".join(texts)
    assert [path.name for path in tmp_path.iterdir()] == ["table"]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("r")])
def test_a_lost_chunk_is_an_error(tmp_path, damage):
    chunk = chunk_of(tmp_path, b"row\n")
    damage(chunk.path)
    with pytest.raises(HpcgenError, match="not as another rank wrote it"):
        chunks.join(Communicator(), tmp_path, b"", [chunk], bool)
