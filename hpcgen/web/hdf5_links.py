"""A program that says whether the HDF5 file that it is given draws on any other.

It runs apart from the server, since a damaged file can crash the library that reads it.
"""

import sys

SELF_CONTAINED = "self-contained"
POINTS_ELSEWHERE = "points elsewhere"


def points_elsewhere(path: str) -> bool:
    """Return whether a file has an external link, a virtual dataset or external storage."""
    import h5py

    def is_external(name: str, link: object) -> bool | None:
        return not isinstance(link, h5py.HardLink | h5py.SoftLink) or None

    def is_stored_elsewhere(name: str, item: object) -> bool | None:
        return (isinstance(item, h5py.Dataset) and bool(item.is_virtual or item.external)) or None

    # A visit ends at the first answer that is not None, and follows no link but a hard one.
    with h5py.File(path, "r", locking=False) as file:
        return bool(file.visititems_links(is_external) or file.visititems(is_stored_elsewhere))


if __name__ == "__main__":
    print(POINTS_ELSEWHERE if points_elsewhere(sys.argv[1]) else SELF_CONTAINED)
