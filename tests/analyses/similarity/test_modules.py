"""--modules, against planted modules and networkx."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hpcgen
from tests.support import ending, random_study, refusal, result, run, summary

SIZES = 40, 30, 20, 10


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Four modules with members of both signs, three genes that bridge them, and noise."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(4, 200))
    members = np.repeat(factors, SIZES, axis=0) * random.choice([-1, 1], (100, 1))
    bridges = (factors[:-1] + factors[1:]) / 2**0.5
    values = np.vstack([members, bridges, np.zeros((60, 200))])
    values += random.normal(size=values.shape) * 0.35
    names = [f"m{module}_{k}" for module, size in enumerate(SIZES, 1) for k in range(size)]
    names += ["007", "=bridge()", "NA"] + [f"noise{k}" for k in range(60)]
    table = (
        pd.DataFrame(values, pd.Index(names, name="gene"))
        .add_prefix("s")
        .sample(frac=1, random_state=1)
    )
    path = tmp_path_factory.mktemp("planted") / "genes.csv"
    table.to_csv(path)
    return "similarity", "--matrix", path, "--metric", "pearson", "--absolute", "--threshold", 0.5


def read(prefix, suffix):
    return pd.read_csv(ending(prefix, suffix), sep="\t", keep_default_na=False)


def test_planted_modules_are_told_apart_although_edges_join_them(planted, tmp_path):
    run(*planted, "--modules", "--out", tmp_path / "x")
    edges, modules = read(tmp_path / "x", ".tsv"), read(tmp_path / "x", ".modules.tsv")
    graph = nx.from_pandas_edgelist(
        edges.assign(weight=edges["VALUE"].abs()), "ID1", "ID2", "weight"
    )
    assert nx.is_connected(graph)

    members = modules[modules["ID"].str.startswith("m")]
    assert members["MODULE"].tolist() == [int(name[1]) for name in members["ID"]]
    assert len(members) == sum(SIZES)
    assert dict(zip(modules["ID"], modules["DEGREE"], strict=True)) == dict(graph.degree)
    assert modules.equals(modules.sort_values(["MODULE", "DEGREE"], ascending=[True, False]))
    groups = [set(names) for _, names in modules.groupby("MODULE")["ID"]]
    facts = summary(tmp_path / "x")
    assert facts["modularity"] == pytest.approx(nx.community.modularity(graph, groups))
    assert facts["n_modules"] == 4

    run("report", tmp_path / "x")
    page = ending(tmp_path / "x", ".html").read_text()
    assert "The largest modules" in page
    assert "{} ({})".format(*modules.iloc[0][["ID", "DEGREE"]]) in page
    assert "modules.tsv is not from this run" in run(*planted, "--out", tmp_path / "x").stderr


def test_gathered_phases_have_the_modules_of_the_whole(planted, tmp_path):
    clustering = "--modules", "--resolution", 4, "--seed", 5
    run(*planted, *clustering, "--out", tmp_path / "x")
    assert summary(tmp_path / "x")["n_modules"] > 4
    for phase in 1, 2:
        run(*planted, "--phase", f"{phase}/2", "--out", tmp_path / f"p{phase}")
    run("gather", tmp_path / "p1", tmp_path / "p2", *clustering, "--out", tmp_path / "y")
    ours, whole = (ending(tmp_path / name, ".modules.tsv") for name in "yx")
    assert ours.read_text() == whole.read_text()
    both = "--phase", "1/2", "--modules", "--out", tmp_path / "z"
    assert "hpcgen gather" in refusal(*planted, *both, status=2)


@pytest.mark.parametrize("way", [2, 3])
def test_a_degree_counts_each_neighbour_once(way):
    copies, _ = random_study(15, 60, seed=1)
    found = hpcgen.similarity(copies, metric="ccc", way=way, top=150, modules=True)
    graph = nx.Graph()
    for row in found.table.filter(regex="^ID").to_numpy():
        graph.update(nx.complete_graph(row))
    assert found.modules.set_index("ID")["DEGREE"].to_dict() == dict(graph.degree)


def test_rows_with_no_positive_value_are_no_edges(caplog):
    values = np.array([[1, 2, 3, 4], [4, 3, 2, 1], [5, 5, 5, 5]])
    found = hpcgen.similarity(values, metric="pearson", threshold=-1, modules=True)
    assert (len(found.table), len(found.modules), found.summary["n_modules"]) == (3, 0, 0)
    assert "ignore 3 rows" in caplog.text


def test_too_many_rows_for_the_memory_lose_no_work(tmp_path):
    np.save(tmp_path / "m.npy", np.random.default_rng(0).random((700, 5)))
    line = "similarity", "--matrix", tmp_path / "m.npy", "--metric", "cosine", "--threshold", 0
    line += "--out", tmp_path / "x", "--memory", 40
    assert "or without --modules" in refusal(*line, "--modules", status=2)
    assert "(100.0%) done" in run(*line).stdout
    assert len(result(tmp_path / "x")) == 700 * 699 // 2


def test_the_edges_must_be_chosen():
    with pytest.raises(hpcgen.UsageError, match="needs the network's edges"):
        hpcgen.similarity(np.eye(4), metric="pearson", modules=True)
