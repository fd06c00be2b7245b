"""A small file that unpacks to a giant is refused within seconds, and in little memory."""

import gzip
import resource
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io import limits, tables, text, vcf
from hpcgen.io.request import Request
from tests.io import writers
from tests.support import random_study, refusal, run, same_bytes, write_fileset

MIB = 2**20
VCF_START = b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
TRAITS = "epistasis --bfile study --pheno giant.gz"

# The command and its file; what that starts with, repeats, and for how many MiB; and the message.
GIANTS = {
    "a VCF header of 250 MB": ("convert --vcf giant.gz", VCF_START, b"\tab", 250, "longer than"),
    "one just short enough": ("convert --vcf giant.gz", VCF_START, b"\tab", 63, "fields"),
    "a VCF that is all header": ("convert --vcf giant.gz", b"", b"##a\n", 900, "above #CHROM"),
    "or has long lines": ("convert --vcf giant.gz", b"", b"##" * 9999 + b"\n", 900, "above #CHROM"),
    "a record of one call": (
        "convert --vcf giant.gz",
        VCF_START + b"\ts\n",
        b"ab",
        250,
        "bcftools",
    ),
    "a site's alleles": (
        "convert --vcf giant.gz",
        VCF_START + b"\ts\n1\t1\t.\tA\t",
        (b"CC,", b"\t.\t.\t.\tGT\t0/1\n"),
        60,
        "alleles",
    ),
    "a BCF header": ("convert --vcf giant.gz", b"BCF\2\2\0\0\0\x0f", b"\tab", 250, "header"),
    "a BCF's samples": ("convert --vcf giant.gz", b"BCF\2\2\0\0\0\x03", b"\tab", 63, "samples"),
    "a line of traits": (TRAITS, b"IID", b" ab", 250, "longer than"),
    "a shorter one": (TRAITS, b"IID", b",ab", 63, "fields"),
    "rows of traits": (TRAITS, b"IID y\n", b"ab 1\n", 900, "rows"),
    "a line of a matrix": ("convert --matrix giant.gz", b"", b"1.5;", 63, "fields"),
    "blank lines": (TRAITS, b"", b"\n", 900, "blank lines"),
    "blank lines of Windows": (
        "convert --vcf giant.gz",
        VCF_START + b"\ts",
        b" \r\n",
        900,
        "blank",
    ),
    "rows of commas": ("convert --matrix giant.gz", b"1,2\n3,4\n" * 40, b",\n", 900, "blank lines"),
    "a list of variants": ("lmm --bfile study --extract giant.gz", b"", b"a\n", 900, "lines"),
    "a .fam": ("convert --bfile giant.fam.gz", b"", b"f s 0 0 1 1\n", 401, "samples"),
    "a line of a .fam": ("convert --bfile giant.fam.gz", b"", b"ab ", 63, "fields"),
    "a .bim": ("convert --bfile giant.bim.gz", b"", b"1 v 0 1 A G\n", 900, "far more variants"),
    "a .psam": ("convert --pfile giant.psam.gz", b"#IID\n", b"s\n", 70, "samples"),
    "a .pvar": ("convert --pfile giant.pvar.gz", b"", b"1 v 0 1 A G\n", 900, "far more variants"),
    "a .map": ("convert --file giant.map.gz", b"", b"1 v 1\n", 900, "variants"),
    "a line of a .ped": ("convert --file giant.ped.gz", b"f s 0 0 1 1", b" AC", 63, "fields"),
}


def capped(n_bytes):
    """As `ulimit -v` does."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (n_bytes, n_bytes))}


def children_seconds():
    """Return the children's processor time, which unlike wall time does not depend on the load."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.one_in(5)
@pytest.mark.parametrize("case", GIANTS)
def test_a_giant_is_refused(small, monkeypatch, case):
    monkeypatch.chdir(small.parent)
    line, start, middle, n_mib, cause = GIANTS[case]
    middle, end = middle if isinstance(middle, tuple) else (middle, b"")
    for write in (writers.bed, writers.ped, writers.pgen):
        write(writers.Study.random(9, 9, seed=0), Path("giant"), None)
    name = line.split()[-1]
    Path(name.removesuffix(".gz")).unlink(missing_ok=True)
    member = gzip.compress(middle * (MIB // len(middle)))
    Path(name).write_bytes(gzip.compress(start) + member * n_mib + gzip.compress(end))

    before = children_seconds()
    message = refusal(*line.split(), "--out", "x", **capped(1500 * 10**6))
    assert name in message
    assert cause in message
    assert children_seconds() - before < 10


def test_a_spreadsheets_empty_rows_are_within_the_limit(small, monkeypatch):
    monkeypatch.chdir(small.parent)
    rows = "IID,y\n" + "".join(f"s{i},{i * i % 17}\n" for i in range(101))
    for name, content in ("clean", rows), ("saved", rows + ",\n" * (2**20 - 102)):
        Path(name).write_text(content)
        run("epistasis", "--bfile", "study", "--pheno", name, "--top", 5, "--out", name)
    assert same_bytes("clean", "saved")


def test_a_record_may_be_longer_if_it_has_many_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", MIB)
    names, call = b"".join(b"\ts%d" % i for i in range(3000)), b"\t0/1:" + b"99," * 500
    record = b"1\t1\t.\tA\tG\t.\t.\t.\tGT:PL" + call * 3000
    (path := tmp_path / "wide.vcf").write_bytes(VCF_START + names + b"\n" + record + b"\n")
    (batch,) = vcf.read(path, Request()).batches
    assert batch.rows.tolist() == [[0b10101010] * 750]


def test_a_file_at_a_limit_is_read(tmp_path):
    path, three = tmp_path / "table", limits.Limits(n_lines=3, n_fields=3)
    path.write_text("a  b \t c\n\n1,2,3\n1;2;3\n")
    assert len(list(text.numbered_lines(text.line_batches(path, limits=three)))) == 3
    for content, cause in ("a\n" * 4, "over 3 lines"), ("a b c d\n", "line 1 has 4 fields"):
        path.write_text(content)
        with pytest.raises(InputError, match=cause):
            list(text.chunks(path, limits=three))


@pytest.mark.parametrize(
    "content",
    ["a,b" + "," * 500_000 + "\n1,2\n", 'a,b\n1,"' + "x\n" * 60_000 + '"\n'],
    ids=["empty cells", "a quoted cell of many lines"],
)
def test_no_table_takes_quadratic_time(tmp_path, content):
    (path := tmp_path / "table").write_text(content)
    start = time.process_time()
    assert len(list(tables.open_table(path, lambda cells: cells[0] == "a").rows())) == 1
    assert time.process_time() - start < 5


@pytest.mark.parametrize("megabytes", [60, 150, 300, 450, 600, 800, 1000])
def test_too_little_address_space_gives_a_message_or_the_result(small, megabytes):
    search = "lmm", "--bfile", small, "--solver", "dense", "--out"
    run(*search, small.with_name("free"))
    done = run(*search, small.with_name("x"), status=None, **capped(megabytes * 10**6))
    if done.returncode:
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
        assert "ulimit -v" in done.stderr
    else:
        assert same_bytes(small.with_name("x"), small.with_name("free"))


@pytest.mark.slow
def test_running_out_of_memory_in_a_step(tmp_path):
    copies, _ = random_study(120, 9000, seed=0)
    write_fileset(tmp_path / "study", copies, np.arange(9000) % 7)
    line = "lmm --bfile study --solver dense --memory 8G --out x".split()
    assert "`ulimit -v` allows only" in refusal(*line, cwd=tmp_path, **capped(1500 * 10**6))
    shutil.rmtree(tmp_path / "x.parts")
