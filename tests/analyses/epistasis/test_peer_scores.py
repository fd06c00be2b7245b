"""Every test but the logistic one of pairs, against its peers' outputs."""

import numpy as np
import pandas as pd
import pytest

from tests.support import SHARED, ending, needs_shared, result, run, summary

pytestmark = needs_shared
DATA, EXPECTED = SHARED / "epistasis" / "data", SHARED / "epistasis" / "expected"
UNTESTED = {"s33", "s78", "s79"}  # monomorphic, or on X


def search(tmp_path, fileset, order, options):
    out = tmp_path / "x"
    run("epistasis", "--bfile", fileset, "--order", order, *options.split(), "--out", out, cwd=DATA)
    return result(out).set_index([f"ID{k + 1}" for k in range(order)])


def compare(ours, peer, ids, columns, tolerance):
    """On the peer's rows, all of which we must have."""
    peer = peer[~peer[ids].isin(UNTESTED).any(axis=1)].set_index(ids)
    assert len(peer) > 100
    for name, peer_column in columns.items():
        error = abs(ours.loc[peer.index, name].to_numpy() - peer[peer_column]) / np.maximum(
            1, abs(peer[peer_column])
        )
        assert error.max(skipna=False) < tolerance
    return peer


def read_plink(name):
    return pd.read_csv(EXPECTED / "plink19" / f"{name}.gz", sep=r"\s+")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"{s}.fast.epi.cc", "--test allelic") for s in ("sim", "mouse60", "mouse")),
        *((f"{s}.boost.epi.cc", "--test boost") for s in ("sim", "mouse60", "mouse")),
        *(
            (f"{s}.joint-effects.epi.cc", "--test joint-effects")
            for s in ("sim", "mouse60", "mouse")
        ),
        *((f"{s}.case-only.epi.co", "--test case-only") for s in ("sim", "mouse60", "mouse")),
        *((f"{s}.linear.epi.qt", f"--pheno {s}.qt.pheno") for s in ("sim", "mouse60", "mouse")),
        ("sim.joint-effects-cellmin0.epi.cc", "--test joint-effects --je-cellmin 0"),
        ("mouse60.joint-effects-cellmin0.epi.cc", "--test joint-effects --je-cellmin 0"),
        ("sim.case-only-gap500.epi.co", "--test case-only --min-distance 500"),
    ],
)
@pytest.mark.one_in(3)
def test_plink(tmp_path, name, options):
    ours, peer = search(tmp_path, name.split(".")[0], 2, f"{options} --p-max 1"), read_plink(name)
    if "case-only" in name:
        lacking = pd.MultiIndex.from_frame(peer[["SNP1", "SNP2"]]).difference(ours.index)
        assert len(lacking) <= summary(tmp_path / "x")["n_skipped"]["undefined"]
        peer = peer[~peer.set_index(["SNP1", "SNP2"]).index.isin(lacking)]
    columns = {column: column for column in ("STAT", "DF") if column in peer}
    peer = compare(ours, peer.dropna(), ["SNP1", "SNP2"], columns, 1e-5)
    assert len(ours) == len(peer) or "linear" in name  # PLINK refuses a high variance inflation


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sim.logistic.epi.cc", ""),
        ("sim.linear.epi.qt", "--pheno sim.qt.pheno"),
        ("sim.fast.epi.cc", "--test allelic"),
        ("sim.case-only.epi.co", "--test case-only"),
        ("sim.boost.epi.cc", "--test boost"),
    ],
)
def test_plinks_own_files(tmp_path, name, options):
    search(tmp_path, "sim", 2, f"{options} --plink-output --epi1 1")
    path = ending(tmp_path / "x", name[name.index(".epi") :])
    ours, peer = pd.read_csv(path, sep=r"\s+"), read_plink(name).dropna().reset_index(drop=True)
    linear = "linear" in name  # whose P is exact here
    ignored = ["P"] if linear else []
    pd.testing.assert_frame_equal(
        *(t.drop(columns=ignored) for t in (ours, peer)), rtol=0.01, atol=2e-4
    )
    ours, peer = pd.read_csv(f"{path}.summary", sep=r"\s+"), read_plink(f"{name}.summary")
    loose = ["N_SIG", "PROP"] if linear else []
    if "boost" in name:
        # PLINK picks the best of boost by its statistic, whatever the degrees of freedom.
        loose += ["BEST_CHISQ", "BEST_CHR", "BEST_SNP"]
    pd.testing.assert_frame_equal(ours.drop(columns=loose), peer.drop(columns=loose), rtol=1e-3)


@pytest.mark.parametrize("name", ["set1", "set2", "setall"])
def test_plinks_sets(tmp_path, name):
    first, second, _ = (DATA / "sim.set").read_text().split("END")
    (tmp_path / "a").write_text(first)
    (tmp_path / "b").write_text(first if name == "set1" else second)
    sets = f"--set1 {tmp_path}/a"
    if name != "setall":
        sets += f" --set2 {tmp_path}/b"
    ours, peer = (
        search(tmp_path, "sim", 2, f"{sets} --p-max 1 --nominal"),
        read_plink(f"sim.{name}.epi.cc"),
    )
    expected = {frozenset((r.SNP1, r.SNP2)): r.STAT for r in peer.dropna().itertuples()}
    assert len(ours) == len(expected)
    assert dict(zip(map(frozenset, ours.index), ours["STAT"], strict=True)) == pytest.approx(
        expected, 2e-4, 2e-4
    )


@pytest.mark.parametrize("fileset", ["sim", "mouse60"])
@pytest.mark.parametrize(
    ("order", "test"), [(2, "mi"), (2, "ig"), (3, "mi"), (3, "ig"), (3, "logistic")]
)
@pytest.mark.slow
def test_hybridgwais(tmp_path, fileset, order, test):
    ours = search(tmp_path, fileset, order, f"--test {test} --top 100000")
    peer = pd.read_csv(
        EXPECTED / "hybridgwais" / f"{fileset}.order{order}.tsv.gz", sep="\t", skiprows=1
    )
    ids = [f"SNPID {letter}" for letter in "ABC"[:order]]
    if test == "logistic":
        # The peer stops at a step of 1e-4, and we go on to 1e-10.
        converged = peer.set_index(ids).index.isin(ours.dropna(subset="STAT").index)
        assert converged.mean() > 0.7
        compare(ours, peer[converged], ids, {"STAT": "LOGR_CHISQ", "BETA": "LOGR_BETA"}, 2e-4)
    else:
        compare(ours, peer, ids, {"STAT": test.upper()}, 1e-6)


@pytest.mark.parametrize(
    ("fileset", "order"), [("mouse", 3), ("mouse60", 2), ("mouse60", 3), ("mouse60", 4)]
)
@pytest.mark.slow
def test_fiuncho(tmp_path, fileset, order):
    peer = pd.read_csv(
        EXPECTED / "fiuncho" / f"{fileset}.order{order}.txt.gz", sep=" ", header=None
    )
    names, ids = np.loadtxt(DATA / f"{fileset}.bim", str)[:, 1], list(range(order))
    for k in ids:
        peer[k] = names[peer[k]]
    ours = search(tmp_path, fileset, order, f"--test mi --top {len(peer) + 20}")
    compare(ours, peer, ids, {"STAT": order}, 2e-6)
    np.testing.assert_allclose(ours["STAT"][: len(peer)], peer[order], atol=2e-6)


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("score", ["Alpha", "Beta"])
@pytest.mark.slow
def test_bitepi(tmp_path, score, order):
    peer = pd.read_csv(EXPECTED / "bitepi" / f"mouse60.{score}.{order}.csv.gz")
    ours = search(
        tmp_path, "mouse60", order, f"--test bitepi-{score.lower()} --top {len(peer) + 20}"
    )
    compare(ours, peer, list(peer)[1:], {"STAT": score}, 1e-6)
    np.testing.assert_allclose(ours["STAT"][: len(peer)], peer[score], atol=1e-6)


@pytest.mark.parametrize(
    "name",
    ["mouse.k2.order3", "mouse60.k2.order2", "mouse60.k2.order4", "sim.k2-minus-null.order3"],
)
@pytest.mark.slow
def test_k2(tmp_path, name):
    peer, order = pd.read_csv(EXPECTED / "k2" / f"{name}.tsv.gz", sep="\t"), int(name[-1])
    peer["LOGBF"] = peer["K2_NULL"] - peer["K2"]
    ours = search(tmp_path, name.split(".")[0], order, f"--test k2 --top {len(peer)}")
    peer = compare(ours, peer, list(peer)[:order], {"STAT": "K2", "LOGBF": "LOGBF", "N": "N"}, 6e-8)
    np.testing.assert_allclose(ours["LOGBF"][: len(peer)], peer["LOGBF"], atol=1e-6)
