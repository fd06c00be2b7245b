"""The fingerprints of the files that a prefix's runs wrote in other programs' formats.

Nothing in such a file shows that it is ours. The record is a hidden file of its own, since shells
and other programs overwrite PREFIX.log, and PREFIX.json is absent while results are replaced.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from hpcgen import storage
from hpcgen.io.text import reading

FORMAT_VERSION = 1

_FINGERPRINTED_BYTES = 2**20  # at each end of a file


class ExportRecord:
    """The file .PREFIX.exports.json. Only the owner of the output's lock may add to it."""

    def __init__(self, prefix: Path) -> None:
        self.path = prefix.with_name(f".{prefix.name}.exports.json")

    def fingerprints(self, export: Path) -> list[str]:
        """Return those that a file of this name may have if it is ours."""
        return self._read().get(self._name(export), [])

    def note(self, export: Path, versions: list[Path]) -> None:
        """Record that the export is ours if it has the content of one of these files."""
        fingerprints = self._read() | {self._name(export): list(map(fingerprint, versions))}
        record = {"format_version": FORMAT_VERSION, "fingerprints": fingerprints}
        with storage.publishing(self.path) as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n")

    def _name(self, export: Path) -> str:
        return os.path.relpath(export, self.path.parent)

    def _read(self) -> dict[str, list[str]]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return dict(json.loads(self.path.read_bytes())["fingerprints"])
        return {}


def fingerprint(path: Path) -> str:
    """Return a file's size with a digest of its two ends, which is quick for any size."""
    with reading(path), path.open("rb") as file:
        digest = hashlib.sha256(file.read(_FINGERPRINTED_BYTES))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _FINGERPRINTED_BYTES))
        digest.update(file.read())
    return f"{size}-{digest.hexdigest()[:16]}"
