"""Seeded faults in runs of the five methods: python -m tests.cluster.faults [N_FAULTS] [SEED]

A disturbed run must end promptly and leave no wrong result. The next must then finish with the
undisturbed run's bytes, or refuse with the cause, and finish once that is mended.
"""

import contextlib
import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster import methods
from tests.support import ROOT, command, run

PROMPTLY = 30  # seconds, on a busy machine
EAGER = """
import os
from hpcgen.cli.main import main
from hpcgen.runtime import comm, parts
parts.FIRST_CHECKPOINT_SECONDS = parts.CHECKPOINT_SECONDS = 0.1
os.symlink(str(os.getpid()), f"../pid{comm.launcher_rank()}")
main()
"""


class Trial:
    """One fault in one run on two ranks, in a folder of its own."""

    def __init__(self, inputs, folder, method, expected, seconds, seed):
        self.random, self.method, self.expected, self.seconds = (
            random.Random(seed),
            method,
            expected,
            seconds,
        )
        self.folder, self.work = folder, folder / "work"
        self.work.mkdir(parents=True)
        for name in ("study.bed", "study.bim", "study.fam", "rare.h5"):
            shutil.copy(inputs / name, folder)

    def start(self, *options):
        self.messages = self.folder / "messages"
        line = command(
            *methods.arguments(self.method),
            "--threads",
            1,
            *options,
            ranks=2,
            program=("-c", EAGER),
        )
        with self.messages.open("w") as file:
            self.launcher = subprocess.Popen(
                line,
                cwd=self.work,
                env=os.environ | {"PYTHONPATH": str(ROOT)},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        links = [self.folder / f"pid{rank}" for rank in range(2)]
        self.until(lambda: all(map(Path.is_symlink, links)) and (self.work / "x.log").exists())
        self.ranks = [int(os.readlink(link)) for link in links]

    def until(self, condition, seconds=240):
        """Or until the run ends."""
        deadline = time.monotonic() + seconds
        while self.launcher.poll() is None and not condition() and time.monotonic() < deadline:
            time.sleep(0.001)

    def await_moment(self):
        """A third of the time, that is in the gather."""
        if self.random.random() < 1 / 3:
            self.until(
                lambda: any(name.startswith((".x.tsv", ".x.h5")) for name in os.listdir(self.work))
            )
            time.sleep(self.random.uniform(0, 0.01))
        else:
            self.until(bool, self.random.uniform(0, self.seconds))

    def signal(self, pid, number):
        if self.launcher.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def await_end(self, statuses=None, seconds=PROMPTLY):
        deadline = time.monotonic() + seconds
        while self.launcher.poll() is None or any(map(_is_running, self.ranks)):
            if time.monotonic() > deadline:
                for pid in (*filter(_is_running, self.ranks), self.launcher.pid):
                    os.kill(pid, signal.SIGKILL)
                raise AssertionError(f"the run did not end: {self.messages.read_text()}")
            time.sleep(0.01)
        status, messages = self.launcher.returncode, self.messages.read_text()
        assert not statuses or (status in statuses and "Traceback" not in messages), (
            status,
            messages,
        )
        found = methods.outputs(self.work)
        assert found.items() <= self.expected.items(), "a wrong result"
        assert status or found == self.expected, "no result"
        return status

    def again(self, *options, status=0):
        ranks, threads = self.random.choice([(1, 1), (1, 2), (2, 1)])
        arguments = *methods.arguments(self.method), "--threads", threads, *options
        done = run(*arguments, ranks=ranks, cwd=self.work, status=status)
        if not done.returncode:
            assert methods.outputs(self.work) == self.expected, "other bytes"
            assert not [*self.work.glob(".*"), *self.work.glob("x.parts")], "files are left"
        return done

    def outcome(self):
        saved = [
            path for path in self.work.glob("x.parts/[!.]*.h5") if not path.name.startswith("model")
        ]
        was_removing = (self.work / "x.json").exists()
        has_resumed = "Resuming" in self.again().stdout
        assert has_resumed or was_removing or not saved, "saved work was not used"
        return "resumed" if has_resumed else "began again"

    def stop_part_way(self):
        self.start("--time-limit", 0)
        self.await_end({75})


def _is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def killing(victim):
    def fault(trial):
        trial.start()
        trial.await_moment()
        trial.signal(victim(trial), signal.SIGKILL)
        return trial.outcome() if trial.await_end() else "had ended"

    return fault


def a_signal(trial):
    trial.start()
    trial.await_moment()
    number = trial.random.choice([signal.SIGTERM, signal.SIGUSR1])
    for pid in trial.random.sample(trial.ranks, trial.random.randint(1, 2)):
        trial.signal(pid, number)
    return trial.outcome() if trial.await_end({0, 75}) else "finished"


def a_full_disk(trial):
    """A real one where a small file system can be mounted; elsewhere, a limit on files' sizes."""
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", trial.work]
    is_real = os.geteuid() == 0 and not subprocess.run(mount, capture_output=True).returncode
    try:
        trial.start()
        trial.await_moment()
        with contextlib.suppress(OSError):
            for pid in () if is_real else trial.ranks:
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, 4096))
            with (trial.work / "ballast").open("wb", buffering=0) as ballast:
                while is_real:
                    os.posix_fallocate(
                        ballast.fileno(),
                        ballast.tell(),
                        max(4096, shutil.disk_usage(trial.work).free),
                    )
                    ballast.seek(0, os.SEEK_END)
        status = trial.await_end({0, 1})
        assert not status or "Free some space" in trial.messages.read_text(), (
            trial.messages.read_text()
        )
        (trial.work / "ballast").unlink(missing_ok=True)
        return trial.outcome() if status else "had ended"
    finally:
        if is_real:
            subprocess.run(["umount", "--lazy", trial.work], check=True)


def damaging(damage):
    def fault(trial):
        trial.stop_part_way()
        path = trial.random.choice(sorted((trial.work / "x.parts").iterdir()))
        damage(path, trial.random)
        if not (done := trial.again(status=None)).returncode:
            return "redid that part"
        assert (done.returncode, path.name in done.stderr, "--restart" in done.stderr) == (
            1,
            True,
            True,
        )
        trial.again("--restart")
        return "refused"

    return fault


def a_changed_input(trial):
    trial.stop_part_way()
    whole = (path := trial.folder / methods.INPUTS[trial.method]).read_bytes()
    changed = bytearray(whole)
    changed[trial.random.randrange(9000, 90_000)] ^= 0x0F  # in the first variants, or rows
    path.write_bytes(changed)
    message = trial.again(status=1).stderr
    assert "differs in" in message or path.name in message, message
    path.write_bytes(whole)
    trial.again()
    return "refused"


def a_slow_rank(trial):
    """It stands still for most of the time."""
    trial.start()
    pid = trial.random.choice(trial.ranks)
    for _ in range(8):
        trial.signal(pid, signal.SIGSTOP)
        trial.until(bool, trial.random.uniform(0, 0.4))
        trial.signal(pid, signal.SIGCONT)
        trial.until(bool, 0.05)
    trial.await_end({0}, 4 * PROMPTLY)
    return "finished"


FAULTS = {
    "kill -9 of a worker": killing(lambda trial: trial.ranks[1]),
    "kill -9 of rank 0": killing(lambda trial: trial.ranks[0]),
    "kill -9 of the launcher": killing(lambda trial: trial.launcher.pid),
    "SIGTERM or SIGUSR1": a_signal,
    "a full disk": a_full_disk,
    "a truncated part": damaging(
        lambda path, random: os.truncate(path, random.randrange(path.stat().st_size))
    ),
    "a deleted part": damaging(lambda path, _: path.unlink()),
    "a changed input": a_changed_input,
    "a slow rank": a_slow_rank,
}


class Campaign:
    def __init__(self, folder):
        self._folder, self._expected = folder, {}
        methods.simulate(folder)

    def reference(self, method):
        """Its bytes, and about how long it takes on two ranks."""
        if method not in self._expected:
            start = time.monotonic()
            self._expected[method] = (
                methods.undisturbed(self._folder, method),
                0.7 * (time.monotonic() - start),
            )
        return self._expected[method]

    def inject(self, method, fault, seed):
        with tempfile.TemporaryDirectory(dir=self._folder) as work:
            return FAULTS[fault](
                Trial(self._folder, Path(work), method, *self.reference(method), seed)
            )


def schedule(n_faults):
    """Any 45 in a row have each fault in each method."""
    both = zip(itertools.cycle(methods.COMMANDS), itertools.cycle(FAULTS))
    return list(itertools.islice(both, n_faults))


def main(n_faults=225, seed=0):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as threads:
        campaign = Campaign(Path(folder))
        list(threads.map(campaign.reference, methods.COMMANDS))

        def attempt(number, case):
            try:
                return case[1], campaign.inject(*case, 1000 * seed + number)
            except AssertionError as error:
                print(f"Fault {number}, {case}: {error}", flush=True)
                return case[1], "FAILED"

        outcomes = Counter(threads.map(attempt, itertools.count(), schedule(n_faults)))
    for fault in FAULTS:
        print(
            f"{fault}: "
            + ", ".join(
                f"{n} {outcome}" for (name, outcome), n in outcomes.items() if name == fault
            )
        )
    idle = [name for name in list(FAULTS)[:5] if n_faults >= 45 and not outcomes[name, "resumed"]]
    if idle:
        print(f"Never resumed after: {idle}")
    return bool(idle) or any(outcome == "FAILED" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
