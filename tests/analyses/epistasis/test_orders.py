"""Higher orders, sets, limits and PLINK's files, through whole commands."""

import itertools

import pandas as pd
import pytest

from tests.support import (
    ending,
    random_study,
    refusal,
    result,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)


@pytest.mark.parametrize(("order", "test"), [(3, "k2"), slow(3, "logistic"), slow(4, "mi")])
def test_a_pure_interaction_comes_first(tmp_path, order, test):
    sizes = (
        "--samples",
        4000,
        "--variants",
        40,
        "--order",
        order,
        "--effect",
        1.5,
        "--missing",
        0.01,
    )
    run("simulate", "genotypes", *sizes, "--out", "study", cwd=tmp_path)
    run(
        "epistasis",
        "--bfile",
        "study",
        "--order",
        order,
        "--test",
        test,
        "--out",
        "x",
        cwd=tmp_path,
    )
    best = result(tmp_path / "x").loc[0]
    assert [best[f"ID{k + 1}"] for k in range(order)] == summary(tmp_path / "study")["planted"]
    run("epistasis", "--bfile", "study", "--test", "k2", "--out", "x", cwd=tmp_path)
    assert result(tmp_path / "x")["LOGBF"][0] < 0


@pytest.mark.slow
def test_main_effects_can_be_planted(tmp_path):
    design = "--variants", 40, "--order", 3, "--effect", 0, "--main-effect", 1
    run("simulate", "genotypes", *design, "--out", "study", cwd=tmp_path)
    run("epistasis", "--bfile", "study", "--test", "mi", "--top", 3, "--out", "x", cwd=tmp_path)
    table = result(tmp_path / "x")
    assert {*table["ID1"], *table["ID2"]} == set(summary(tmp_path / "study")["planted"])


@pytest.mark.parametrize(
    ("n_variants", "options"),
    [
        (120, "--order 3"),
        (45, "--order 4 --test mi"),
        (600, "--test boost --plink-output --epi1 0.01"),
    ],
)
@pytest.mark.slow
def test_any_launch_and_a_resume_give_the_same_bytes(tmp_path, n_variants, options):
    copies, status = random_study(n_variants, 150, seed=0, missing=0.02)
    copies[20:30] = copies[:10]
    search = (
        "epistasis",
        "--bfile",
        write_fileset(tmp_path / "in", copies, status),
        *options.split(),
    )
    run(*search, "--threads", 1, "--out", tmp_path / "a")
    run(*search, "--threads", 1, "--time-limit", 0, "--out", tmp_path / "b", status=75)
    assert "differs in: --min-cell" in refusal(*search, "--min-cell", 2, "--out", tmp_path / "b")
    assert "Resuming" in run(*search, "--memory", "100M", "--out", tmp_path / "b", ranks=3).stdout
    assert same_bytes(tmp_path / "a", tmp_path / "b")
    if "--plink-output" in options:
        for suffix in (".epi.cc", ".epi.cc.summary"):
            assert (
                ending(tmp_path / "a", suffix).read_bytes()
                == ending(tmp_path / "b", suffix).read_bytes()
            )
    forecast = run(*search, "--dry-run", "--quiet", "--out", tmp_path / "c").stdout
    assert f"{summary(tmp_path / 'a')['n_tests']:,} in" in forecast


@pytest.mark.parametrize("has_second", [False, True])
def test_sets_give_those_rows_of_the_whole_search(awkward, awkward_result, tmp_path, has_second):
    first, second = (
        {f"v{i}" for i in numbers} for numbers in (range(1, 1300, 2), range(0, 1300, 3))
    )
    (tmp_path / "a").write_text("\n".join(first))
    (tmp_path / "b").write_text("\n".join(second))
    second_set = ["--set2", "b"] if has_second else []
    options = "--set1", "a", *second_set, "--p-max", 0.01, "--out", "x"
    run("epistasis", "--bfile", awkward, *options, cwd=tmp_path, ranks=2)

    def is_wanted(line):
        pairs = itertools.permutations(line.split("\t")[2:9:6])
        return any(a in first and (b in second or not has_second) for a, b in pairs)

    header, *lines = ending(awkward_result, ".tsv").read_text().splitlines()
    assert (tmp_path / "x.tsv").read_text().splitlines() == [header, *filter(is_wanted, lines)]


def test_limits_apply_before_the_top_is_taken(awkward, awkward_result, tmp_path):
    limits = "--min-distance", 5, "--max-r2", 0.004, "--min-cell", 2
    run("epistasis", "--bfile", awkward, *limits, "--top", 30, "--out", tmp_path / "x")
    rows = result(awkward_result)
    tests = (
        (rows.CHR1 != rows.CHR2) | (rows.POS2 - rows.POS1 >= 5000),
        rows.R2 <= 0.004,
        rows.MIN_CELL >= 2,
    )
    assert not any(test.all() for test in tests)
    expected = rows[tests[0] & tests[1] & tests[2]].head(30).reset_index(drop=True)
    pd.testing.assert_frame_equal(result(tmp_path / "x"), expected)


def test_limits_hold_for_every_two_variants_of_a_triple(tmp_path):
    copies, status = random_study(8, 300, seed=0, maf=(0.3, 0.5))
    copies[7] = copies[0]
    limits = "--order", 3, "--max-r2", 0.9, "--min-distance", 0.2
    run(
        "epistasis",
        "--bfile",
        write_fileset(tmp_path / "in", copies, status),
        *limits,
        "--out",
        tmp_path / "x",
    )
    triples = itertools.combinations(range(8), 3)
    expected = {(a, b, c) for a, b, c in triples if b - a > 1 < c - b and (a, c) != (0, 7)}
    found = result(tmp_path / "x")[["POS1", "POS2", "POS3"]] // 100
    assert set(found.itertuples(index=False)) == expected


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--order 4 --test ig", 2, "These do: bitepi-alpha, bitepi-beta, k2, mi."),
        ("--order 3 --p-max 0.1", 2, "k2 has no P value"),
        ("--order 3 --set1 x", 2, "is for pairs"),
        ("--set2 x", 2, "needs --set1"),
        ("--epi2 0.1", 2, "--plink-output"),
        ("--plink-output --top 5", 2, "not --top"),
        ("--je-cellmin 0", 2, "joint-effects"),
        ("--order 3 --trait quantitative", 1, "--test linear, of order 2"),
        ("--set1 study.fam", 1, "No ID in study.fam"),
    ],
)
def test_what_does_not_suit_is_refused(small, options, status, message):
    search = "epistasis", "--bfile", small, *options.split(), "--out", "x"
    assert message in refusal(*search, status=status, cwd=small.parent)


@pytest.mark.parametrize(
    ("options", "reason", "n_skipped"),
    [
        ("--test k2 --top 1", "no_samples", 1),
        ("--test allelic --p-max 1", "undefined", 1),
        ("--test case-only --min-distance 0 --p-max 1", "undefined", 4),
    ],
)
def test_tables_that_say_nothing_have_no_row(tmp_path, options, reason, n_skipped):
    copies, status = random_study(4, 400, seed=0, maf=(0.3, 0.5))
    copies[0, :200] = copies[1, 200:] = -1
    copies[3, status == 2] = 0
    study = write_fileset(tmp_path / "in", copies, status)
    run("epistasis", "--bfile", study, *options.split(), "--out", tmp_path / "x")
    assert summary(tmp_path / "x")["n_skipped"] == {reason: n_skipped}


def test_several_sets_in_a_file_are_refused_and_stale_files_named(small):
    search = "epistasis", "--bfile", small, "--out", small.with_name("x")
    small.with_name("sets").write_text("A\nv1\nEND\nB v2 END\n")
    assert "several of PLINK's sets" in refusal(*search, "--set1", small.with_name("sets"))
    assert not run(*search, "--plink-output").stderr
    assert "x.epi.cc is not from this run" in run(*search).stderr
