"""The files that a job may read: uploads, files in the data folders, and other jobs' results.

A command is never given their paths. It gets links in a folder of its own, so that whatever it
looks for beside a file, such as a .bim beside a .bed, has passed the same checks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from hpcgen.web import hdf5_links
from hpcgen.web.refusals import Refusal
from hpcgen.web.uploads import Upload, Uploads
from hpcgen.web.workspace import Workspace

PYTHON = sys.executable, "-P"  # which imports nothing from the working folder
MOST_LISTED = 2000  # entries of a data folder

# For the ending of a file's name, the endings of the files that its reader looks for beside it.
_COMPANIONS = {
    ".bed": (".bim", ".fam"),
    ".pgen": (".pvar", ".psam"),
    ".ped": (".map",),
    ".tped": (".tfam",),
    ".bgen": (".sample", ".bgen.sample"),
    ".grm.bin": (".grm.id", ".grm.N.bin"),
    ".grm": (".grm.id",),
    ".rel.bin": (".rel.id",),
    ".rel": (".rel.id",),
    ".txt": (".id", ".txt.id"),
    ".csv": (".csv.id",),
}
_FILESET_ENDINGS = {"bfile": ".bed", "pfile": ".pgen", "file": ".ped", "tfile": ".tped"}
_COMPRESSIONS = "", ".gz", ".bgz", ".zst", ".bz2", ".xz"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_INSPECTION_SECONDS = 60
_SHAPES = 'A file is {"upload": ID}, {"path": PATH} or {"job": ID, "file": NAME}.'


class Source(NamedTuple):
    """A file that has been allowed."""

    name: str  # as the user knows it
    path: Path
    typed: str  # what stands for it on a command line of the user's own


def companion_names(name: str) -> list[str]:
    """Return the names of the files that may go with one of this name."""
    plain = re.sub(r"\.(gz|bgz|zst|bz2|xz)$", "", name)
    ending = next((ending for ending in _COMPANIONS if plain.endswith(ending)), "")
    stem = plain.removesuffix(ending)
    return [
        stem + other + packed for other in _COMPANIONS.get(ending, ()) for packed in _COMPRESSIONS
    ]


class Sources:
    def __init__(self, workspace: Workspace, uploads: Uploads) -> None:
        self._workspace = workspace
        self._uploads = uploads
        self.data_folders = [folder.resolve() for folder in workspace.options.data_dir]

    def of_option(self, keyword: str, given: Any) -> list[list[Source]]:
        """Return each file that an option names, followed by its companions.

        A companion that is in the list is taken from there. Any other is looked for.
        """
        references = given if isinstance(given, list) else [given]
        listed = [self._resolve(keyword, reference) for reference in references]
        wanted = {name for source in listed for name in companion_names(source.name)}
        groups = []
        for source, reference in zip(listed, references, strict=True):
            if source.name not in wanted:
                names = companion_names(source.name)
                companions = [other for other in listed if other.name in names]
                absent = set(names) - {other.name for other in companions}
                groups.append([source, *companions, *self._beside(source, reference, absent)])
        return groups

    def vetted(self, path: Path, name: str) -> Path:
        """Return a file's real path, if a job may read it and it leads to no other file."""
        real = Path(os.path.realpath(path))
        is_ours = (
            real.parent == self._workspace.uploads or real.parent.parent == self._workspace.jobs
        )
        if not (is_ours and real == path) and not self._is_in_data_folder(real):
            raise Refusal(403, f"{name} is outside the server's data folders. Upload it instead.")
        if not real.is_file() or not os.access(real, os.R_OK):
            raise Refusal(400, f"{name} is not there, or is not a file that can be read.")
        if _is_hdf5(real):
            _require_self_contained(real, name)
        return real

    def listing(self, folder: str | None) -> dict[str, Any]:
        """Return the entries of a data folder, or with none named, the data folders themselves."""
        paths = self.data_folders
        if folder:
            real = self._in_data_folder(folder)
            if not real.is_dir() or not os.access(real, os.R_OK | os.X_OK):
                raise Refusal(404, f"{folder} is not a folder that can be read.")
            paths = sorted(path for path in real.iterdir() if not path.name.startswith("."))
        entries = []
        for path in paths[:MOST_LISTED]:
            is_readable = os.access(path, os.R_OK) and str(path).isprintable()
            if is_readable and self._is_in_data_folder(Path(os.path.realpath(path))):
                size = None if path.is_dir() else path.stat().st_size
                entries.append(
                    {"name": path.name if folder else str(path), "path": str(path), "size": size}
                )
        return {"entries": entries, "is_cut_short": len(paths) > MOST_LISTED}

    def _resolve(self, keyword: str, reference: Any) -> Source:
        if not isinstance(reference, dict) or not all(
            isinstance(it, str) for it in reference.values()
        ):
            raise Refusal(422, _SHAPES)
        if reference.keys() == {"upload"}:
            upload = self._uploads.find(reference["upload"])
            if not upload:
                raise Refusal(400, "That upload is not there. It may have expired: send it again.")
            upload.require_ready()
            name = re.split(r"[/\\]", upload.name)[-1]
            return Source(name, self.vetted(upload.path, name), name)
        if reference.keys() == {"job", "file"}:
            return self._result(reference["job"], reference["file"])
        if reference.keys() != {"path"}:
            raise Refusal(422, _SHAPES)

        text = reference["path"]
        path = self._absolute(text)
        if keyword in _FILESET_ENDINGS and not os.path.isfile(path):  # then it is a prefix
            text += _FILESET_ENDINGS[keyword]
            path = self._absolute(text)
        return Source(path.name, self.vetted(self._in_data_folder(text), path.name), str(path))

    def _result(self, job_id: str, name: str) -> Source:
        query = (
            "SELECT 1 FROM jobs, json_each(files) WHERE jobs.id = ? AND state = 'done' AND key = ?"
        )
        if not self._workspace.query(query, job_id, name):
            raise Refusal(400, "No finished job has that file. It may have expired.")
        return Source(name, self.vetted(self._workspace.jobs / job_id / name, name), name)

    def _beside(self, source: Source, reference: dict[str, str], names: set[str]) -> list[Source]:
        """Return the files of some names that lie where a source does."""
        if "path" in reference:
            paths = (Path(source.typed).with_name(name) for name in sorted(names))
            return [
                self._resolve("", {"path": str(path)}) for path in paths if os.path.lexists(path)
            ]
        if "job" in reference:
            present = (name for name in sorted(names) if source.path.with_name(name).exists())
            return [self._result(reference["job"], name) for name in present]

        companions = (
            _uploaded_with(reference["upload"], names, self._uploads.all()) if names else []
        )
        return [self._resolve("", {"upload": upload.id}) for upload in companions]

    def _absolute(self, text: str) -> Path:
        """Return a path as it was given, or if it is relative, in the first folder that has it."""
        if not text.isprintable() or len(text) > 1000:
            raise Refusal(400, "That is not the path of a file.")
        candidates = [folder / text for folder in self.data_folders] or [Path("/", text)]
        return next(filter(os.path.lexists, candidates), candidates[0])

    def _in_data_folder(self, text: str) -> Path:
        real = Path(os.path.realpath(self._absolute(text)))
        if not self._is_in_data_folder(real):
            raise Refusal(403, f"{text} is outside the server's data folders. Upload it instead.")
        return real

    def _is_in_data_folder(self, real: Path) -> bool:
        """Return whether a resolved path is in a data folder, and outside the workspace."""
        is_inside = any(map(real.is_relative_to, self.data_folders))
        return is_inside and not real.is_relative_to(self._workspace.folder)


def _uploaded_with(main_id: str, names: set[str], uploads: list[Upload]) -> list[Upload]:
    """Return the uploads of some names that go with one, and raise if that is in doubt.

    A .bed with another export's .fam would give wrong results and no error. So where a name has
    been uploaded twice, files go together only if they were added together.
    """
    sound = [upload for upload in uploads if not upload.is_slice and upload.state != "damaged"]
    main = next(upload for upload in uploads if upload.id == main_id)
    namesakes = [upload for upload in sound if upload.name == main.name and upload is not main]
    of_namesakes = {upload.batch for upload in namesakes}
    companions = []
    for name in sorted(names & {upload.name for upload in sound}):
        free = [it for it in sound if it.name == name and it.batch not in of_namesakes]
        if len(free) != 1 or (namesakes and free[0].batch != main.batch):
            raise Refusal(
                400,
                f"It is not clear which {name} goes with this {main.name}, since files of these "
                "names were uploaded more than once. Delete the old ones.",
            )
        companions += free
    return companions


def _is_hdf5(path: Path) -> bool:
    """Return whether a file has the signature, which may stand at 0, 512, 1024, 2048 and so on."""
    size = path.stat().st_size
    offsets = [0, *(2**power for power in range(9, size.bit_length()))]
    with path.open("rb") as file:
        return any(os.pread(file.fileno(), 8, offset) == _HDF5_SIGNATURE for offset in offsets)


def _require_self_contained(path: Path, name: str) -> None:
    program = [*PYTHON, "-m", hdf5_links.__name__, str(path)]
    try:
        done = subprocess.run(program, capture_output=True, text=True, timeout=_INSPECTION_SECONDS)
        verdict = done.stdout.strip()
    except subprocess.TimeoutExpired:
        verdict = ""
    if verdict == hdf5_links.POINTS_ELSEWHERE:
        raise Refusal(
            403, f"{name} draws on other files, by an external link or the like. Save it whole."
        )
    if verdict != hdf5_links.SELF_CONTAINED:
        raise Refusal(400, f"{name} is an HDF5 file that cannot be read. Check that it is whole.")
