"""A .pgen's dosages, FILTERs and several ALTs follow the rules of a VCF."""

import logging
import os

import numpy as np
import pgenlib
import pytest

from hpcgen.errors import InputError
from hpcgen.io import formats
from hpcgen.io.request import Request
from tests.io.reading import read_all


def writer(folder, sites, **options):
    """Write the .psam and a .pvar with these ALTs and FILTERs, and open the .pgen."""
    lines = [f"1 {i + 1} . A {alt} . {verdict} A=b c\n" for i, (alt, verdict) in enumerate(sites)]
    (folder / "x.pvar").write_text("#CHROM POS ID REF ALT QUAL FILTER INFO\n" + "".join(lines))
    (folder / "x.psam").write_text("#IID\na\nb\nc\nd\n")
    return pgenlib.PgenWriter(os.fsencode(folder / "x.pgen"), 4, len(sites), False, **options)


def test_several_alts(tmp_path):
    sites = [("G", "."), ("G,T", "q10"), ("G,T", "."), ("G,T", "."), ("*,T", "."), ("*", ".")]
    with writer(tmp_path, sites, allele_ct_limit=3) as pgen:
        pgen.append_alleles(np.int32([0, 1, 0, 0, 1, 1, -9, -9]))
        pgen.append_alleles(np.int32([0, 2, 0, 0, 0, 0, 0, 1]), allele_ct=3)
        pgen.append_alleles(np.int32([0, 2, 2, 2, 0, 2, 0, 1]), allele_ct=3)
        pgen.append_alleles(np.int32([1, 1, 1, 2, 2, 2, -9, -9]), allele_ct=3)
        pgen.append_alleles(np.int32([1, 1, 1, 1, 0, 2, 0, 0]), allele_ct=3)
        pgen.append_alleles(np.int32([0, 1, 0, 0, 1, 1, 0, 0]))
    _, variants, copies = read_all("pfile", tmp_path / "x.psam")
    assert variants.id.tolist() == ["1:1:A:G", "1:3:A:T", "1:4:G:T", "1:5:A:T", "1:6:A:."]
    expected = [[1, 0, 2, -1], [1, 2, 1, -1], [0, 1, 2, -1], [-1, -1, 1, 0], [-1, 0, -1, 0]]
    assert copies.tolist() == expected

    (tmp_path / "x.psam").write_text("#IID\na\nb\nc\n")
    with pytest.raises(InputError, match=r"does not fit .* 3 samples"):
        read_all("pfile", tmp_path / "x")


def test_dosages_and_filters(tmp_path, caplog):
    caplog.set_level(logging.INFO, "hpcgen")
    sites = [("G", "LowQual"), ("G", "PASS;GENOTYPED"), ("G", "PASS")]
    dosages = [[1.7, 0, 0, 0], [0.3, 1.25, 1.6, -9], [0, 1, 2, 0.02]]
    with writer(tmp_path, sites, dosage_present=True) as pgen:
        pgen.append_dosages_batch(np.float32(dosages))
    assert read_all("pfile", tmp_path / "x")[2].tolist() == [[0, 1, 2, -1], [0, 1, 2, 0]]
    assert "taken for 3 calls" in caplog.text
    assert read_all("pfile", tmp_path / "x", keep_filtered=True)[2][0].tolist() == [2, 0, 0, 0]


def test_a_merged_file_is_refused(tmp_path):
    with writer(tmp_path, [("G", ".")] * 20) as pgen:
        pgen.append_biallelic_batch(np.int8([[-9, 1, 2, -9]] * 20))
    with pytest.raises(InputError, match="no call of 0/0"):
        read_all("pfile", tmp_path / "x")


@pytest.mark.parametrize("n_contigs", [0, 40_000])
def test_the_number_of_autosomes_is_found_anywhere_in_the_header(tmp_path, n_contigs):
    with writer(tmp_path, [("G", ".")]) as pgen:
        pgen.append_biallelic(np.int8([0, 1, 2, 0]))
    contigs = "".join(f"##contig=<ID=scaffold_{i},length=1000>\n" for i in range(n_contigs))
    pvar = tmp_path / "x.pvar"
    pvar.write_text(contigs + "##chrSet=<autosomePairCt=29,X,Y,XY,M>\n" + pvar.read_text())
    assert formats.read("pfile", tmp_path / "x", Request()).hints.autosomes == 29
