"""Genotypes that lie the other way round, have other codes, or are given to the wrong keyword."""

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen.errors import InputError
from tests.support import write_fileset

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    RNG.integers(0, 3, (40, 30)), [f"rs{i}" for i in range(40)], [f"line{i}" for i in range(30)]
)
TRAIT = pd.Series(RNG.normal(size=30), FRAME.columns, name="height")


def kinship(*data, **keywords):
    return hpcgen.kinship(*data, **keywords).matrices["a"]


def test_a_frame_with_samples_in_rows(tmp_path):
    expected = kinship(FRAME)
    with pytest.raises(InputError, match="samples_in='rows'"):
        kinship(FRAME.T)
    np.testing.assert_allclose(kinship(FRAME.T, samples_in="rows"), expected)
    np.testing.assert_allclose(kinship(FRAME.T.rename_axis("taxa").reset_index()), expected)

    table = hpcgen.lmm(FRAME, pheno=TRAIT, solver="dense").table
    pd.testing.assert_frame_equal(hpcgen.lmm(FRAME.T, pheno=TRAIT, solver="dense").table, table)
    FRAME.T.to_csv(tmp_path / "rows.csv")
    found = hpcgen.lmm(
        tmp_path / "rows.csv", pheno=TRAIT.rename_axis("Taxa").reset_index(), solver="dense"
    )
    pd.testing.assert_frame_equal(found.table, table)


def test_a_z_with_samples_in_rows(tmp_path):
    (FRAME - 1).T.to_csv(tmp_path / "z.csv")
    with pytest.raises(InputError, match="samples_in='rows'"):
        kinship(matrix=tmp_path / "z.csv")
    found = kinship(matrix=tmp_path / "z.csv", samples_in="rows")
    np.testing.assert_allclose(found, kinship(matrix=FRAME - 1))


def test_a_map_does_not_make_a_frame_of_genotypes_a_z():
    mapped = FRAME.assign(chrom=1, pos=range(100, 140))[["chrom", "pos", *FRAME]]
    np.testing.assert_allclose(kinship(matrix=mapped), kinship(FRAME))


@pytest.mark.parametrize("codes", [[0, 1, 2], ["A", "H", "B"], ["GG", "AG", "AA"]])
def test_a_frame_with_a_map_in_numbers_or_letters(codes):
    calls = FRAME.map(codes.__getitem__)
    sites = {"chrom": ["chr1"] * 20 + ["chr2"] * 20, "pos": range(100, 140)}
    expected = kinship(FRAME[20:])
    for frame in calls.assign(**sites), calls.assign(**sites).rename_axis("rs").reset_index():
        np.testing.assert_allclose(kinship(frame, chr=2), expected)
    np.testing.assert_allclose(kinship(calls[20:].to_numpy()), expected)
    np.testing.assert_allclose(kinship(calls[20:].T, samples_in="rows"), expected)

    table = hpcgen.lmm(
        calls.assign(**sites), pheno=TRAIT.to_numpy(), solver="dense"
    ).table.set_index("ID")
    assert table.POS[FRAME.index].tolist() == list(sites["pos"])
    np.testing.assert_allclose(
        table.P, hpcgen.lmm(FRAME, pheno=TRAIT, solver="dense").table.P, rtol=1e-4
    )


def test_a_name_to_ignore_may_be_in_only_one_of_several_files(tmp_path):
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    FRAME[:20].to_csv(paths[0])
    FRAME[20:].to_csv(paths[1])
    np.testing.assert_allclose(kinship(paths, ignore="rs0"), kinship(FRAME[1:]))


def test_an_array_of_zeros_and_ones_needs_codes():
    ones = FRAME.to_numpy() // 2
    with pytest.raises(InputError, match="codes='0,,1'"):
        kinship(ones)
    np.testing.assert_allclose(kinship(ones, codes="0,,1"), kinship(2 * ones))


def test_files_under_the_wrong_keyword_are_named(tmp_path):
    write_fileset(tmp_path / "study", FRAME.to_numpy(), np.ones(30, int))
    FRAME.to_csv(tmp_path / "table.csv")
    (tmp_path / "old.ped").write_text("f a 0 0 1 1 A G\nf b 0 0 1 2 G G\n")
    (tmp_path / "old.map").write_text("1 rs1 0 100\n")
    for name in "imputed.bgen", "imputed.sample", "oxford.gen", "oxford.sample":
        (tmp_path / name).write_text("ID_1 ID_2 missing\n")
    for keyword, name, cure in [
        ("vcf", "study", "to bfile"),
        ("matrix", "old.ped", "to file"),
        ("bfile", "table.csv", "to genotypes"),
        ("vcf", "table.csv", "to genotypes"),
        ("genotypes", "imputed", "imputed.bgen to genotypes"),
        ("genotypes", "imputed.sample", "imputed.bgen to genotypes"),
        ("genotypes", "oxford.gen", "Write it as BGEN"),
    ]:
        with pytest.raises(InputError, match=cure):
            kinship(**{keyword: tmp_path / name})


def test_a_vcf_in_utf16_is_told_by_its_content(tmp_path):
    header = ["#CHROM", *"POS ID REF ALT QUAL FILTER INFO FORMAT".split(), *FRAME]
    calls = np.array(["0/0", "0/1", "1/1"])[FRAME]
    rows = (["1", str(i + 1), *". G A . . . GT".split(), *row] for i, row in enumerate(calls))
    path = tmp_path / "calls.txt"
    path.write_text("\r\n".join(map("\t".join, [header, *rows, []])), "utf-16")
    np.testing.assert_allclose(kinship(path), kinship(FRAME))
