"""Verdicts, --condition and replication."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import hpcgen
from tests import relatives
from tests.methods import textbook
from tests.support import (
    random_study,
    refusal,
    result,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)

N = 1200


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def search(*options, out="x", **how):
    return run("epistasis", "--bfile", "study", *options, "--out", out, **how)


def clumps(prefix="x"):
    return pd.read_csv(f"{prefix}.clumps.tsv", sep="\t").set_index(["ID1", "ID2"])


def with_hidden_cause(cause=12):
    """Return copies in which a haplotype of v10 and v11 carries the variant `cause`; and effects.

    The effects are that variant's, and that of a true interaction of v120 and v140.
    """
    random = np.random.default_rng(0)
    haplotypes = random.random((160, 2, N)) < 0.4
    haplotypes[cause] = haplotypes[10] & haplotypes[11]
    copies = haplotypes.sum(axis=1).astype(np.int8)
    return copies, 1.8 * copies[cause] + 0.7 * (copies[120] - 0.8) * (copies[140] - 0.8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", 12),
        ("--exclude cause", 150),  # which is on another chromosome, and which a filter drops
        ("--test logistic", 12),
        ("--covar covar", 12),
        slow("--test logistic --covar covar", 12),
        slow("--kinship k.txt", 12),
        slow("--df 4", 12),
        slow("--test boost", 12),
        slow("--test allelic", 12),
        slow("--test logistic --nominal", 12),
    ],
)
def test_a_single_variant_explains_one_pair_and_not_the_other(tmp_path, options, cause):
    copies, effects = with_hidden_cause(cause)
    random = np.random.default_rng(1)
    if "--test" in options:
        risk = special.expit(2.2 * effects - 2)
        write_fileset("study", copies, 1 + (random.random(N) < risk))
    else:
        relatives.write_study(tmp_path, copies, effects + random.normal(size=N))
    (tmp_path / "cause").write_text(f"v{cause}\n")
    (tmp_path / "pairs").write_text("v10 v11\nv120 v140\nv50 v60\n")
    relatives.write_table("covar", AGE=random.normal(size=N))
    if "kinship" in options:
        np.savetxt("k.txt", relatives.centred_kinship(random_study(900, N, seed=1)[0]), "%.5f")

    done = search(*options.split(), "--pairs", "pairs", "--replicate")

    found = clumps()
    assert found["VERDICT"].to_dict() == {
        ("v10", "v11"): "single-variant",
        ("v120", "v140"): "interaction",
        ("v50", "v60"): "suggestive",
    }
    assert f"v{cause}" in found["CONDITIONED_ON"]["v10", "v11"].split(",")
    assert found["P_RANK"].notna().sum() == (0 if "--test" in options else 2)
    assert done.stdout.splitlines()[-1].startswith(
        "2 clumps pass the threshold of P = 0.017: 1 is an interaction, 1 is explained by single"
    )


def test_the_conditional_test_is_a_fit_with_the_terms_that_it_names():
    copies, effects = with_hidden_cause()
    y = effects + 0.8 * (copies[30] == 1) + np.random.default_rng(1).normal(size=N)
    found = hpcgen.epistasis(copies, y, pairs=[(10, 11)], nominal=True).clumps.iloc[0]
    assert found["CONDITIONED_ON"] == "12,30:het,74"  # the last by chance
    terms = copies[12], copies[30] == 1, copies[74]
    x = np.column_stack([*terms, textbook.pair_design(copies[10], copies[11])])
    assert found["P_CONDITIONAL"] == pytest.approx(sm.OLS(y, x).fit().pvalues[-1], rel=1e-8)


def test_effects_that_multiply_are_a_matter_of_scale():
    random = np.random.default_rng(2)
    copies = 2 * (random.random((30, 400)) < 0.5).astype(np.int8)
    y = np.exp(0.5 * copies[0] + 0.5 * copies[1] + 0.5 * random.normal(size=400))
    found = hpcgen.epistasis(copies, y).clumps.iloc[0]
    assert (found["ID1"], found["ID2"], found["VERDICT"]) == ("0", "1", "scale")
    x = textbook.pair_design(copies[0], copies[1])
    expected = textbook.rank_p(x, copies[:2], textbook.normal_scores(y))
    assert found["P_RANK"] == pytest.approx(expected, rel=1e-6)


def test_a_planted_pair_among_relatives_is_an_interaction():
    copies, trait, _ = relatives.families(150, 50, 8, seed=3)
    centred = copies - copies.mean(axis=1, keepdims=True)
    y = trait + 0.8 * centred[20] * centred[90]
    found = hpcgen.epistasis(copies, y, kinship=relatives.centred_kinship(copies))
    assert found.clumps[["ID1", "ID2", "VERDICT"]].iloc[0].tolist() == ["20", "90", "interaction"]
    assert found.summary["verdicts"]["interaction"] == 1


@pytest.mark.slow
def test_a_planted_triple_is_an_interaction():
    run("simulate", "genotypes", "--variants", 12, "--order", 3, "--effect", 1.5, "--out", "study")
    search("--order", 3, "--test", "logistic")
    assert pd.read_csv("x.clumps.tsv", sep="\t")["VERDICT"][0] == "interaction"


def test_verdicts_are_the_same_on_any_launch_after_a_stop_and_from_phases(tmp_path):
    copies, effects = with_hidden_cause()
    random = np.random.default_rng(3)
    copies = np.vstack([copies, random_study(700, N, seed=4)[0]])
    for proxy in *range(20, 28), *range(820, 828):  # linked to the ends, and in other tasks
        copies[proxy] = np.where(random.random(N) < 0.1, copies[proxy], copies[10 + proxy % 2])
    relatives.write_study(tmp_path, copies, effects + random.normal(size=N))
    (tmp_path / "cause").write_text("v12\n")
    options = "--exclude", "cause", "--clump-r2", 0.9

    search(*options, "--threads", 1, out="whole")
    assert summary("whole")["verdicts"]["single-variant"] > 32  # which is more than one task
    while search(*options, "--time-limit", 0, out="y", ranks=2, status=None).returncode == 75:
        pass
    for phase in 1, 2:
        search(*options, "--phase", f"{phase}/2", out=f"p{phase}")
    run("gather", "p1", "p2", "--out", "x")

    for prefix in "x", "y":
        assert same_bytes(f"{prefix}.clumps", "whole.clumps")
        assert summary(prefix)["finding"] == summary("whole")["finding"]


def test_a_search_that_finds_nothing_says_so(small):
    done = search("--top", 5)
    assert done.stdout.splitlines()[-1].startswith("Nothing is significant")
    assert set(clumps()["VERDICT"]) == {"suggestive"}


@pytest.mark.parametrize("command", ["epistasis", "lmm"])
def test_condition_is_two_covariates_and_keeps_the_variants_own_pairs(command):
    copies, effects = with_hidden_cause()
    y = effects + np.random.default_rng(1).normal(size=N)
    copies, y = copies[110:150, :300], y[:300]
    analyse = getattr(hpcgen, command)
    options = {"p_max": 1} if command == "epistasis" else {"solver": "dense"}

    found = analyse(copies, y, condition="10", **options)

    terms = np.column_stack([copies[10], copies[10] == 1]) + 0.5
    pd.testing.assert_frame_equal(found.table, analyse(copies, y, covar=terms, **options).table)
    assert found.summary["condition"] == ["10"]
    if command == "epistasis":
        best = found.table.iloc[0]
        x = np.column_stack([terms, textbook.pair_design(copies[10], copies[30])[:, [0, 2, 3]]])
        assert (best["ID1"], best["ID2"]) == ("10", "30")
        assert best["P_NOMINAL"] == pytest.approx(sm.OLS(y, x).fit().pvalues[-1], rel=1e-8)


def test_what_condition_and_replicate_refuse(small):
    for options, message in (
        ("--condition v1,nobody", "'nobody', which is no variant's ID"),
        ("--condition v1 --test k2", "takes no covariates"),
        ("--replicate", "--replicate needs --pairs"),
    ):
        command = "epistasis", "--bfile", "study", *options.split(), "--out", "x"
        assert message in refusal(*command, status=None)


def test_a_list_aligns_the_alleles_and_replicate_counts_its_pairs(tmp_path):
    copies, effects = with_hidden_cause()
    y = effects + np.random.default_rng(1).normal(size=N)
    relatives.write_study(tmp_path, copies, y)
    search("--top", 8, out="first")

    # The same cohort again, with alleles swapped, on the other strand, or both.
    bim = pd.read_csv("study.bim", sep="\t", header=None)
    copies[::2] = 2 - copies[::2]
    copies[120], copies[140] = copies[120], 2 - copies[140]
    relatives.write_study(tmp_path, copies, y)
    bim.loc[::2, [4, 5]] = "G", "A"
    bim.loc[120, [4, 5]] = "C", "T"
    bim.loc[140, [4, 5]] = "T", "C"
    bim.to_csv("study.bim", sep="\t", header=False, index=False)
    with open("first.tsv", "a") as file:
        file.write("\t".join(["1", "5", "absent", "A", "G", "0.1", "1", "1", "v0", "A", "G"]))
        file.write("\t1" * 11 + "\n")

    search("--pairs", "first.tsv", "--replicate")

    columns = ["FREQ_1", "FREQ_2", "BETA", "P"]
    np.testing.assert_allclose(result("x")[columns], result("first")[columns][:8], rtol=1e-6)
    assert {*result("x")["A1_1"], *result("x")["A1_2"]} == {"A", "T"}
    assert summary("x")["bonferroni"] == 0.05 / 9

    bim.loc[140, [4, 5]] = "A", "AT"
    bim.to_csv("study.bim", sep="\t", header=False, index=False)
    assert "other alleles for 1 variant, such as 'v140'" in search("--pairs", "first.tsv").stderr


def test_a_replication_with_the_opposite_sign_is_said_to_be_none(tmp_path):
    copies, effects = with_hidden_cause()
    y = effects + np.random.default_rng(1).normal(size=N)
    relatives.write_study(tmp_path, copies, y)
    search("--top", 2, out="first")
    assert "opposite" not in search("--pairs", "first.tsv", "--replicate").stdout
    relatives.write_study(tmp_path, copies, -y)
    search("--pairs", "first.tsv", "--replicate", out="y")
    assert "in 2 the sign of BETA is opposite" in summary("y")["finding"]


def test_a_weak_artefact_does_not_replicate_but_a_weak_interaction_does():
    copies, _ = with_hidden_cause()
    noise = np.random.default_rng(3).normal(size=N)
    y = 0.2 * copies[12] + 0.17 * (copies[120] - 0.8) * (copies[140] - 0.8) + noise
    found = hpcgen.epistasis(copies, y, pairs=[(10, 11), (120, 140)], replicate=True).clumps
    assert (found["P"] > 1e-4).all()
    assert dict(zip(found["ID1"], found["VERDICT"], strict=True)) == {
        "10": "single-variant",
        "120": "interaction",
    }


@pytest.mark.parametrize("options", [{}, {"condition": "12"}])
def test_missing_calls_in_the_cause_leave_no_interaction(options):
    copies, _ = with_hidden_cause()
    random = np.random.default_rng(1)
    y = 8 * copies[12] + random.normal(size=N)
    copies[12, random.random(N) < 0.15] = -1
    found = hpcgen.epistasis(copies, y, pairs=[(10, 11)], replicate=True, **options)
    assert found.clumps["VERDICT"].tolist() == ["suggestive" if options else "single-variant"]


def test_complementary_genes_are_not_put_down_to_single_variants():
    copies = random_study(20, 2000, seed=1, maf=(0.4, 0.5))[0]
    risk = np.where((copies[3] > 0) & (copies[9] > 0), 0.95, 0.002)
    y = np.random.default_rng(1).random(2000) < risk
    found = hpcgen.epistasis(copies, y.astype(float), pairs=[(3, 9)]).clumps.iloc[0]
    assert found["P_CONDITIONAL"] > 0.01  # in log odds, their dominance terms are all it takes
    assert found["VERDICT"] == "scale"


def test_a_strong_covariate_does_not_weaken_the_normal_scores():
    copies, _ = with_hidden_cause()
    random = np.random.default_rng(1)
    site = (random.random(N) < 0.5).astype(float)
    y = 30 * site + 0.4 * (copies[120] - 0.8) * (copies[140] - 0.8) + random.normal(size=N)
    found = hpcgen.epistasis(copies, y, covar=site, pairs=[(120, 140)]).clumps.iloc[0]
    assert np.log(found["P_RANK"]) == pytest.approx(np.log(found["P_CONDITIONAL"]), rel=0.05)


def test_the_finding_says_where_the_table_ends_before_the_threshold():
    copies, effects = with_hidden_cause()
    y = effects + np.random.default_rng(1).normal(size=N)

    def finding(**options):
        return hpcgen.epistasis(copies, y, **options).summary["finding"]

    assert "beyond" not in finding()
    assert finding(top=1).endswith("More may lie beyond --top.")
    assert finding(p_max=1e-9).endswith("More may lie beyond --p-max.")
    assert finding(p_max=1e-200).startswith("No row passes --p-max")


def test_a_study_of_a_few_variants_keeps_all_that_is_significant():
    copies, _ = with_hidden_cause()
    noise = np.random.default_rng(1).normal(size=N)
    y = 0.17 * (copies[120] - 0.8) * (copies[140] - 0.8) + noise
    found = hpcgen.epistasis(copies[[50, 120, 140]], y)
    assert found.table["P"][0] > 1e-4
    assert found.summary["verdicts"]["interaction"] == 1
    assert not found.summary["inflated"]
