"""The service on loopback: python -m perf.serve

It needs curl, and 10 GB in perf/work. curl shares the two cores with the server.
"""

import os
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perf.harness import CORES, WORK, processor_name, report, rounds, seconds, simulated
from tests.web.serving import BYTES, Server, id_of

N_BYTES = 5 * 10**9
N_JOBS = 1000


@contextmanager
def serving() -> Iterator[Server]:
    root = WORK / "server"
    shutil.rmtree(root, ignore_errors=True)
    with Server(root, "--data-dir", WORK) as server:
        yield server
    shutil.rmtree(root)


@contextmanager
def random_file(n_bytes: int) -> Iterator[Path]:
    path = WORK / "upload.bin"
    piece = os.urandom(10**7)
    with path.open("wb") as file:
        for _ in range(n_bytes // len(piece)):
            file.write(piece)
    os.sync()
    yield path
    path.unlink()


def curl(server: Server, path: Path) -> list[object]:
    """Return the command that sends a file to a new upload."""
    upload_id = id_of(server.create(path.stat().st_size))
    headers = server.headers | BYTES | {"Upload-Offset": "0"}
    words = [f"-H{name}: {value}" for name, value in headers.items()]
    address = f"{server.url}api/uploads/{upload_id}"
    return ["curl", "-sf", "--noproxy", "*", "-XPATCH", *words, "-T", path, address]


def upload() -> None:
    copying, sending, peaks = [], [], []
    with random_file(N_BYTES) as path:
        for _ in rounds(2):
            copy = "sh", "-c", f"cp --reflink=never {path.name} copy.bin && sync copy.bin"
            copying.append(seconds((copy, CORES)))
            (WORK / "copy.bin").unlink()
            with serving() as server:
                sending.append(seconds((curl(server, path), CORES)))
                status = Path(f"/proc/{server.process.pid}/status").read_text()
                peaks.append(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6)
    speed = f"{min(copying) / min(sending):.2f} ({N_BYTES / min(sending) / 1e6:,.0f} MB/s)"
    report("An upload of 5 GB, against cp and sync", speed, "floor 0.5")
    report("The server's peak memory", f"{max(peaks):.0f} MB", "at most 200")


def lists() -> None:
    with random_file(N_BYTES // 5) as path, serving() as server:
        server.ended(server.submit("epistasis", bfile={"path": simulated(300, 200)}))
        with sqlite3.connect(server.root / "state.sqlite") as database:
            (job,) = database.execute("SELECT * FROM jobs").fetchall()
            copies = [(f"copy{number}", *job[1:]) for number in range(1, N_JOBS)]
            database.executemany(f"INSERT INTO jobs VALUES ({','.join('?' * len(job))})", copies)
        assert len(server.api.get("jobs").json()) == N_JOBS

        senders = [subprocess.Popen(list(map(str, curl(server, path)))) for _ in range(4)]
        times = []
        while all(sender.poll() is None for sender in senders):
            for address in "jobs", "files":
                began = time.perf_counter()
                server.api.get(address).raise_for_status()
                times.append(1000 * (time.perf_counter() - began))
            time.sleep(0.1)
        assert not any(sender.wait() for sender in senders)
    figure = f"{max(times):.0f} ms, the longest of {len(times)}"
    report("Lists, with 1,000 jobs and four uploads", figure, "at most 200")


if __name__ == "__main__":
    print(processor_name())
    upload()
    lists()
