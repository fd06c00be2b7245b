"""The Python interface gives the commands' results, and leaves its caller's process as it was."""

import logging
import signal

import numpy as np
import pandas as pd
import pytest

import hpcgen
from tests.support import random_study, result, run, write_fileset

COPIES, STATUS = random_study(30, 150, seed=1, missing=0.02)
TRAIT, AGE = np.random.default_rng(0).normal(size=(2, 150))
IIDS = [f"s{i}" for i in range(150)]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fileset("study", COPIES, STATUS)


def test_a_path_gives_the_commands_table_and_leaves_no_trace(tmp_path, capsys):
    before = signal.getsignal(signal.SIGINT), logging.getLogger("hpcgen").handlers[:]
    found = [hpcgen.epistasis(path, top=9, chr=[1]) for path in ("study", tmp_path / "study.bed")]
    found.append(hpcgen.epistasis(bfile="study", top=9, maf=None, quiet=None))
    assert (signal.getsignal(signal.SIGINT), logging.getLogger("hpcgen").handlers) == before
    assert (len(list(tmp_path.iterdir())), capsys.readouterr().out) == (3, "")
    run("epistasis", "--bfile", "study", "--top", 9, "--out", "x")
    for search in found:
        pd.testing.assert_frame_equal(search.table, result("x").astype({"CHR1": str, "CHR2": str}))
        assert (search.summary["n_tests"], len(search.clumps)) == (435, 9)


def test_arrays_are_matched_by_position_and_labelled_tables_by_id():
    by_position = hpcgen.epistasis(COPIES, TRAIT, covar=AGE, p_max=1).table
    order = np.random.default_rng(0).permutation(150)
    trait, age = (pd.Series(values, IIDS).iloc[order] for values in (TRAIT, AGE))
    frame = pd.DataFrame(np.where(COPIES < 0, np.nan, COPIES), ["=1+1", *range(1, 30)], IIDS)
    for data in ("study", frame):
        by_id = hpcgen.epistasis(data, trait, covar=age, p_max=1).table
        pd.testing.assert_frame_equal(by_id.loc[:, "N":], by_position.loc[:, "N":])
    assert "=1+1" in set(by_id["ID1"])


def test_one_result_feeds_the_next():
    kinship = hpcgen.kinship("study", kinds=["a", "aa"], estimator="kmc")
    z = np.where(COPIES < 0, 0, COPIES - 1.0)
    np.testing.assert_allclose(kinship.matrices["a"], z.T @ z / (z * z).sum(axis=0).mean())
    np.testing.assert_allclose(hpcgen.kinship(matrix=z).matrices["a"], kinship.matrices["a"])
    assert kinship.samples["IID"].tolist() == IIDS

    computed = hpcgen.lmm("study", TRAIT, kinds="a,aa", estimator="kmc", solver="dense")
    assert computed.variance["COMPONENT"].tolist() == ["a", "aa", "residual"]
    for given in (kinship, kinship.matrices):
        pd.testing.assert_frame_equal(
            hpcgen.lmm("study", TRAIT, kinship=given).table, computed.table
        )
    first = hpcgen.epistasis("study", TRAIT, top=5, set1=["v1", "v2"], remove=IIDS[:3])
    again = hpcgen.epistasis("study", TRAIT, pairs=first, kinship=kinship, remove=IIDS[:3])
    assert sorted(again.table["P_RAW"]) == pytest.approx(first.table["P"].tolist())


def test_similarity_of_an_array():
    values = np.random.default_rng(0).random((20, 9))
    found = hpcgen.similarity(values, metric="ps", threshold=-1, precision="double", histogram=True)
    a, b = (values[found.table[column].astype(int)] for column in ("ID1", "ID2"))
    np.testing.assert_allclose(found.table["VALUE"], 2 * np.minimum(a, b).sum(1) / (a + b).sum(1))
    assert found.histogram.iloc[:, 1].sum() == len(found.table) == 190
    calls, named = (hpcgen.similarity(data, metric="ccc").table for data in (COPIES, "study"))
    assert calls["VALUE"].equals(named["VALUE"])


def test_a_stopped_call_resumes(awkward, awkward_result):
    options = {"p_max": 0.01, "threads": 1, "out": "x", "device": "cpu"}
    assert "Time" in hpcgen.epistasis(awkward, dry_run=True, **options).summary
    with pytest.raises(hpcgen.StoppedEarly):
        hpcgen.epistasis(awkward, time_limit=0, **options)
    assert hpcgen.epistasis(awkward, **options).table["P"].tolist() == pytest.approx(
        result(awkward_result)["P"].tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "keywords", "kind", "message"),
    [
        (["absent"], {}, hpcgen.InputError, "absent"),
        ([], {}, hpcgen.UsageError, "first argument"),
        (["study"], {"top": 0}, hpcgen.UsageError, "for top:"),
        (["study"], {"order": 3, "set1": ["v1"]}, hpcgen.UsageError, "^set1 is .* use order=2.$"),
        (["study"], {"test": "k2", "p_max": 0.1}, hpcgen.UsageError, "^test='k2' has .* p_max n"),
        (["study"], {"restart": "no"}, hpcgen.UsageError, "not True or False"),
        (["study"], {"chr": []}, hpcgen.UsageError, "for chr:"),
        (
            ["study"],
            {"plink_output": True, "top": 3, "out": "x"},
            hpcgen.UsageError,
            "t=True keeps",
        ),
        ([pd.DataFrame(COPIES[:2], ["a", "b\nc"]), TRAIT], {}, hpcgen.InputError, "a line end"),
        (["study"], {"tpo": 3}, TypeError, "'tpo'"),
        (["study"], {"phase": (1, 2)}, hpcgen.UsageError, "with out"),
        ([COPIES.T, TRAIT], {}, hpcgen.InputError, "a column for each sample"),
        ([COPIES / 2, TRAIT], {}, hpcgen.InputError, "is not a genotype"),
        ([COPIES[0], TRAIT], {}, hpcgen.InputError, "shape"),
        (["study", TRAIT], {"kinship": np.eye(9)}, hpcgen.InputError, "150 samples"),
    ],
)
def test_a_mistake_is_an_exception(arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        hpcgen.epistasis(*arguments, **keywords)


ON_TWO_OF_THREE = """
import hpcgen
from mpi4py import MPI
from tests.api.test_functions import COPIES, TRAIT
comm = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
try:
    hpcgen.epistasis(COPIES, TRAIT[1:], comm=comm)
except hpcgen.InputError:
    found = hpcgen.epistasis(COPIES, TRAIT, top=9, comm=comm)
assert found.summary["ranks"] == comm.size
z = COPIES.clip(0) - 1.0
for call in (
    lambda **more: hpcgen.similarity(z + 2, metric="ps", **more).table,
    lambda **more: hpcgen.kinship(matrix=z, **more).matrices["a"],
    lambda **more: hpcgen.kinship(matrix=z / 3, **more).matrices["a"],
):
    assert (call(comm=comm) == call()).all(axis=None)
try:
    hpcgen.epistasis(COPIES, TRAIT, dry_run=0, comm=comm)
except hpcgen.UsageError:
    pass
else:
    raise AssertionError
assert all(table.equals(found.table) for table in MPI.COMM_WORLD.allgather(found.table))
"""


@pytest.mark.mpi
def test_on_a_callers_communicator(tmp_path):
    run(program=("-m", "mpi4py", "-c", ON_TWO_OF_THREE), ranks=3)
    assert len(list(tmp_path.iterdir())) == 3


def test_labels_count_only_where_both_sides_have_them():
    trait, order = TRAIT + COPIES[3].clip(0), np.random.default_rng(0).permutation(150)
    kinship = hpcgen.kinship(COPIES, estimator="gemma").matrices["a"]
    expected, named = (
        hpcgen.lmm(COPIES, trait, solver="dense").table["P"].tolist(),
        pd.DataFrame(COPIES, columns=IIDS),
    )
    shuffled = pd.DataFrame({"#IID": IIDS, "y": trait}).iloc[order].reset_index(drop=True)
    for data, pheno, options in (
        (COPIES[:, order], pd.Series(trait).iloc[order], {}),
        (pd.DataFrame(COPIES).iloc[:, order], pd.Series(trait), {}),
        (named, shuffled, {"exclude": []}),
        (named, dict(zip(IIDS, trait, strict=True)), {"loco": np.False_}),
        ("study", pd.Series(trait, [[f"f{i}" for i in range(150)], IIDS]).iloc[order], {}),
        (named, trait, {"kinship": {"a": pd.DataFrame(kinship, IIDS, IIDS).iloc[order, order]}}),
    ):
        assert hpcgen.lmm(data, pheno, solver="dense", **options).table[
            "P"
        ].tolist() == pytest.approx(expected, 1e-4)


def test_categories_and_lists_mean_what_they_do_in_pandas():
    levels = np.arange(150) % 4
    by_dtype = hpcgen.lmm("study", TRAIT, covar=pd.Series(pd.Categorical(levels)), solver="dense")
    assert by_dtype.table.equals(
        hpcgen.lmm("study", TRAIT, covar=levels.astype(str) + "th", solver="dense").table
    )
    best = hpcgen.epistasis("study", top=1e0)
    assert (
        hpcgen.epistasis("study", exclude=best, keep=pd.Series(IIDS[9:])).summary["n_variants"]
        == 28
    )
    for listed in (levels > 0, 5):
        with pytest.raises(hpcgen.InputError, match="IDs"):
            hpcgen.epistasis("study", remove=listed)


@pytest.mark.parametrize("columns", [["FID", "IID"], ["IID", "FID"]])
def test_a_table_of_samples_may_have_its_ids_in_either_order(columns):
    samples = hpcgen.kinship("study").samples
    assert (samples["FID"] != samples["IID"]).all()
    remaining = hpcgen.kinship("study", remove=samples[columns].head(3)).samples
    assert remaining["IID"].tolist() == IIDS[3:]


def test_a_trait_may_have_its_index_in_either_order():
    trait = hpcgen.kinship("study").samples.assign(y=TRAIT)
    tables = [
        hpcgen.epistasis("study", trait.set_index(ids)["y"], top=3).table
        for ids in (["FID", "IID"], ["IID", "FID"])
    ]
    pd.testing.assert_frame_equal(*tables)


def test_triples_are_no_pairs_in_any_case_of_letters(tmp_path):
    (tmp_path / "listed").write_text("id1 id2 id3\nv1 v2 v3\n")
    with pytest.raises(hpcgen.InputError, match="not a list of pairs"):
        hpcgen.epistasis("study", pairs="listed")


def test_messages_name_arguments_and_not_their_temporary_files(caplog, capsys, tmp_path):
    logging.getLogger("hpcgen").addHandler(caplog.handler)
    try:
        hpcgen.epistasis("study", TRAIT, pairs=[("v1", "v2"), ("v1", "?")], out="x", quiet=False)
    finally:
        logging.getLogger("hpcgen").removeHandler(caplog.handler)
    printed = capsys.readouterr()
    assert "pairs" in printed.err
    assert ".hpcgen-" not in "".join([*printed, caplog.text, (tmp_path / "x.log").read_text()])
    with pytest.raises(hpcgen.InputError, match=r"^pairs, line"):
        hpcgen.epistasis("study", pairs=[("v1", "v1")])
    for keyword in ("data", "matrix"):
        with pytest.raises(hpcgen.InputError, match=f"^{keyword}[ ,]"):
            hpcgen.similarity(**{keyword: -np.ones((5, 5))}, metric="ps")


def test_ids_with_spaces_can_be_listed():
    names = [f"snp {i}" for i in range(28)] + ["snp", 'a "b", c']
    data = pd.DataFrame(COPIES, names)
    chosen = {"set1": names[:1], "set2": [*names[1:4], *names[-2:]], "exclude": ["snp 2", "no snp"]}
    found = hpcgen.epistasis(data, TRAIT, p_max=1, **chosen)
    assert set(found.table["ID2"]) == {"snp 1", "snp 3", *names[-2:]}
    assert len(hpcgen.epistasis(data, TRAIT, pairs=found).table) == 4


def test_a_generator_counts_as_its_list():
    covariates = pd.DataFrame({"age": AGE, "square": AGE**2})
    found = hpcgen.lmm("study", TRAIT, covar=covariates, covar_name=iter(["age"]), solver="dense")
    assert found.summary["covariates"] == ["age"]
    assert list(hpcgen.kinship("study", kinds=iter(["a", "d"])).matrices) == ["a", "d"]
    with pytest.raises(hpcgen.InputError, match="No variant"):
        hpcgen.lmm("study", TRAIT, chr=map(str, [2]))


def test_a_float32_array_has_no_names_that_could_clash():
    z, w = COPIES.clip(0) - 1, (COPIES == 1).astype(float)
    named = pd.DataFrame(w, columns=IIDS)
    found = hpcgen.kinship(matrix=z.astype(np.float32), dominance_matrix=named, kinds="d")
    assert found.samples["IID"].tolist() == IIDS


def test_results_are_not_rounded():
    table = hpcgen.epistasis(COPIES, TRAIT, top=20).table
    assert (table["STAT"] != table["STAT"].map(lambda value: float(f"{value:.8g}"))).all()
    assert set(map(str, table.loc[:, "N":].dtypes)) == {"int64", "float64"}


IN_MEMORY = """
import sys
from pathlib import Path
import hpcgen
from hpcgen.runtime.parts import PartsFolder
from tests.api.test_functions import AGE, COPIES, TRAIT
remove, written = PartsFolder.remove, set()
def note_files(parts):
    written.update(path.name for path in parts.path.parent.rglob("*") if path.is_file())
    remove(parts)
PartsFolder.remove = note_files
kinship = hpcgen.kinship(COPIES, estimator="gemma")
hpcgen.lmm(COPIES, TRAIT, covar=AGE, kinship=kinship, keep=range(140))
hpcgen.epistasis(COPIES, TRAIT, top=3, exclude=[1])
hpcgen.similarity(COPIES.clip(0) + 0.5, metric="ps")
assert "click" not in sys.modules
print(*written)
"""


def test_arrays_and_results_pass_through_no_files_and_click_is_not_imported():
    written = run(program=("-c", IN_MEMORY)).stdout.split()
    of_checkpoints = [name for name in written if name.startswith("rank") or ".arrays." in name]
    bookkeeping = {"plan.json", "result.json", "result.log", ".result.lock"}
    assert set(written) - set(of_checkpoints) == bookkeeping
