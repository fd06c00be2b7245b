"""A lock that holds between the nodes of a cluster, and that a killed job does not keep.

flock alone will not do: on GPFS, BeeGFS and some Lustre mounts it succeeds without excluding other
nodes. So the owner creates a file that names it, and rewrites a counter there every second. A run
that finds the file watches it, and takes it over if the counter stands still. No clocks are
compared, since those of two nodes may disagree.

An owner that was only frozen may so lose its lock. It learns of that when it wakes.
"""

import contextlib
import errno
import fcntl
import glob
import json
import logging
import os
import secrets
import socket
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, BinaryIO

from hpcgen import storage
from hpcgen.errors import HpcgenError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RENEWAL_SECONDS = 1.0
LIFETIME_SECONDS = 15.0  # without a renewal, after which the owner is taken for dead
PATIENCE_SECONDS = 10.0  # with a living owner, which may be a job that was told to stop

_POLL_SECONDS = 0.1


class Lock:
    """The lock in the file `path`.

    flocked is an open file that every owner also locks by flock. That shows that an owner on this
    same machine is alive even if it is suspended. on_loss() is called from another thread if some
    other run takes the lock over.
    """

    def __init__(self, path: Path, flocked: IO[Any], on_loss: Callable[[], None]) -> None:
        self._path = path
        self._flocked = flocked
        self._on_loss = on_loss
        self._owner = {
            "format_version": FORMAT_VERSION,
            "token": secrets.token_hex(8),
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "kernel": _kernel(),
            "pid_namespace": _pid_namespace(),
        }
        self._is_released = threading.Event()

    def acquire(self, check: Callable[[], None]) -> None:
        """Take the lock, or raise if its owner stays alive. check() may raise to end the wait."""
        start = time.monotonic()
        alive_at = start  # when the owner last showed a sign of life
        record = None  # the content of the lock's file, or None if there is no file
        has_waited = False
        with storage.writing(self._path):
            while True:
                # Look for a sign of life: a flock on this machine, or a change in the file.
                earlier = record
                record = self._read()
                owner = _parse(record)
                now = time.monotonic()
                is_flocked = not self._try_flock()
                # Another machine's flock may outlast that machine by minutes, so it proves nothing.
                is_alive_here = is_flocked and (record is None or owner.get("kernel") == _kernel())
                if is_alive_here or record != earlier:
                    alive_at = now

                # Take a free or a dead lock. Wait for a living owner, but not for long.
                if record is None and not is_flocked:
                    file = self._create(self._path)
                elif record is not None and (now > alive_at + LIFETIME_SECONDS or _is_gone(owner)):
                    file = self._take_over(record, int((now - alive_at) / LIFETIME_SECONDS))
                elif alive_at > start + PATIENCE_SECONDS:
                    raise HpcgenError(
                        f"Another run{_describe(owner)} is using the same --out. "
                        "Wait for it to end, or choose another --out."
                    )
                else:
                    file = None
                if file:
                    break
                if not has_waited:
                    log.info("Waiting for the lock of another run%s.", _describe(owner))
                    has_waited = True
                check()
                time.sleep(_POLL_SECONDS)
        self._renewer = threading.Thread(target=self._keep_renewing, args=(file,), daemon=True)
        self._renewer.start()

    def is_held(self) -> bool:
        """Return whether the file still names this run. If it cannot be read, assume so."""
        try:
            return self._owner["token"] == _parse(self._read()).get("token")
        except OSError:
            return True

    def release(self) -> None:
        self._is_released.set()
        self._renewer.join()  # NFS would keep a file that is still open under another name
        with contextlib.suppress(OSError):
            if self.is_held():
                for bid in self._path.parent.glob(f"{glob.escape(self._path.name)}.*.bid"):
                    bid.unlink()
                self._path.unlink()

    def _try_flock(self) -> bool:
        """Return False if another process holds the flock. Some file systems have none."""
        try:
            fcntl.flock(self._flocked, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in (errno.EAGAIN, errno.EACCES)
        return True

    def _read(self) -> bytes | None:
        """Return the content of the lock's file, or None if there is none.

        The file is opened anew each time, since only that makes NFS look past its cache.
        """
        try:
            return self._path.read_bytes()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):
                return None
            raise

    def _create(self, path: Path) -> BinaryIO | None:
        """Return a new file that names this run, or None if the path exists."""
        try:
            file = path.open("xb", buffering=0)
        except FileExistsError:
            return None
        try:
            self._write(file, n_renewals=0)
        except OSError:
            file.close()
            path.unlink()
            raise
        return file

    def _take_over(self, record: bytes, attempt: int) -> BinaryIO | None:
        """Replace a dead owner's file, unless another run is quicker.

        Only one run can create the bid that is named after that record. A bidder may be killed
        too, so the name changes with the attempt, once in each lifetime.
        """
        bid = Path(f"{self._path}.{zlib.crc32(record):08x}.{attempt}.bid")
        if not (file := self._create(bid)):
            return None
        if self._read() != record:
            file.close()
            bid.unlink(missing_ok=True)
            return None
        bid.replace(self._path)
        log.info("Took over the lock of a run%s that has ended.", _describe(_parse(record)))
        return file

    def _write(self, file: BinaryIO, n_renewals: int) -> None:
        """Write through the open file, which cannot harm a successor's file of the same name."""
        text = json.dumps(self._owner | {"renewals": f"{n_renewals:012d}"})
        os.pwrite(file.fileno(), text.encode() + b"\n", 0)
        os.fsync(file.fileno())

    def _keep_renewing(self, file: BinaryIO) -> None:
        n_renewals = 0
        with contextlib.suppress(OSError), file:
            while not self._is_released.wait(RENEWAL_SECONDS):
                if not self.is_held():
                    self._on_loss()
                    return
                n_renewals += 1
                with contextlib.suppress(OSError):  # the next renewal may work
                    self._write(file, n_renewals)


def _parse(record: bytes | None) -> dict[str, Any]:
    """Return what a lock's file says of its owner, which is nothing if it was killed too soon."""
    try:
        return dict(json.loads(record or b"{}"))
    except (ValueError, TypeError):
        return {}


def _describe(owner: dict[str, Any]) -> str:
    return f" (process {owner.get('pid')} on {owner['host']})" if "host" in owner else ""


def _is_gone(owner: dict[str, Any]) -> bool:
    """Return whether the owner was a process of this machine, and has certainly ended."""
    here = _kernel(), _pid_namespace()
    if not all(here) or (owner.get("kernel"), owner.get("pid_namespace")) != here:
        return False
    try:
        os.kill(owner["pid"], 0)
        state = Path(f"/proc/{owner['pid']}/stat").read_text().rpartition(") ")[2][0]
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return state == "Z"


def _kernel() -> str:
    """Return what tells this boot of this machine from all others, as a host name may not."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def _pid_namespace() -> str:
    with contextlib.suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""
