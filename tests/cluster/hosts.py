"""Trials on the three hosts of with-hosts.sh, to be run on its login node.

    python -m tests.cluster.hosts TRIAL METHOD

The current folder is beside the inputs of methods.py. A trial leaves its result there, under x.
"""

import subprocess
import sys
import time
from pathlib import Path

from tests.cluster import methods
from tests.cluster.running import Job

# Every task is saved at once, and takes long enough for a fault to come part-way.
DAWDLING = """
from hpcgen.runtime import arrays, parts, segments
parts.FIRST_CHECKPOINT_SECONDS = parts.CHECKPOINT_SECONDS = 0
slow_down(segments.SegmentWriter, "keep", 1)
slow_down(arrays.ShardWriter, "keep", 1)
"""


def on(host, line):
    subprocess.run(["on", host, line], check=False)


def start(method, *options, patch="", ranks=3, name="job", study="../study"):
    line = " ".join([*methods.arguments(method), "--threads 1", *options])
    line = line.replace("../study", study)
    return Job(line, patch, ranks, name)


def until_saved(job):
    job.until(lambda: any(Path("x.parts").glob("[!.]*-*.h5")))


def resume(method, ranks=3):
    with start(method, ranks=ranks, name="successor") as job:
        assert job.status(200) == 0, job.messages
    assert "Resuming" in job.messages, job.messages
    return job.messages


def undisturbed(method):
    with Job("doctor", ranks=3) as job:
        assert job.status() == 0
    assert "3 ranks on 3 hosts" in job.messages, job.messages
    with start(method) as job:
        assert job.status(200) == 0, job.messages


def killed_host(method):
    """h1 has rank 0, and so the lock."""
    host = f"h{1 + list(methods.COMMANDS).index(method) % 3}"
    with start(method, patch=DAWDLING) as job:
        until_saved(job)
        on(host, "kill -KILL -1")
        assert job.status() != 0
    assert not Path("x.json").exists()
    resume(method)


def cut_link(method):
    with start(method, "--time-limit 12", patch=DAWDLING) as job:
        started = time.monotonic()
        until_saved(job)
        subprocess.run(["ip", "link", "set", "dev", "h3", "down"], check=True)
        # If the cut catches rank 0 inside a call of MPI, it can name only itself.
        causes = "no answer from rank 2 on h3", "A call of MPI has held rank 0"
        job.until(lambda: any(cause in job.messages for cause in causes), 30)
        print(f"Named after {time.monotonic() - started:.0f} s")
        assert job.status(20) != 0
    resume(method, ranks=2)


def stale_disk(method):
    """Each host reads its own disk, and one's copy differs in a single call."""
    for host in ("h1", "h2", "h3"):
        on(host, "cp ../study.bed ../study.bim ../study.fam /tmp")
    on("h2", r"printf '\001' | dd of=/tmp/study.bed bs=1 seek=1400000 conv=notrunc status=none")
    with start(method, study="/tmp/study") as job:
        assert job.status() == 1
    assert "From rank 1 on h2: /tmp/study.bed" in job.messages, job.messages
    on("h2", "cp ../study.bed /tmp")
    with start(method, study="/tmp/study") as job:
        assert job.status(200) == 0, job.messages


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
