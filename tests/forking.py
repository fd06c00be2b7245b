"""Runs the command in a fork of a process that has made the imports: most of a small run's time.

As a program it is that process: it reads a request from each line, and answers with the status.
"""

import functools
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_IMPORTED = ("epistasis", "similarity", "kinship", "lmm", "smurf")


@functools.cache
def _server(thread, root):
    env = os.environ | {"PYTHONPATH": root, "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", __name__], cwd=root, env=env, text=True, **pipes)


def run(arguments, cwd, env, timeout):
    server = _server(threading.get_ident(), env["PYTHONPATH"])
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/out", f"{folder}/err"]
        request = arguments, os.path.abspath(cwd), env, outputs, timeout
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(
            arguments, status, *(Path(path).read_text() for path in outputs)
        )


def _serve():
    for name in _IMPORTED:
        importlib.import_module(f"hpcgen.analyses.{name}.analysis")
    for name in ("scipy.linalg", "sklearn", "hpcgen.analyses.report", "hpcgen.cli.main"):
        importlib.import_module(name)
    for line in sys.stdin:
        if pid := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        else:
            _be_the_command(*json.loads(line))


def _be_the_command(arguments, cwd, env, outputs, timeout):
    signal.alarm(timeout)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, status = ["hpcgen", *arguments], 70
    try:
        sys.modules["hpcgen.cli.main"].main()
    except SystemExit as end:
        status = end.code
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    _serve()
