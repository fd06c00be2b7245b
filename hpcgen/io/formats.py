"""The files and the reader that belong to each format, such as "bfile" or "vcf".

A format has the name of its option. BGEN and TABLE have none, and are given to --genotypes.

The readers are large, so all but those of a .bed and of our HDF5 are imported only when needed.
"""

from pathlib import Path

from hpcgen.io import hdf5, plink
from hpcgen.io.genotypes import Genotypes, Stream
from hpcgen.io.request import Request

BGEN = "bgen"
TABLE = "table"  # of genotypes in text, in any of the layouts that io/markers reads

FILESETS = {
    "bfile": plink.SUFFIXES,
    "pfile": plink.PGEN_SUFFIXES,
    "file": plink.PED_SUFFIXES,
    "tfile": plink.TPED_SUFFIXES,
}


def files(format: str, path: Path) -> list[Path]:
    """Return the files that a path stands for. The one with the calls comes first."""
    if format == BGEN:
        from hpcgen.io import bgen

        return bgen.files(path)
    return plink.fileset(path, FILESETS[format]) if format in FILESETS else [path]


def is_matrix(format: str, path: Path) -> bool:
    """Return whether an input is a matrix of numbers, rather than calls."""
    return format == "matrix" or (format == "h5" and hdf5.is_stored_matrix(path))


def is_table(format: str, path: Path) -> bool:
    """Return whether io/markers reads an input as genotypes."""
    return format == TABLE or is_matrix(format, path)


def read(format: str, path: Path, request: Request) -> Genotypes | Stream:
    """Open a file as Genotypes if its calls can be read in any order, and otherwise as a Stream."""
    if is_table(format, path):
        from hpcgen.io import markers

        return markers.read(path, request)
    if format == "bfile":
        return plink.read(path, request.folder, request.report, request.in_outline)
    if format == "h5":
        return hdf5.read(path, request.in_outline)

    from hpcgen.io import bgen, ped, pgen, vcf

    match format:
        case "pfile":
            return pgen.read(path, request)
        case "file":
            return ped.read_ped(path, request.folder, request.report)
        case "tfile":
            return ped.read_tped(path, request.report)
        case "vcf":
            return vcf.read(path, request)
    return bgen.read(path, request)
