"""The files and the reader that belong to each format, such as "bfile" or "vcf".

A format has the name of its option. BGEN and TABLE have none, and are given to --genotypes.
"""

from pathlib import Path

from hpcgen.io import bgen, hdf5, matrices, ped, pgen, plink, vcf
from hpcgen.io.genotypes import Genotypes, Stream
from hpcgen.io.request import Request

BGEN = "bgen"
TABLE = "table"  # of genotypes in text, in any of the layouts that io/markers reads

FILESETS = {
    "bfile": plink.SUFFIXES,
    "pfile": pgen.SUFFIXES,
    "file": ped.PED_SUFFIXES,
    "tfile": ped.TPED_SUFFIXES,
}


def files(format: str, path: Path) -> list[Path]:
    """Return the files that a path stands for. The one with the calls comes first."""
    if format == BGEN:
        return bgen.files(path)
    return plink.fileset(path, FILESETS[format]) if format in FILESETS else [path]


def is_matrix(format: str, path: Path) -> bool:
    """Return whether an input is a matrix of numbers, rather than calls."""
    return format == "matrix" or (format == "h5" and matrices.is_stored_matrix(path))


def is_table(format: str, path: Path) -> bool:
    """Return whether io/markers reads an input as genotypes."""
    return format == TABLE or is_matrix(format, path)


def read(format: str, path: Path, request: Request) -> Genotypes | Stream:
    """Open a file as Genotypes if its calls can be read in any order, and otherwise as a Stream."""
    if is_table(format, path):
        from hpcgen.io import markers  # which is large, so that only a table should pay for it

        return markers.read(path, request)
    match format:
        case "bfile":
            return plink.read(path, request.folder, request.report, request.in_outline)
        case "pfile":
            return pgen.read(path, request)
        case "file":
            return ped.read_ped(path, request.folder, request.report)
        case "tfile":
            return ped.read_tped(path, request.report)
        case "vcf":
            return vcf.read(path, request)
        case "bgen":
            return bgen.read(path, request)
    return hdf5.read(path, request.in_outline)
