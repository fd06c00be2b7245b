"""Commands in the background, for the tests that disturb them."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from tests.support import ROOT, command

# Each rank notes its process number. A test's own lines may then slow some step down.
_PROGRAM = """
import os, time
from hpcgen.runtime.comm import launcher_rank
rank = launcher_rank()
with open(f"{name}.pid{{rank}}", "w") as file:
    file.write(str(os.getpid()))
def slow_down(owner, name, seconds):
    step = getattr(owner, name)
    def slowly(*arguments, **keywords):
        open(f"{name}.reached{{rank}}", "w").close()
        time.sleep(seconds)
        return step(*arguments, **keywords)
    setattr(owner, name, slowly)
{patch}
from hpcgen.__main__ import main
main()
"""


def program(patch, name="job"):
    """Python's arguments for the command with a patch, which has `rank` and `slow_down`."""
    return "-c", _PROGRAM.format(patch=patch, name=name)


class Job(contextlib.AbstractContextManager):
    """A command in the current folder and in a process group of its own, as a scheduler's is."""

    def __init__(self, line, patch="", ranks=1, name="job", env=None):
        self._name, self._n_ranks = name, ranks
        with open(f"{name}.messages", "w") as file:
            self.process = subprocess.Popen(
                command(*line.split(), ranks=ranks, program=program(patch, name)),
                env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def messages(self):
        return Path(f"{self._name}.messages").read_text()

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None or condition(), self.messages
            assert time.monotonic() < deadline, self.messages
            time.sleep(0.02)

    def until_slowed(self, rank=0):
        """With a rank of "*", until any is."""
        self.until(lambda: any(Path().glob(f"{self._name}.reached{rank}")))

    def signal(self, number, rank=0):
        os.kill(int(Path(f"{self._name}.pid{rank}").read_text()), number)

    def status(self, seconds=60):
        self.until(lambda: self.process.poll() is not None, seconds)
        assert "Traceback" not in self.messages, self.messages
        return self.process.returncode

    def __exit__(self, *failure):
        if self.process.poll() is None:
            for rank in range(self._n_ranks):
                with contextlib.suppress(OSError):
                    self.signal(signal.SIGKILL, rank)
            self.process.kill()
            self.process.wait()
