"""Today's code finishes the runs that version 0.1.0 left unfinished, with the same results."""

import re
from pathlib import Path

import h5py
import pandas as pd
import pytest

from tests.released.record import PARTIAL_KINSHIP, resuming_lines
from tests.released.recording import RECORDING, assert_as_recorded, copy_files, run_recorded
from tests.support import random_study, refusal, result, run, write_fileset


@pytest.mark.usefixtures("recorded_inputs")
@pytest.mark.parametrize("name", RECORDING["resumed"])
def test_a_released_checkpoint_is_resumed(name):
    copy_files("unfinished", name)

    done = run_recorded("resumed", name)

    # Starting afresh would give the same result, so the log must show that all saved work was used.
    # The release left out the word "done" for some kinds of job.
    found, recorded = resuming_lines(done.stdout), RECORDING["resumed"][name]["resuming"]
    assert [line.replace(" done.", ".") for line in found] == [
        line.replace(" done.", ".") for line in recorded
    ]
    assert "redone" not in done.stderr
    assert_as_recorded("resumed", name)


@pytest.mark.usefixtures("recorded_inputs")
@pytest.mark.parametrize(
    ("name", "cure"),
    [("pairs", "--nominal"), ("mixed", "--nominal"), ("loco", "--nominal"), ("tiles", "kmc")],
)
def test_a_released_checkpoint_with_other_defaults_is_kept_and_its_cure_named(name, cure):
    copy_files("unfinished", name)
    before = {path: path.read_bytes() for path in Path(f"{name}.parts").iterdir()}

    message = refusal(*RECORDING["resumed"][name]["line"].split())

    assert re.search(f"add [-a-z ]*{cure}", message)
    assert {path: path.read_bytes() for path in Path(f"{name}.parts").iterdir()} == before


@pytest.mark.usefixtures("recorded_inputs")
def test_a_released_checkpoint_ends_with_the_kinship_of_its_chromosomes_alone():
    name, line, _ = PARTIAL_KINSHIP.command
    words = *line.split(), "--nominal"
    copy_files("unfinished", name)
    variants = map(str.split, Path("inputs/study.bim").read_text().splitlines())
    Path("third").write_text("".join(f"{row[1]}\n" for row in variants if row[0] == "3"))

    done = run(*words, "--out", name)

    assert resuming_lines(done.stdout)
    assert "only the 32 variants of --chr" in done.stderr
    run(*words, "--exclude", "third", "--out", "partial")
    pd.testing.assert_frame_equal(result(name), result("partial"), rtol=1e-4)
    run(*words, "--out", "whole")
    assert result("whole")["STAT"][0] != pytest.approx(result(name)["STAT"][0], rel=0.01)


@pytest.mark.parametrize(("options", "block"), [(["--nominal"], 256), ([], 512)])
@pytest.mark.slow
def test_a_nominal_phase_has_the_tasks_of_a_released_one(tmp_path, monkeypatch, options, block):
    """Version 0.1.0 gave this search blocks of 256 variants, since its fits were slower."""
    monkeypatch.chdir(tmp_path)
    write_fileset(Path("study"), *random_study(1100, 3000, seed=0))
    Path("age").write_text("IID AGE\n" + "".join(f"s{i} {i % 50 + 20}\n" for i in range(3000)))
    search = "epistasis --bfile study --covar age --screen-p 0.2 --phase 2/100000 --out p"
    run(*search.split(), *options)
    with h5py.File("p.phase.h5") as phase:
        assert f'"the plan": {{"block": {block}}}'.encode() in bytes(phase["about"][()])
