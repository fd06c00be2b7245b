"""The command against PLINK 1.9, HybridGWAIS and statsmodels, on real and simulated filesets."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.support import SHARED, ending, needs_shared, read_copies, result, run, summary

pytestmark = needs_shared
FOLDER = SHARED / "epistasis"
N_AT_THE_CAP = {"sim": 0, "mouse60": 2, "mouse": 84}  # unconverged fits, which the peers print


@pytest.fixture(scope="module", params=N_AT_THE_CAP)
def searched(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("peers") / request.param
    run("epistasis", "--bfile", FOLDER / "data" / request.param, "--p-max", 1, "--out", out)
    return out


def with_usual_fits(prefix):
    """Return the rows that are not separated."""
    return result(prefix).dropna(subset="STAT")


def error(ours, expected):
    return (abs(ours - expected) / np.maximum(1, abs(expected))).to_numpy().max()


def test_plink(searched):
    path = FOLDER / "expected" / "plink19" / f"{searched.name}.logistic.epi.cc.gz"
    plink = pd.read_csv(path, sep=r"\s+").set_index(["SNP1", "SNP2"])
    ours = with_usual_fits(searched).set_index(["ID1", "ID2"])
    facts = summary(searched)
    assert facts["n_tests"] == len(plink) == facts["n_results"] + sum(facts["n_skipped"].values())

    matched = plink.loc[ours.index]
    assert error(ours["STAT"], matched["STAT"].to_numpy()) < 2e-4
    minor_sign = np.where((ours["FREQ_1"] > 0.5) == (ours["FREQ_2"] > 0.5), 1, -1)
    assert error(minor_sign * ours["BETA"], np.log(matched["OR_INT"].to_numpy())) < 2e-5
    only_plinks = plink["STAT"].drop(ours.index).dropna()
    assert len(only_plinks) <= N_AT_THE_CAP[searched.name]
    assert (only_plinks < 0.004).all()


def test_hybridgwais(searched):
    path = FOLDER / "expected" / "hybridgwais" / f"{searched.name}.order2.tsv.gz"
    ours = with_usual_fits(searched).set_index(["ID1", "ID2"])
    peer = pd.read_csv(path, sep="\t", skiprows=1).set_index(["SNPID A", "SNPID B"]).loc[ours.index]
    for our_name, name in {"STAT": "CHISQ", "BETA": "BETA", "SE": "EPS", "OR": "OR"}.items():
        assert error(ours[our_name], peer[f"LOGR_{name}"].to_numpy()) < 2e-4
    distances = abs(peer[["R2_H", "R2_L"]].to_numpy() - ours[["R2"]].to_numpy())
    assert distances.min(axis=1).max() < 1e-6


def test_statsmodels(searched):
    prefix = FOLDER / "data" / searched.name
    copies = dict(
        zip(np.loadtxt(ending(prefix, ".bim"), str)[:, 1], read_copies(prefix), strict=True)
    )
    status = np.loadtxt(ending(prefix, ".fam"), usecols=5)
    table = with_usual_fits(searched)
    chosen = [table.head(10), table.sample(40, random_state=0), table.nlargest(10, "SE")]
    for row in pd.concat(chosen).itertuples():
        a, b = copies[row.ID1], copies[row.ID2]
        used = (a >= 0) & (b >= 0) & (status > 0)
        design = np.column_stack([np.ones(len(a)), a, b, a * b])[used]
        fit = sm.Logit(status[used] == 2, design).fit(disp=False, tol=1e-12, maxiter=100)
        expected = fit.params[3], fit.bse[3], fit.tvalues[3] ** 2, fit.pvalues[3], used.sum()
        found = row.BETA, row.SE, row.STAT, row.P_NOMINAL, row.N
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-12)
        assert pytest.approx(a[(a >= 0) & (status > 0)].mean() / 2, rel=1e-7) == row.FREQ_1
