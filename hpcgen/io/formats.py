"""The files and the reader that belong to each input option, such as "bfile" or "vcf"."""

from pathlib import Path

from hpcgen import storage
from hpcgen.io import hdf5, matrices, ped, pgen, plink, vcf
from hpcgen.io.genotypes import Genotypes, Stream
from hpcgen.io.text import Report

_FILESETS = {
    "bfile": plink.SUFFIXES,
    "pfile": pgen.SUFFIXES,
    "file": ped.PED_SUFFIXES,
    "tfile": ped.TPED_SUFFIXES,
}


def files(option: str, path: Path) -> list[Path]:
    """Return the files that an option's value stands for. The one with the calls comes first."""
    return plink.fileset(path, _FILESETS[option]) if option in _FILESETS else [path]


def is_matrix(option: str, path: Path) -> bool:
    """Return whether an input is a matrix of numbers, rather than calls."""
    return option == "matrix" or (option == "h5" and matrices.is_stored_matrix(path))


def read(
    option: str, path: Path, folder: Path, report: Report, in_outline: bool = False
) -> Genotypes | Stream:
    """Open an input as Genotypes if its calls can be read in any order, and otherwise as a Stream.

    A Stream may use folder for scratch. With in_outline, Genotypes have only the variants'
    chromosomes, as genotypes.outline() gives them.
    """
    if is_matrix(option, path):
        return matrices.as_genotypes(matrices.read(path, report))
    match option:
        case "bfile":
            return plink.read(path, folder, report, in_outline)
        case "pfile":
            return pgen.read(path, report)
        case "file":
            return ped.read_ped(path, folder, report)
        case "tfile":
            return ped.read_tped(path, report)
        case "vcf":
            return vcf.read(path, report)
    return hdf5.read(path, in_outline)


def guess(path: Path) -> str:
    """Return the option that would read a file, or the prefix of a fileset."""
    name = path.name.removesuffix(".gz").removesuffix(".bgz").removesuffix(".zst")
    for option, suffixes in _FILESETS.items():
        if name.endswith(suffixes) or (not path.is_file() and files(option, path)[0].exists()):
            return option
    if name.lower().endswith((".vcf", ".bcf")):
        return "vcf"
    return "h5" if storage.format_name(path) else "matrix"
