"""A study written in every format, in a random one of its spellings. None of this is hpcgen's."""

import gzip
import os
import struct
import zlib
from dataclasses import dataclass

import cyvcf2
import numpy as np
import pgenlib

from tests.support import bed_rows, ending, random_study


@dataclass
class Study:
    copies: np.ndarray  # of A1; -1 is missing
    status: list
    iids: list
    sites: list  # (chromosome, position, ID, A1, A2)

    @classmethod
    def random(cls, n_variants, n_samples, seed, missing=0.1, long_alleles=False):
        copies, status = random_study(n_variants, n_samples, seed, missing)
        alleles = [("A", "G"), ("T", "C"), ("ACG", "A") if long_alleles else ("2", "1")]
        sites = [
            (["1", "chr2", "scaffold_7"][3 * i // n_variants], 7 * i + 1, f"rs{i}", *alleles[i % 3])
            for i in range(n_variants)
        ]
        iids = [["0", "s_", "é"][i % 3] + str(i) for i in range(n_samples)]
        return cls(copies, status.tolist(), iids, sites)

    def fam(self):
        return [["f", iid, 0, 0, 1, y] for iid, y in zip(self.iids, self.status, strict=True)]

    def bim(self):
        return [[chrom, name, 0, position, a1, a2] for chrom, position, name, a1, a2 in self.sites]

    def symbols(self, random):
        """(variants, samples, 2), with a heterozygote's alleles in either order."""
        names = np.array([[a2, a1, "0"] for *_, a1, a2 in self.sites], object)
        numbers = self.alleles(random)
        return names[np.arange(len(names))[:, None, None], numbers]

    def alleles(self, random):
        """0 is A2, 1 is A1 and -1 missing."""
        pairs = np.array([[0, 0], [0, 1], [1, 1], [-1, -1]])[self.copies]
        return random.permuted(pairs, axis=2)


def bgzip(data, block=500):
    out = b""
    for start in [*range(0, len(data), block), len(data)]:
        piece = data[start : start + block]
        body = zlib.compress(piece, wbits=-15)
        out += bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(body) + 25)
        out += body + struct.pack("<II", zlib.crc32(piece), len(piece))
    return out


def write_text(path, rows, random, separators=(" ", "\t", " \t ")):
    """With no generator: tabs, LF and nothing else."""
    if random is None:
        path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
        return
    separator, end = random.choice(separators), random.choice(["\n", "\r\n", "\r", "\n\n"])
    text = end.join(separator.join(map(str, row)) for row in rows) + end * int(random.integers(2))
    data = text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes([bytes, gzip.compress, bgzip][random.integers(3)](data))


def bed(study, prefix, random, by_sample=False):
    rows = bed_rows(study.copies.T if by_sample else study.copies)
    ending(prefix, ".bed").write_bytes(bytes([0x6C, 0x1B, not by_sample]) + rows.tobytes())
    write_text(ending(prefix, ".bim"), study.bim(), random)
    write_text(ending(prefix, ".fam"), study.fam(), random)
    return "bfile", prefix


def bed_by_sample(study, prefix, random):
    return bed(study, prefix, random, by_sample=True)


def ped(study, prefix, random):
    symbols = study.symbols(np.random.default_rng(0)).transpose(1, 0, 2)
    rows = [[*start, *calls.flat] for start, calls in zip(study.fam(), symbols, strict=True)]
    write_text(ending(prefix, ".ped"), rows, random)
    has_cm = random is None or random.integers(2)
    centimorgans = [0] if has_cm else []
    map_rows = [[c, name, *centimorgans, position] for c, position, name, *_ in study.sites]
    write_text(ending(prefix, ".map"), map_rows, random)
    return "file", prefix


def tped(study, prefix, random):
    symbols = study.symbols(np.random.default_rng(0))
    rows = [[*start[:4], *calls.flat] for start, calls in zip(study.bim(), symbols, strict=True)]
    write_text(ending(prefix, ".tped"), rows, random)
    write_text(ending(prefix, ".tfam"), study.fam(), random)
    return "tfile", prefix


def pgen(study, prefix, random):
    path, (n_variants, n_samples) = os.fsencode(ending(prefix, ".pgen")), study.copies.shape
    with pgenlib.PgenWriter(path, n_samples, n_variants, False) as writer:
        writer.append_biallelic_batch(np.where(study.copies < 0, -9, study.copies).astype(np.int8))
    sites = [[c, position, name, a2, a1, "A=b c"] for c, position, name, a1, a2 in study.sites]
    pvar = [["##source=test"], ["#CHROM", "POS", "ID", "REF", "ALT", "INFO"], *sites]
    psam = [["#IID", "SEX", "Y"], *([row[1], 1, row[5]] for row in study.fam())]
    is_old = random is not None and random.integers(2)
    write_text(ending(prefix, ".pvar"), study.bim() if is_old else pvar, random)
    write_text(ending(prefix, ".psam"), study.fam() if is_old else psam, random)
    return "pfile", prefix


def vcf_rows(study, random):
    """Phased or not, with half calls for missing ones, and other fields or none."""
    contigs = dict.fromkeys(site[0] for site in study.sites)
    rows = [["##fileformat=VCFv4.2"], *([f"##contig=<ID={name}>"] for name in contigs)]
    for name, kind in ("GT", "String"), ("DP", "Integer"):
        rows.append([f'##FORMAT=<ID={name},Number=1,Type={kind},Description="">'])
    fixed = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    rows.append(fixed + study.iids)
    for (c, position, name, a1, a2), pairs in zip(study.sites, study.alleles(random), strict=True):
        bar = random.choice(["/", "|"])
        has_depth = random.integers(2)
        keys = "GT:DP" if has_depth else "GT"
        depth = ":9" if has_depth else ""
        lost = ["./.", ".", "0/.", ".|1"]
        calls = [random.choice(lost) if a < 0 else f"{a}{bar}{b}{depth}" for a, b in pairs]
        rows.append([c, position, name, a2, a1, ".", ".", ".", keys, *calls])
    return rows


def vcf(study, prefix, random):
    write_text(ending(prefix, ".vcf"), vcf_rows(study, np.random.default_rng(0)), random, ["\t"])
    return "vcf", ending(prefix, ".vcf")


def vcf_bgzip(study, prefix, random):
    _, path = vcf(study, prefix, None)
    path.write_bytes(bgzip(path.read_bytes()))
    return "vcf", path


def bcf(study, prefix, random, mode="wb"):
    _, text = vcf(study, prefix, None)
    reader = cyvcf2.VCF(text)
    writer = cyvcf2.Writer(str(ending(prefix, ".bcf")), reader, mode=mode)
    for record in reader:
        writer.write_record(record)
    writer.close()
    text.unlink()
    return "vcf", ending(prefix, ".bcf")


def bcf_uncompressed(study, prefix, random):
    return bcf(study, prefix, random, mode="wbu")


def matrix(study, prefix, random):
    cells = np.where(study.copies < 0, "NA", study.copies.astype(str))
    rows = [[site[2], *row] for site, row in zip(study.sites, cells, strict=True)]
    write_text(ending(prefix, ".csv"), [["SNP", *study.iids], *rows], random, [",", ";", "\t", " "])
    return "matrix", ending(prefix, ".csv")


WRITERS = [bed, bed_by_sample, ped, tped, pgen, vcf, vcf_bgzip, bcf, bcf_uncompressed, matrix]
