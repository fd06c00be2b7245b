"""BGEN files give the nearest genotypes and the right samples. The writer here follows the spec."""

import gzip
import itertools
import logging
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from bgen import BgenWriter

from hpcgen.errors import InputError
from hpcgen.io import bgen, oxford
from hpcgen.io.request import Request
from tests.io import writers
from tests.io.reading import read_all

NAMES = ["a", "b", "c", "d"]


def sized(text, size="H"):
    return struct.pack(f"<{size}", len(text.encode())) + text.encode()


def site(name, alleles, layout=2):
    n_alleles = struct.pack("<H", len(alleles)) if layout == 2 else b""
    start = sized("other") + sized(name) + sized("01") + struct.pack("<I", 7) + n_alleles
    return start + b"".join(sized(allele, "I") for allele in alleles)


def variant(calls, alleles="AG", bits=8, is_phased=False, name="v"):
    """Return a variant of layout 2. A call is its alleles' numbers as text, or None."""
    ploidies = [len(call or "00") for call in calls]
    values = []
    for call in calls:
        numbers = [int(digit) for digit in call or "00"]
        for group in [[number] for number in numbers] if is_phased else [sorted(numbers)]:
            kinds = itertools.combinations_with_replacement(range(len(alleles)), len(group))
            in_order = sorted(kinds, key=lambda kind: kind[::-1])
            sure = (2**bits - 1) - (2**bits - 1) // 10
            values += [sure if call and list(kind) == group else 0 for kind in in_order[:-1]]
    packed = sum(value << (bits * i) for i, value in enumerate(values))
    data = struct.pack("<IHBB", len(calls), len(alleles), min(ploidies), max(ploidies))
    data += bytes(n if call else n + 128 for n, call in zip(ploidies, calls, strict=True))
    data += bytes([is_phased, bits]) + packed.to_bytes(-(-bits * len(values) // 8), "little")
    body = zlib.compress(data)
    return site(name, alleles) + struct.pack("<II", len(body) + 4, len(data)) + body


def write(path, variants, names=None, flags=0b1001):
    block = b""
    if names:
        block = b"".join(map(sized, names))
        block = struct.pack("<II", 8 + len(block), len(names)) + block
        flags |= 2**31
    header = struct.pack("<IIII4sI", 20 + len(block), 20, len(variants), 4, b"bgen", flags)
    path.write_bytes(header + block + b"".join(variants))
    return path


PLAIN = ["00", "01", "11", None]


def test_every_kind_of_variant(tmp_path):
    cases = []
    for bits, is_phased in itertools.product([1, 3, 8, 10, 16, 32], [False, True]):
        for calls, alleles, counted, copies in [
            (PLAIN, "AG", "AG", [2, 1, 0, -1]),
            (["0", "1", "10", None], "AG", "AG", [2, 0, 1, -1]),
            (["0", "1", "1", "0"], "AG", "AG", [2, 0, 0, 2]),
            (["11", "12", "2", "01"], "AGT", "GT", [2, 1, 0, -1]),
            (["00", "02", "11", None], "A*T", "AT", [2, 1, -1, -1]),
            (PLAIN, "A*", ".A", [0, -1, -1, -1]),
        ]:
            cases.append((variant(calls, alleles, bits, is_phased), counted, copies))
    blocks, alleles, copies = zip(*cases, strict=True)
    samples, variants, found = read_all("bgen", write(tmp_path / "x.bgen", blocks, NAMES))
    assert samples.iid.tolist() == NAMES
    assert (variants.a1 + variants.a2).tolist() == list(alleles)
    assert found.tolist() == list(copies)
    assert [path.name for path in tmp_path.iterdir()] == ["x.bgen"]


def test_version_1_1_with_no_names(tmp_path, caplog):
    caplog.set_level(logging.INFO, "hpcgen")
    probabilities = [[0.7, 0, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8], [0, 0, 0]]
    data = (32768 * np.array(probabilities)).astype("<u2").tobytes()
    block = struct.pack("<I", 4) + site(".", "AG", layout=1) + data
    path = write(tmp_path / "x.bgen", [block], flags=0b100)
    samples, variants, found = read_all("bgen", path)
    assert (samples.iid.tolist(), variants.id.tolist()) == (["1", "2", "3", "4"], ["other"])
    assert found.tolist() == [[2, 1, 0, -1]]
    assert f"to {(0.2**2 / 3) ** 0.5:.3f} copies" in caplog.text

    assert f"their .sample file to {tmp_path / 'x.sample'}" in caplog.text
    (tmp_path / "x.sample").write_text("ID\n0\na\nb\nc\nd\n")
    assert bgen.read(path, Request()).samples.iid.tolist() == NAMES


def test_several_batches_in_zstd_beside_a_damaged_index(tmp_path):
    copies = np.random.default_rng(0).integers(-1, 3, (50, 30_001))
    probabilities = np.array([[0, 0.1, 0.9], [0.1, 0.8, 0.1], [0.9, 0.1, 0], [np.nan] * 3])
    with BgenWriter(tmp_path / "x.bgen", copies.shape[1], compression="zstd") as file:
        for i, row in enumerate(copies):
            file.add_variant("", f"v{i}", "1", i + 1, ["A", "G"], probabilities[row])
    (tmp_path / "x.bgen.bgi").write_text("damaged")
    _, variants, found = read_all("bgen", tmp_path / "x.bgen")
    np.testing.assert_array_equal(found, copies)
    assert variants.position.tolist() == list(range(1, 51))


@pytest.mark.skipif(not shutil.which("plink2"), reason="PLINK 2 is absent")
@pytest.mark.parametrize("version", ["1.1", "1.2", "1.3"])
def test_what_plink_exports(tmp_path, version):
    study = writers.Study.random(30, 11, seed=0)
    writers.bed(study, tmp_path / "x", None)
    export = f"plink2 --bfile x --allow-extra-chr --memory 700 --export bgen-{version} --out x"
    subprocess.run(export.split(), cwd=tmp_path, check=True)
    samples, variants, found = read_all("bgen", tmp_path / "x.bgen")
    np.testing.assert_array_equal(found, study.copies)
    assert variants.a1.tolist() == [site[3] for site in study.sites]
    assert samples.iid.tolist() == study.iids
    assert samples.phenotype.tolist() == [str(status - 1) for status in study.status]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "ID_1 ID_2 missing sex age y\r\n0 0 0 D C P\r\nf a 0 2 50 1.5\r\ng b 0 male 60 NA",
            [["f", "g"], ["a", "b"], ["2", "1"], ["1.5", "NA"]],
        ),
        ("ID_1;ID_2;y\n0;0;P\nf;a;\nf;b;2\n", [["f", "f"], ["a", "b"], ["0", "0"], ["", "2"]]),
        ("ID y\n0 B\n0 1\n1 0\n", [["", ""], ["0", "1"], ["0", "0"], ["1", "0"]]),
        ('"ID_1" "ID_2"\n"0" "a"\n"0" "b"\n', [["", ""], ["a", "b"], ["0", "0"], ["", ""]]),
        ("ID_1\tID_2\n0\t0\na 1\tNA\nb\tNA\n", [["", ""], ["a 1", "b"], ["0", "0"], ["", ""]]),
    ],
)
def test_sample_files(tmp_path, content, expected):
    (tmp_path / "x.sample").write_text(content)
    samples = oxford.read_samples(tmp_path / "x.sample").samples
    assert [column.tolist() for column in samples.columns().values()] == expected


def test_a_short_line_of_a_sample_file(tmp_path):
    (path := tmp_path / "x.sample").write_text("ID y\n0 P\na 1\nb")
    with pytest.raises(InputError, match=r"line 4 has 1 fields .* NA for a missing value"):
        oxford.read_samples(path)
    path.write_text(path.read_text() + " NA")
    assert oxford.read_samples(path).samples.iid.tolist() == ["a", "b"]


def write_sample_file(folder, iids):
    lines = ["ID_1 ID_2 missing", "0 0 0", *(f"f {iid} 0" for iid in iids)]
    (folder / "x.sample").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["f_b", "f_a", "f_d", "f_c"], "badc"), ([f"anonymous_{i}" for i in range(4)], "abcd")],
)
def test_a_sample_file_beside_embedded_names(tmp_path, names, expected):
    write_sample_file(tmp_path, NAMES)
    path = write(tmp_path / "x.bgen", [variant(PLAIN)], names)
    assert bgen.read(path, Request()).samples.iid.tolist() == list(expected)


@pytest.mark.parametrize(
    ("iids", "message"), [("abc", "lists 3 samples"), ("bcde", "line 3 makes 'b' sample 1")]
)
def test_a_sample_file_of_another_study(tmp_path, iids, message):
    write_sample_file(tmp_path, iids)
    path = write(tmp_path / "x.bgen", [variant(PLAIN)], NAMES)
    with pytest.raises(InputError, match=f"{message}.* rename it"):
        bgen.read(path, Request())
    (tmp_path / "x.sample").rename(tmp_path / "other.sample")
    assert bgen.read(path, Request()).samples.iid.tolist() == NAMES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-5], "cut short"),
        (lambda data: data[: -len(variant(PLAIN))], "cut short"),
        (lambda data: data[:10], "does not begin as a BGEN file"),
        (lambda data: data[:20] + bytes(4) + data[24:], r"BGEN 1\.0"),
        (gzip.compress, "Unpack it"),
        (lambda data: data + variant(["001", *PLAIN[1:]]), r"variant 3 \(v\) .* Polyploids"),
    ],
)
def test_faults_are_named(tmp_path, change, message):
    path = write(tmp_path / "x.bgen", [variant(PLAIN)] * 2, NAMES)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read_all("bgen", path)


@pytest.mark.parametrize("layout", [1, 2])
def test_a_block_that_inflates_to_other_calls_is_refused(tmp_path, layout):
    # At level 0 the calls are stored as they are, just before the four bytes of the checksum.
    if layout == 1:
        data = (32768 * np.eye(3)[[0, 1, 2, 2]]).astype("<u2").tobytes()
        body = zlib.compress(data, 0)
        start = struct.pack("<I", 4) + site("v", "AG", layout=1) + struct.pack("<I", len(body))
    else:
        data = struct.pack("<IH8B", 4, 2, *[2] * 6, 0, 8) + bytes([255, 0, 0, 255, 0, 0, 0, 0])
        body = zlib.compress(data, 0)
        start = site("v", "AG") + struct.pack("<II", len(body) + 4, len(data))
    path = write(tmp_path / "x.bgen", [start + body] * 2, flags=4 * layout + 1)
    assert read_all("bgen", path)[2].tolist() == [[2, 1, 0, 0]] * 2

    write(path, [start + body, start + body[:-5] + b"\xff" + body[-4:]], flags=4 * layout + 1)
    with pytest.raises(InputError, match=r"variant 2 \(v\) is damaged"):
        read_all("bgen", path)
