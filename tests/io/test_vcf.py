"""The calls of a VCF file are read as they were written, and its faults are named."""

import gzip
import shutil
import subprocess

import cyvcf2
import pytest

from hpcgen.errors import InputError
from hpcgen.io import vcf
from hpcgen.io.request import Request
from tests.io.reading import read_all
from tests.io.writers import bgzip

HEADER = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b_1 c d\n"
GOOD = "1 5 x A G . . . GT 0/0 0/1 1/1 0/1\n"


@pytest.fixture
def read(tmp_path):
    def read(records, change=bytes, header=HEADER):
        (tmp_path / "x").write_bytes(change((header + records).replace(" ", "\t").encode()))
        return read_all("vcf", tmp_path / "x")

    return read


@pytest.mark.parametrize(
    ("record", "a1", "copies"),
    [
        ("G . . . GT 0|1 1|0 .|. 1|1", "G", [1, 1, -1, 2]),
        ("G . . . GT 0/. ./1 . 0/0", "G", [-1, -1, -1, 0]),
        ("G . . . GT 1 0 . 0/1", "G", [2, 0, -1, 1]),
        ("G . . . GT 1 0 . 1", "G", [2, 0, -1, 2]),
        ("G 5 PASS ZZ=x GT:XX:YY 0/1:oops:3 ./. 1/1:1,2 0/0", "G", [1, -1, 2, 0]),
        ("G,T . . . GT 0/2 2/2 0/2 0/1", "T", [1, 2, 1, -1]),
        ("G,T . . . GT 1 2/. 0 1/2", "G", [2, -1, 0, -1]),
        ("G,T . . . GT 0/1 0/2 0/0 0/0", "G", [1, -1, 0, 0]),
        (". . . . GT 0/0 0/0 ./. 0/0", ".", [0, 0, -1, 0]),
        ("G . . . DP:GT 3:0/1 4:. 5:1|1 .:0/0", "G", [1, -1, 2, 0]),
        ("G . . . GQ 10 1 2 0", "G", [-1] * 4),
    ],
)
@pytest.mark.parametrize("through_htslib", [False, True])
def test_calls(read, tmp_path, record, a1, copies, through_htslib):
    samples, variants, found = read(f"{GOOD}chr2 9 . A {record}\n")
    if through_htslib:
        first = cyvcf2.VCF(tmp_path / "x")
        list(first)  # which declares in the header whatever the records use
        body = (tmp_path / "x").read_text().split("\n", 2)[2]
        (tmp_path / "x").write_text(first.raw_header + body)
        reader = cyvcf2.VCF(tmp_path / "x")
        writer = cyvcf2.Writer(str(tmp_path / "y"), reader, mode="wb")
        for record in reader:
            writer.write_record(record)
        writer.close()
        samples, variants, found = read_all("vcf", tmp_path / "y")
    assert samples.iid.tolist() == ["a", "b_1", "c", "d"]
    assert (variants.id[1], variants.a1[1], found[1].tolist()) == (f"chr2:9:A:{a1}", a1, copies)


@pytest.mark.parametrize(
    ("records", "change", "message"),
    [
        ("1 5 x A G . . . GQ 0 1 2 1\n", bytes, "no GT field"),
        (GOOD + "1 5 x A G . . . DS 0 1 3.2 1\n", bytes, "line 4: sample 3 .* DS of 3.2"),
        (GOOD + "1 5 x A G . q10 . GT 0/0 0/1", bytes, "line 4 has 11 fields"),
        (GOOD + "\n\n" + GOOD[:-5] + "\n" + GOOD, bytes, "line 6 has 12 fields"),
        (
            GOOD + "2" + GOOD[1:].replace("1/1", "x/1") + GOOD,
            bytes,
            "line 4: the call 'x/1' of 'c'",
        ),
        (GOOD.replace("1/1", "1/2"), bytes, "names an allele that the line does not have"),
        (GOOD.replace("1/1", "1/1x"), bytes, "is not a genotype"),
        (GOOD.replace(" 5 ", " five "), bytes, "line 3: the position"),
        (GOOD + "1 5 x A G\n" + GOOD, bytes, "line 4 has 5 fields"),
        (GOOD.replace("1/1", "0/1/1") + GOOD, bytes, "line 3: .* polyploids"),
        (GOOD.replace("\n", " 0/0\n") * 2, bytes, "has 14 fields where the header has 13"),
        (GOOD * 2, lambda data: data[:-9], "line 4 has 11 fields"),
        (GOOD * 2, lambda data: data[:-3], "line 4 ends in the middle of a call"),
        (GOOD * 2, lambda data: data[:-2], "line 4"),
        (GOOD * 2, lambda data: data[:21], "cut short before its #CHROM"),
        (GOOD * 9, lambda data: gzip.compress(data)[:-12], "cut short"),
        (GOOD * 9, lambda data: bgzip(data)[:-28], "end-of-file mark"),
        (GOOD, lambda data: data.replace(b"\t", b" "), "line 2 .* separated by tabs"),
        ("", lambda data: data.partition(b"\tFORMAT")[0], "no samples"),
    ],
)
def test_faults_are_named(read, records, change, message):
    with pytest.raises(InputError, match=message):
        read(records, change)


def test_the_advice_on_faults_works(read):
    haploid_at_the_end = GOOD + GOOD[:-3]
    with pytest.raises(InputError, match="end the line"):
        read(haploid_at_the_end)
    assert read(haploid_at_the_end + "\n")[2][1].tolist() == [0, 1, 2, 0]

    with pytest.raises(InputError, match="write a dot"):
        read("1 5 x A G . . . DS 0 1 9 1\n")
    assert read("1 5 x A G . . . DS 0 1 . 1\n")[2].tolist() == [[0, 1, -1, 1]]


def test_the_advice_on_limits_works(read, monkeypatch):
    crowded = GOOD.replace(" G ", " " + "G," * 2**15 + "T ")
    with pytest.raises(InputError, match=r"line 4 .* Remove that site"):
        read(GOOD + crowded)
    monkeypatch.setattr("hpcgen.io.text._BLOCK_BYTES", 100)
    monkeypatch.setattr("hpcgen.io.limits.MAX_HEADER_LINES", 10)
    with pytest.raises(InputError, match="Remove the ##contig lines"):
        read(GOOD, header="##contig=<ID=1>\n" * 30 + HEADER)
    assert read(GOOD)[2].tolist() == [[0, 1, 2, 1]]


@pytest.mark.skipif(not shutil.which("plink2"), reason="PLINK 2 is absent")
@pytest.mark.parametrize("kind", ["vcf", "bcf"])
def test_the_number_of_autosomes_that_plink_notes(small, kind):
    export = ["plink2", "--bfile", small, "--chr-set", "26", "--export", kind, "--out", small]
    subprocess.run(export, check=True)
    found = vcf.read(small.with_suffix(f".{kind}"), Request())
    assert found.hints.autosomes == 26
    assert sum(len(batch.rows) for batch in found.batches) == 12
