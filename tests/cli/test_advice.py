"""Each command here is refused, and succeeds once the message's advice has been followed."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from tests import examples
from tests.cli.following import follow, refusal, run
from tests.support import random_study, result, slow, summary, write_fileset

TABLE = examples.table_of(200)
FEATURES = TABLE.loc[:, "a":]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study():
    """Writes the fileset s, its calls as g.csv and in two halves, and some lists and traits."""
    copies, status = random_study(12, 60, seed=1, maf=(0.3, 0.5))
    write_fileset(Path("s"), copies, status)
    ids = [f"s{i}" for i in range(60)]
    calls = pd.DataFrame(copies, pd.Index([f"v{i}" for i in range(12)], name="marker"), ids)
    halves = {"g1": calls[:6], "g2": calls[6:]}
    for name, table in {"g": calls, "z": calls - 1, "bits": calls // 2, **halves}.items():
        table.to_csv(f"{name}.csv")
    traits = {"IID": ids, "y": np.random.default_rng(0).normal(size=60), "site": [1, 2, 3] * 20}
    pd.DataFrame(traits).to_csv("t.csv", index=False)
    Path("results").mkdir()
    Path("set").write_text("v0\nv1\n")
    Path("pairs").write_text("v0 v1\n")


EPISTASIS = "epistasis --bfile s"
SITE = "--covar t.csv --covar-name site"
PS = "similarity --metric ps --matrix g.csv"
CONFLICTS = [
    (
        "convert [--bfile g1.csv --h5|--genotypes g1.csv --genotypes] g2.csv",
        "all go to --genotypes",
    ),
    ("convert [--matrix|--genotypes] g1.csv [--matrix|--genotypes] g2.csv", "each to --genotypes"),
    ("convert [--matrix|--genotypes] z.csv --codes -1,0,1", "give them to --genotypes"),
    ("convert --genotypes bits.csv [|--codes 0,,1]", "--codes 0,,1"),
    ("convert --bfile s [--bfile s|]", "Give each file once"),
    ("convert --bfile s [--samples-in rows|]", "Leave it out"),
    ("convert --matrix g.csv [--keep-filtered|]", "Leave it out"),
    ("convert --bfile s --pheno-name 6 [|--pheno s.fam]", "needs --pheno"),
    ("convert --bfile s --pheno t.csv --pheno-name [height|y]", "one of: y, site"),
    ("convert --bfile s --pheno t.csv [--trait binary|]", "leave out --trait"),
    ("convert --bfile s --chr [7|1]", "whose first is 1"),
    ("convert --bfile s --out [results/|results/run1]", "as in results/run1"),
    ("kinship --bfile s --kinds a,ad --estimator [gcta|kmc]", "Use kmc, vanraden or su"),
    ("kinship --bfile s --kinds a,ad --estimator [gcta|vanraden]", "Use kmc, vanraden or su"),
    ("kinship --bfile s --kinds a,ad --estimator [gcta|su]", "Use kmc, vanraden or su"),
    ("kinship --matrix z.csv --kinds d [|--estimator vanraden]", "give --estimator vanraden"),
    ("kinship --matrix z.csv --maf 0.1 [|--estimator vanraden]", "give --estimator vanraden"),
    (f"{PS} [--quantile 0.2|]", "Leave it out"),
    (f"{PS} [--grid 2,1,1|]", "leave out --grid"),
    (f"{PS} --no-prune [|--way 3]", "applies to --way 3"),
    ("similarity --metric duo [--genotypes|--matrix] bits.csv", "Use --matrix"),
    ("similarity --metric duo --matrix g.csv [|--quantile 0.25]", "with --quantile 0.25"),
    ("similarity --metric ccc [--matrix|--genotypes] z.csv", "give it to --genotypes"),
    *(
        slow(f"{EPISTASIS} {options}", advice)
        for options, advice in [
            ("--covar-name site [|--covar t.csv]", "needs --covar"),
            (f"{SITE} --categorical site [--numeric site|]", "Choose one"),
            ("--order 3 --test [boost|k2]", "k2"),
            ("--order [3|2] --set1 set", "use --order 2"),
            ("--test k2 [--p-max 0.1|--top 5]", "Use --top instead"),
            (f"{SITE} --test [boost|linear]", "Use logistic or linear"),
            (f"{SITE} [--plink-output|]", "Leave out --plink-output"),
            (f"{SITE} --pairs pairs [--screen-p 0.5|]", "Leave out --screen-p"),
            ("--pairs pairs [--set1 set|]", "Leave one out"),
            ("--permutations 20 [--phase 1/2|]", "Leave out --phase"),
            ("--permutations 20 [--pairs pairs|]", "Leave out --pairs"),
            ("--replicate [|--pairs pairs]", "needs --pairs"),
            ("--set2 set [|--set1 set]", "needs --set1"),
            ("--je-cellmin 0 [|--test joint-effects]", "--test joint-effects"),
            ("--plink-output [--top 5|--epi1 0.5]", "by --epi1"),
            ("--pheno t.csv --test [boost|linear]", "--test linear"),
        ]
    ),
]


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize(("line", "advice"), CONFLICTS)
@pytest.mark.one_in(3)
def test_options(line, advice):
    follow(line, advice)


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize("line", ["- cm", "* measured in the wet year of 2020"])
@pytest.mark.parametrize("place", [1, 61])
def test_units_or_a_note_in_a_table_of_traits(line, place):
    lines = Path("t.csv").read_text().replace(",", " ").splitlines()
    Path("clean").write_text("\n".join(lines))
    lines.insert(place, line)
    Path("noted").write_text("\n".join(lines))
    assert f"line {place + 1} " in refusal("convert --bfile s --pheno noted")
    follow("convert --bfile s --pheno [noted|clean]", "a note, or gives units, delete it")


@pytest.fixture
def rows():
    """Writes the examples as t, and in some faulty forms."""
    many = TABLE.index % 150
    tables = {
        "t": TABLE,
        "noted": TABLE.assign(**{"my remark": "good"}),
        "renamed": TABLE.rename(columns={"label": "y"}),
        "unsure": TABLE.assign(label="?"),
        "narrow": TABLE.drop(columns="b"),
        "blank": TABLE.assign(b=None),
        "many": TABLE.assign(fold=many),
        "placed": TABLE.assign(scaffold_no=1, pos=TABLE.index + 1),
    }
    for name, table in tables.items():
        examples.write(table, name)
    examples.write(FEATURES, "bare", header=False)
    examples.write(FEATURES.assign(spare=1), "wider", header=False)
    for name, values in {"labels": TABLE.label, "short": TABLE.label[1:], "folds": many}.items():
        np.savetxt(name, values, "%d")
    Path("bands").write_text("".join(f"chr1\t{i}\t{i + 50}\tp{i}\n" for i in range(0, 200, 50)))
    with h5py.File("columns.h5", "w") as file:
        file.update({"label": TABLE.label, "a": TABLE.a, "gene": ["x"] * 200})


QUICK = "--parts 2 --trees 2"
CV = f"smurf cv {QUICK} --data"
TUNE = "smurf tune --trees 1 --folds 3 --data t"


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"{CV} t --fold fold [--folds 3|]", "only one of --folds and --fold"),
        (f"{CV} t --folds 2 [--device cuda|]", "Leave out --device cuda"),
        (f"{CV} t --fold fold [--pos|--ignore] a", "Use --ignore instead"),
        (f"{CV} t --group fold [|--folds 4]", "Give --folds 4"),
        (f"{CV} t --folds 2 --label [lable|label]", "Did you mean 'label'"),
        (f"{CV} many [--fold|--folds 2 --group] fold", "Use --group instead"),
        (f"{CV} [t --fold-file folds|many --folds 2 --group fold]", "as a column, and give it to"),
        (f"{CV} noted --folds 2 [|--ignore 'my remark']", "add --ignore 'my remark'"),
        (f"{CV} renamed --folds 2 [|--label y]", "Name it with --label"),
        (f"{CV} bare --folds 2 [|--label-file labels]", "labels to --label-file"),
        (f"{CV} bare --folds 2 --label-file [short|labels]", "one value for each row"),
        (f"{CV} placed --folds 2 --cytobands bands [|--chrom scaffold_no]", "with --chrom"),
        slow(f"{CV} columns.h5 --folds 2 [|--ignore gene]", "Name it in --ignore"),
        slow("smurf [cv|tune] --trees 1 --folds 3 --data t --parts 1,2", "hpcgen smurf tune"),
        slow(f"{TUNE} --parts 1,2 --evaluations 2 --search [grid|bayes]", "for --search bayes"),
        slow(
            f"{TUNE} --fp 0-99 --k 1-101 --parts 1 --search [grid|bayes --evaluations 2]", "bayes"
        ),
        slow("smurf tune --parts 1,2 --trees 1 --data t --folds [2|3]", "at least 3"),
    ],
)
@pytest.mark.one_in(4)
def test_learning(line, advice):
    follow(line, advice)
    assert len(result("x")) == len(TABLE)


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize(
    ("trained_on", "options", "advice"),
    [
        ("t", "unsure [|--ignore label]", "add --ignore label"),
        ("t", "unsure [--label|--ignore] label", "give no labels"),
        ("t", "[narrow|blank]", "Add those columns, with NA"),
        ("t", "t [--ignore b|]", "Give it no other role"),
        ("t", "t --out [m|x]", "Choose another"),
        ("bare --label-file labels", "wider [|--ignore f7]", "are the last, add --ignore f7"),
    ],
)
def test_predicting(trained_on, options, advice):
    run(f"smurf train {QUICK} --data {trained_on} --out m")
    follow(f"smurf predict --model m.h5 --data {options}", advice)
    assert len(result("x")) == len(TABLE)


@pytest.mark.usefixtures("rows")
def test_configurations_of_parsmurf():
    def configure(**sections):
        data = {"dataFile": "bare", "labelFile": "labels"}
        config = {"data": data, "params": {"nTrees": [1]}, "folds": {"nFolds": 3}} | sections
        Path("c.json").write_text(json.dumps(config))
        return "smurf --config c.json"

    some_folds = {"nFolds": 3, "startingFold": 1, "endingFold": 2}
    assert "Remove folds.startingFold and folds.endingFold" in refusal(configure(folds=some_folds))
    run(configure())
    assert len(summary("x")["folds"]) == 3

    message = refusal(configure(simulate={"simulation": True}))
    assert "`hpcgen simulate imbalanced --out sim`" in message
    assert "data.dataFile to sim.h5" in message
    run("simulate imbalanced --rows 300 --positives 20 --out sim")
    run(configure(simulate={"simulation": False}, data={"dataFile": "sim.h5"}))
    assert len(result("x")) == 300
