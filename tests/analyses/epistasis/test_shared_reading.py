"""What spares rank 0 its reading changes no result, and lets no stale copy of the calls pass."""

import shutil

import numpy as np
import pytest

from tests.support import random_study, refusal, run, write_fileset

INDEXING = """
import hpcgen.cli.main, hpcgen.io.indexed_bim
hpcgen.io.indexed_bim.LEAST_BYTES = 1
hpcgen.cli.main.main()
"""

# Rank 1 sees another folder under the same name, as on a host with a copy of its own.
IN_A_COPY = """
import os, sys
import hpcgen.cli.main
from hpcgen.runtime.comm import launcher_rank
os.chdir(os.path.join(sys.argv.pop(1), str(launcher_rank())))
hpcgen.cli.main.main()
"""


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["plain", pytest.param("=odd'", marks=pytest.mark.slow)])
def test_an_indexed_bim_gives_the_same_tables(tmp_path, name):
    study = tmp_path / "study"
    write_fileset(study, *random_study(40, 200, seed=1))
    lines = (f"{1 + i // 15} {name}{i} 0 {i + 1}000 AC G\n" for i in range(40))
    study.with_suffix(".bim").write_text("".join(lines))
    search = "epistasis", "--bfile", study, "--p-max", 1
    run(*search, "--out", tmp_path / "a")
    run(*search, "--out", tmp_path / "b", ranks=2, program=("-c", INDEXING))
    for suffix in ".tsv", ".clumps.tsv":
        assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()


@pytest.mark.mpi
def test_a_stale_copy_is_refused_before_the_search(tmp_path):
    (tmp_path / "0").mkdir()
    write_fileset(tmp_path / "0" / "study", *random_study(40, 200, seed=1))
    shutil.copytree(tmp_path / "0", tmp_path / "1")
    arguments = tmp_path, "epistasis", "--bfile", "study", "--out", tmp_path / "x"
    launch = {"ranks": 2, "program": ("-c", IN_A_COPY)}
    calls = np.memmap(tmp_path / "1" / "study.bed", np.uint8)
    calls[500] ^= 3
    calls.flush()
    message = refusal(*arguments, **launch)
    assert "From rank 1" in message
    assert "differs from rank 0's" in message
    assert not (tmp_path / "x.parts").exists()
