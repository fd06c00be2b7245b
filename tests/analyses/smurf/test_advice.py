"""The advice of hpcgen smurf leads to the result of a run that had no fault."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen.analyses.smurf import engine, search_space
from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.options import SmurfOptions
from tests import support
from tests.cli.following import follow, refusal, run
from tests.examples import table_of, write
from tests.support import result, same_bytes, summary

TABLE = table_of(200).assign(label=(np.arange(200) % 21 == 0) * 1)  # 10 positives, in all folds
CV = "smurf cv --trees 2 --parts 2 --data"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(TABLE, "t")


def limit_parts(monkeypatch, n_values):
    monkeypatch.setattr(engine, "_LARGEST_PART_BYTES", 4 * n_values)


@pytest.mark.parametrize(
    ("settings", "advised"),
    [
        ({"--parts": 1, "--fp": 1, "--ratio": 0}, {"--parts"}),
        ({"--parts": 1, "--fp": 1, "--ratio": 3}, {"--parts"}),
        ({"--parts": 20, "--fp": 9, "--ratio": 1}, {"--fp"}),  # the positives alone are too many
        ({"--parts": 1, "--fp": 9, "--ratio": 0}, {"--fp", "--parts"}),
    ],
)
def test_a_part_that_is_too_large(monkeypatch, settings, advised):
    def line(settings):
        options = " ".join(f"{name} {value}" for name, value in settings.items())
        return f"smurf cv --trees 1 --data t --fold fold {options}"

    limit_parts(monkeypatch, 60 * 6)
    changes = dict(re.findall(r"(--\w+) (\d+) or", refusal(line(settings))))
    assert changes.keys() == advised
    run(line(settings | changes))
    assert len(result("x")) == len(TABLE)


def test_a_part_that_the_real_positives_fill(monkeypatch):
    limit_parts(monkeypatch, 10 * 6)
    line = "smurf cv --trees 1 --data t --fold fold --parts 20 --fp 0 [|--ignore c,d,e,f]"
    follow(line, "leave out some features with --ignore")
    assert summary("x")["n_features"] == 2


def test_the_optional_optimizer_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "GPyOpt", None)
    tune = "smurf tune --trees 1 --parts 1,2 --evaluations 2 --fold fold --data t"
    follow(f"{tune} [--optimizer gpyopt|]", "leave out --optimizer")
    run(f"{tune} --optimizer sklearn --out expected")
    assert same_bytes("x", "expected")


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[100, column] = value
    return table


@pytest.mark.parametrize(
    ("faulty", "advice"),
    [
        (TABLE[:0], "Check that it was written in full"),
        (TABLE.assign(label=0), "check the labels"),
        (with_cell("label", 2), "Write 1 for a positive and 0 for a negative"),
        (with_cell("fold", None), "Give it one"),
        (TABLE.assign(fold=TABLE.fold * (1 - TABLE.label)), "Spread the positives over more folds"),
        (TABLE.assign(fold=0), "needs at least 2. Give more"),
        (TABLE[["id", "label", "fold"]], "a column for each feature"),
    ],
)
def test_mending_the_table_in_place(faulty, advice):
    run(f"{CV} t --fold fold --out expected")
    write(faulty, "t")
    assert advice in refusal(f"{CV} t --fold fold")
    write(TABLE, "t")
    run(f"{CV} t --fold fold")
    assert same_bytes("x", "expected")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("placed --cytobands [shorter|bands]", "Use the bands of the same assembly"),
        ("placed --cytobands [other|bands]", "Check --chrom, and the species"),
        ("[unplaced|placed] --cytobands bands", "Give a position"),
    ],
)
def test_bands_that_do_not_fit(options, advice):
    placed = TABLE.drop(columns="fold").assign(chrom=1, pos=TABLE.index + 1)
    write(placed, "placed")
    write(placed.assign(pos=placed.pos.where(placed.pos != 7)), "unplaced")
    bands = [f"chr1\t{start}\t{start + 50}\tp{start}\n" for start in range(0, 200, 50)]
    Path("bands").write_text("".join(bands))
    Path("shorter").write_text("".join(bands[:3]))
    Path("other").write_text("".join(bands).replace("chr1", "chr2L"))
    follow(f"{CV} {options} --folds 2", advice)
    assert result("x").FOLD.groupby(TABLE.index // 50).nunique().tolist() == [1] * 4


def test_ignoring_a_feature_that_gives_the_answer_away():
    run(f"{CV} t --fold fold --out expected")
    write(TABLE.assign(outcome_copy=3 - TABLE.label), "leaky")
    run(f"{CV} leaky --fold fold")
    name = re.search(r"feature '(\w+)' looks like .* --ignore it", Path("x.log").read_text())[1]
    assert not same_bytes("x", "expected")
    run(f"{CV} leaky --fold fold --ignore {name}")
    assert "looks like" not in Path("x.log").read_text()
    assert same_bytes("x", "expected")


def test_a_model_that_would_replace_other_data():
    run("simulate imbalanced --rows 300 --positives 20 --out rows")
    before = Path("rows.h5").read_bytes()
    follow("smurf train --trees 2 --parts 2 --data t --model [rows|m].h5", "Choose another name")
    assert Path("rows.h5").read_bytes() == before
    run("smurf predict --model m.h5 --data t --out scores")
    assert len(result("scores")) == len(TABLE)


def clustered_noise():
    """Loci of eight neighbours with nearly the same features, which say nothing of the label."""
    random = np.random.default_rng(0)
    loci = np.repeat(np.arange(200), 8)
    features = random.normal(size=(200, 6))[loci] + 0.02 * random.normal(size=(1600, 6))
    table = pd.DataFrame(features.round(4), columns=list("abcdef"))
    positions = 3_000_000 * (loci // 4) + 1000 + np.arange(1600)
    return table.assign(chrom=[f"chr{1 + k % 4}" for k in loci], pos=positions, label=loci % 5 == 0)


def test_neighbours_do_not_flatter_the_default_folds():
    write(clustered_noise(), "near")
    run(f"{CV} near")
    assert 0.35 < summary("x")["auroc"] < 0.65
    assert (result("x")["FOLD"].to_numpy().reshape(-1, 8).std(axis=1) == 0).all()
    run(f"{CV} near --split-neighbours")
    assert summary("x")["auroc"] > 0.9


def with_loci_in_ids(form="{}:{}"):
    table = clustered_noise()
    ids = [
        form.format(name[3:], position)
        for name, position in zip(table.pop("chrom"), table.pop("pos"), strict=True)
    ]
    return table.assign(id=ids)


def test_loci_in_ids_give_the_folds_of_loci_in_columns():
    write(clustered_noise(), "near")
    run(f"{CV} near --out plain")
    write(with_loci_in_ids("chr{}:{}:A:G"), "named")
    run(f"{CV} named")
    pd.testing.assert_frame_equal(
        result("x").drop(columns="ID"), result("plain").drop(columns="ID")
    )


@pytest.mark.slow
def test_ids_that_cannot_keep_all_neighbours_together_get_a_warning(caplog):
    table = with_loci_in_ids()
    write(
        table.assign(id=table["id"].mask(table.index < 12, "rs" + table.index.astype(str))), "some"
    )
    run(f"{CV} some")
    assert "has 12 rows, with 8 positives, whose ID is no locus" in caplog.text
    write(table.assign(id=[f"17:{43_044_295 + k}" for k in range(len(table))]), "gene")
    run(f"{CV} gene")
    assert "lie in only 1 window" in caplog.text
    assert summary("x")["dealt_by"] == "row"


@pytest.mark.slow
def test_work_that_began_with_loci_as_features_ends_with_them():
    """As in version 0.1.0, which knew no annotation."""
    table = clustered_noise()
    write(table.assign(chrom=table["chrom"].str[3:]), "near")
    as_released = (
        "from hpcgen.analyses.smurf import columns; columns._find_annotation = lambda *_: []"
    )
    program = "-c", f"{as_released}; from hpcgen.cli.main import main; main()"
    command = f"{CV} near --threads 1 --out".split()
    support.run(*command, "whole", program=program)
    support.run(*command, "x", "--time-limit", 0, program=program, status=75)
    assert "'chrom', 'pos' among its features" in support.run(*command, "x").stderr
    assert same_bytes("x", "whole")


@pytest.mark.slow
def test_work_that_began_with_split_neighbours_is_finished_with_them():
    write(with_loci_in_ids(), "named")
    stopped = f"{CV} named --split-neighbours --threads 1 --time-limit 0 --out x"
    support.run(*stopped.split(), status=75)
    assert "add --split-neighbours" in refusal(f"{CV} named")
    run(f"{CV} named --split-neighbours")
    assert summary("x")["dealt_by"] == "row"
    assert "only one of --group and" in refusal(f"{CV} named --split-neighbours --group id")


@pytest.mark.slow
def test_loci_under_other_names_and_with_commas():
    table = clustered_noise()
    write(table, "near")
    run(f"{CV} near --out plain")
    table["pos"] = table["pos"].map("{:,}".format)
    write(table.rename(columns={"chrom": "chr_hg38", "pos": "pos_hg38"}), "named")
    run(f"{CV} named --chrom chr_hg38 --pos pos_hg38")
    assert same_bytes("x", "plain")
    page = hpcgen.report("x").html
    assert "window of 1 Mb shared a fold" in page
    assert "no better than chance" in page
    write(table.assign(pos="far"), "odd")
    assert "'far' is not a position" in refusal(f"{CV} odd")


@pytest.mark.parametrize("cure", ["--folds 4", "--split-neighbours"])
def test_rows_in_too_few_windows(cure):
    write(clustered_noise().assign(pos=np.arange(1600) + 1), "near")
    follow(f"{CV} near [|{cure}]", cure)


@pytest.mark.parametrize(
    ("n_negatives", "parts", "trees"),
    [
        (100, (1, 3), (1000,)),
        (4500, (5, 25, 50, 150), (20, 40, 100)),
        (10**6, (10, 50, 100, 300), (10, 20, 100)),
    ],
)
def test_the_usual_space_follows_the_imbalance(n_negatives, parts, trees):
    table = FeatureTable(None, list("abcdefghijk"), None, np.array([[n_negatives, 10]]))
    values = search_space.search_of(SmurfOptions("tune"), table, seed=1).space.values
    assert (values[0], values[4]) == (parts, trees)
