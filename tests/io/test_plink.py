"""PLINK filesets are read as they were written, and faults or changes in them are noticed."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.errors import InputError
from hpcgen.io import codes, plink
from tests.support import bed_rows, ending, random_study, read_copies, write_fileset


def edit(prefix, suffix, change):
    path = ending(prefix, suffix)
    path.write_bytes(change(path.read_bytes()))


def described(found):
    columns = (*found.samples.columns().values(), *found.variants.columns().values())
    return [column.tolist() for column in columns]


@given(st.integers(1, 40), st.sets(st.integers(0, 59)))
def test_any_variants_are_read_as_written(tmp_path, monkeypatch, n_samples, wanted):
    monkeypatch.setattr("hpcgen.io.rows.PAGE_BYTES", 30)
    copies, status = random_study(60, n_samples, seed=n_samples, missing=0.1)
    calls = plink.read(write_fileset(tmp_path / "x", copies, status)).calls
    variants = np.array(sorted(wanted), int)
    calls.take_checksums(variants, variants + 1, lambda: None)
    rows = pickle.loads(pickle.dumps(calls)).read(variants)
    np.testing.assert_array_equal(rows, bed_rows(copies)[variants])
    np.testing.assert_array_equal(codes.encode(copies), bed_rows(copies))


@pytest.mark.parametrize("suffix", [".bim", ".fam"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b"\n \n"),
        lambda text: text.replace(b"\n", b" extra\n"),
        lambda text: text.replace(b"\t", b"  ").replace(b" ", b"\t "),
        lambda text: text.rstrip(),
        lambda text: text.decode().encode("utf-8-sig"),
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.replace(b"\t101\t", b"\t1.01e+02\t"),
    ],
)
def test_text_is_read_however_it_was_saved(small, suffix, change):
    clean = described(plink.read(small))
    edit(small, suffix, change)
    assert described(plink.read(ending(small, ".bed"))) == clean


def test_a_header_is_no_sample_and_a_dot_is_no_name(small):
    edit(small, ".fam", lambda text: b"#FID IID PAT MAT SEX PHENO\n" + text)
    edit(small, ".bim", lambda text: text.replace(b"v1\t", b".\t"))
    found = plink.read(small)
    assert (len(found.samples), found.variants.id[1]) == (101, "1:101:G:A")


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-1], "314 bytes.*need 315"),
        (".bed", lambda data: b"", "first bytes are absent"),
        (".bed", lambda data: b"chr1\t5\t9\n", "not a .*PLINK .bed"),
        (".bim", lambda text: text[: text.rindex(b"1\tv11")], "11 variants"),
        (".bim", lambda text: b"\n" + text.replace(b"\t201\t", b"\tx\t"), "line 4: the position"),
        (".bim", lambda text: text[:-3], "line 12 has 5 fields"),
        (".bim", lambda text: b"", "no variants"),
        (".fam", lambda text: text.replace(b"s4 ", b"s 4 "), "line 5 has 7 fields"),
        (".fam", lambda text: b"\n", "no samples"),
    ],
)
def test_faults_are_named(small, suffix, change, message):
    edit(small, suffix, change)
    with pytest.raises(InputError, match=message):
        plink.read(small)


def test_a_lost_sample_line_is_noticed_though_the_size_fits(tmp_path):
    prefix = write_fileset(tmp_path / "x", *random_study(20, 103, seed=0))
    edit(prefix, ".fam", lambda text: text.split(b"\n", 1)[1])
    with pytest.raises(InputError, match="more samples than the 102"):
        plink.read(prefix)


@given(st.integers(0, 59), st.sets(st.integers(0, 59), min_size=1))
def test_a_copy_is_held_to_each_page_that_it_reads(tmp_path, monkeypatch, changed, wanted):
    monkeypatch.setattr("hpcgen.io.rows.PAGE_BYTES", 70)  # seven variants
    copies, status = random_study(60, 40, seed=1)
    calls = plink.read(write_fileset(tmp_path / "x", copies, status)).calls
    calls.take_checksums(np.array([0]), np.array([60]), lambda: None)
    elsewhere, variants = pickle.loads(pickle.dumps(calls)), np.array(sorted(wanted))
    copies[changed, 5] = -1
    write_fileset(tmp_path / "x", copies, status)
    if changed // 7 in variants // 7:
        with pytest.raises(InputError, match="differs from rank 0's"):
            elsewhere.read(variants)
    else:
        np.testing.assert_array_equal(elsewhere.read(variants), bed_rows(copies)[variants])


def test_a_new_link_or_mode_is_no_change(small):
    calls = plink.read(small).calls
    before = calls.read(np.arange(12))
    calls.path.chmod(0o444)
    small.with_name("link").hardlink_to(calls.path)
    np.testing.assert_array_equal(calls.read(np.arange(12)), before)


def test_a_file_that_changes_while_in_use_is_noticed(small):
    calls = plink.read(small).calls
    np.testing.assert_array_equal(calls.read(np.arange(12)), bed_rows(read_copies(small)))
    edit(small, ".bed", lambda data: data[:50])
    with pytest.raises(InputError, match="changed during the run"):
        calls.read(np.arange(12))


def test_a_sample_line_too_many_is_noticed_though_the_size_fits(tmp_path, caplog):
    copies, status = random_study(40, 102, seed=0, maf=(0.1, 0.2))
    prefix = write_fileset(tmp_path / "x", np.where(copies == 2, 0, copies), status)
    edit(prefix, ".fam", lambda text: b"x x 0 0 1 2\n" + text)
    with pytest.raises(InputError, match="fewer samples than the 103"):
        plink.read(prefix)

    inbred = np.random.default_rng(0).choice([0, 2], (40, 103))
    inbred[:, -1] = 2  # a parent of the cross
    assert len(plink.read(write_fileset(prefix, inbred, [1] * 103)).samples) == 103
    assert "a line too many" in caplog.text


@pytest.mark.parametrize(
    ("n_short", "words"), [(1, "line 1 has 5 fields, not 6"), (99, "line 1 .* lacks its last")]
)
def test_a_bim_that_lacks_a2(small, n_short, words):
    lines = (f"1 v{i} 0 {100 * i} A{' C' if i >= n_short else ''}\n" for i in range(12))
    ending(small, ".bim").write_text("".join(lines))
    with pytest.raises(InputError, match=words):
        plink.read(small)


def test_a_bim_needs_no_centimorgans(small):
    expected = described(plink.read(small))
    edit(small, ".bim", lambda text: text.replace(b"\t0\t", b"\t"))
    assert described(plink.read(small)) == expected
