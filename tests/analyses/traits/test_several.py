"""Several traits in one run, against a run for each."""

import os
import threading

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hpcgen
from tests import relatives
from tests.support import ending, exhaustive, refusal, result, run, same_bytes, slow, summary

COPIES, TRAIT, DEME = relatives.families(220, 20, 5, seed=6, missing=0.01)
SOUND = ["height", "gappy", "ill", "=mass(kg)"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traits")
    random = np.random.default_rng(0)
    columns = {
        "height": TRAIT + COPIES[7].clip(0),
        "gappy": np.where(np.arange(100) % 7, TRAIT + random.normal(size=100), np.nan),
        "constant": np.full(100, 3.5),
        "ill": (TRAIT + random.normal(size=100) > 0).astype(int),
        "notes": random.choice(["early", "late", "lodged"], 100),
        "=mass(kg)": random.normal(size=100),
        "deme": DEME,
    }
    table = relatives.write_table(folder / "traits.tsv", **columns)
    study = relatives.write_study(folder, COPIES, TRAIT)
    run("kinship", "--bfile", study, "--estimator", "gcta", "--out", folder / "k")
    return "--bfile", study, "--pheno", table, "--covar", table, "--covar-name", "deme"


def cells(prefix, suffix):
    return pd.read_csv(ending(prefix, suffix), sep="\t", dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    "command",
    [
        "lmm",
        slow("lmm --loco --pcs 2 --test lrt"),
        slow("lmm --kinship k.h5 --df 2"),
        exhaustive("lmm --kinship k.h5 --mind 0.02 --condition v7"),
        exhaustive("lmm --solver iterative"),
        exhaustive("lmm --kinds a,aa --loco"),
        slow("predict --folds 7"),
        exhaustive("predict --folds 3 --kinship k.h5 --mind 0.02"),
        exhaustive("predict --folds 2 --solver iterative --pcs 2"),
        slow("epistasis --top 30 --chr 1"),
        slow("epistasis --top 30 --chr 1 --mixed"),
    ],
)
def test_each_traits_rows_are_those_of_its_own_run(inputs, tmp_path, command):
    line = *command.split(), *inputs
    folder = inputs[1].parent
    done = run(*line, "--all-traits", "--out", tmp_path / "all", cwd=folder)
    facts = summary(tmp_path / "all")
    assert facts["failed_traits"] == ["constant", "notes"]
    assert "The trait 'constant' has no results" in done.stderr
    assert "3 different words" in facts["traits"]["notes"]["error"]
    assert not ending(tmp_path / "all", ".parts").exists()

    for name in SOUND:
        run(*line, "--pheno-name", name, "--out", tmp_path / "one", cwd=folder)
        assert facts["traits"][name]["finding"] == summary(tmp_path / "one")["finding"]
        for path in tmp_path.glob("one.*tsv"):
            joined, alone = (cells(tmp_path / prefix, path.name[3:]) for prefix in ("all", "one"))
            assert joined.columns[0] == "TRAIT"
            rows = joined[joined["TRAIT"] == name.replace("=", "'=")].reset_index(drop=True)
            assert_frame_equal(rows[alone.columns], alone)
            assert (rows.drop(columns=["TRAIT", *alone]) == "NA").all(axis=None)
    assert result(tmp_path / "all")["TRAIT"].unique().tolist()[:3] == SOUND[:3]

    if len(command.split()) in (1, 3, 5):
        run("report", tmp_path / "all")
        page = ending(tmp_path / "all", ".html").read_text()
        assert "constant has no results" in page
        opening = page.partition("gappy: In short</h2>")[2].partition("</section>")[0]
        assert "the trait “gappy”" in opening
        assert facts["traits"]["gappy"]["finding"][:20] in opening
        run(*line, "--pheno-name", "ill,height", "--out", tmp_path / "all", cwd=folder)
        assert result(tmp_path / "all")["TRAIT"].unique().tolist() == ["ill", "height"]


def test_the_kinship_is_decomposed_once_for_each_set_of_samples(inputs, monkeypatch):
    sizes = []
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    found = hpcgen.lmm(inputs[1], inputs[3], pheno_name=SOUND)
    assert [size for size in sizes if size > 10] == [100, 85]
    alone = hpcgen.lmm(inputs[1], inputs[3], pheno_name="ill")
    rows = found.table.query("TRAIT == 'ill'").drop(columns="TRAIT").reset_index(drop=True)
    assert_frame_equal(rows, alone.table, check_exact=True)


STOPS_AT_THE_SECOND = """
import os, signal, time
from hpcgen.analyses import mixed_model
from hpcgen.cli.main import main
fit = mixed_model._fit
def stopping(kinships, trait, *rest):
    if len(trait.values) < 100:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.5)
    return fit(kinships, trait, *rest)
mixed_model._fit = stopping
main()
"""


@pytest.mark.mpi
@pytest.mark.parametrize("command", ["lmm", slow("epistasis --top 30 --chr 1 --mixed")])
def test_a_stopped_run_keeps_its_finished_traits(inputs, tmp_path, command):
    line = *command.split(), *inputs, "--all-traits", "--out"
    run(*line, tmp_path / "plain")
    run(*line, tmp_path / "x", status=75, program=("-c", STOPS_AT_THE_SECOND))
    assert "differs in: the variants kept" in refusal(*line, tmp_path / "x", "--maf", 0.3)
    damaged = tmp_path / "x.parts/result4/result.tsv"
    damaged.write_text(damaged.read_text().replace("0.", "1.", 1))

    resumed = run(*line, tmp_path / "x", ranks=2).stdout
    assert "result1, which has the results" in resumed
    assert "result4, which has the results" not in resumed
    assert same_bytes(tmp_path / "x", tmp_path / "plain")
    assert not ending(tmp_path / "x", ".parts").exists()


def test_a_fit_that_fails_ends_only_its_own_trait(inputs, tmp_path, monkeypatch):
    from hpcgen.analyses import mixed_model
    from hpcgen.errors import StoppedEarly, TraitError

    fit = mixed_model._fit
    is_stopping = True

    def failing(kinships, trait, *rest):
        if len(trait.values) < 100 and is_stopping:
            raise StoppedEarly("Stopped.")
        if set(trait.values) == {0, 1}:
            raise TraitError("It does not converge.")
        return fit(kinships, trait, *rest)

    expected = hpcgen.lmm(inputs[1], inputs[3], pheno_name="height,gappy")
    monkeypatch.setattr(mixed_model, "_fit", failing)
    call = {"pheno_name": "ill,height,gappy", "out": tmp_path / "x"}
    with pytest.raises(StoppedEarly):
        hpcgen.lmm(inputs[1], inputs[3], **call)
    is_stopping = False
    found = hpcgen.lmm(inputs[1], inputs[3], **call)
    assert found.summary["traits"]["ill"] == {"error": "It does not converge."}
    assert_frame_equal(found.table, expected.table, check_exact=True)


def test_a_list_in_a_pipe_serves_every_trait(inputs, tmp_path):
    os.mkfifo(pipe := tmp_path / "keep")
    text = "".join(f"f{i} s{i}\n" for i in range(70))
    threading.Thread(target=pipe.write_text, args=(text,), daemon=True).start()
    found = hpcgen.lmm(inputs[1], inputs[3], pheno_name="height,gappy", keep=pipe, no_scan=True)
    assert [facts["n_samples"] for facts in found.summary["traits"].values()] == [70, 60]


def test_a_name_with_a_comma_is_still_one_trait():
    table = pd.DataFrame({"yield, dry": TRAIT, "yield": DEME, "dry": DEME})
    assert "traits" not in hpcgen.lmm(COPIES, table, pheno_name="yield, dry", no_scan=True).summary


def test_refusals_and_the_forecast(inputs, tmp_path):
    out = "--out", tmp_path / "x"
    assert "no column 'hieght'" in refusal("lmm", *inputs, "--pheno-name", "ill,hieght", *out)
    assert "No trait can be" in refusal("lmm", *inputs, "--pheno-name", "constant,notes", *out)
    assert "--covar-name" in refusal("lmm", *inputs[:6], "--all-traits", *out, status=2)
    assert "needs --pheno" in refusal("lmm", *inputs[:2], "--all-traits", *out, status=2)
    phase = "--all-traits", "--phase", "1/2"
    assert "is for one trait" in refusal("epistasis", *inputs, *phase, *out, status=2)
    assert not ending(tmp_path / "x", ".parts").exists()
    forecast = run("lmm", *inputs, "--pheno-name", "ill,height", "--dry-run", *out).stdout
    assert "for each of 2 traits" in forecast


def test_a_heading_keeps_its_commas_in_a_list_of_traits():
    random = np.random.default_rng(0)
    traits = pd.DataFrame(random.normal(size=(60, 3)), columns=["Yield, t/ha", "Yield", "height"])
    copies = random.binomial(2, 0.4, (100, 60))
    found = hpcgen.predict(copies, traits, pheno_name=["height", "Yield, t/ha"])
    assert list(found.summary["traits"]) == ["height", "Yield, t/ha"]
