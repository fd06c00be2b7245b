"""A real `hpcgen serve` on a free port of loopback, and a client of its API."""

import base64
import contextlib
import os
import re
import signal
import subprocess
import time

import httpx

from tests.support import BIN, ROOT, command

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}


def until(condition, seconds=120):
    """Return the first true value of a function."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def metadata(**values):
    pairs = (f"{key} {base64.b64encode(text.encode()).decode()}" for key, text in values.items())
    return {"Upload-Metadata": ",".join(pairs)}


class Server:
    """It keeps its port when it is started again."""

    def __init__(self, root, *options, env=None):
        self.root, self.options, self.port = root, options, 0
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | {"PYTHONPATH": str(ROOT), "PATH": path} | (env or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        line = command("serve", "--root", self.root, "--port", self.port, *self.options)
        self.process = subprocess.Popen(line, env=self.env, stdout=subprocess.PIPE, text=True)
        found = None
        while not found:
            printed = self.process.stdout.readline()
            assert printed, "the server has ended"
            found = re.search(r"(http://([^/]+):(\d+)\S*/)#token=(\S+)", printed)
        self.link, self.url, self.host, self.port, self.token = found[0], *found.groups()
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}api/", headers=self.headers, timeout=120, trust_env=False
        )

    def stop(self, number=signal.SIGTERM):
        self.api.close()
        self.process.send_signal(number)
        self.process.communicate(timeout=60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def kill_job(self, job_id):
        """Kill a running job's processes, as a crash of the machine would."""
        record = self.root / "jobs" / job_id / "process"
        group = until(lambda: record.exists() and record.read_text().split())[0]
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(group), signal.SIGKILL)

    def create(self, size, name="file", headers=None, **more):
        """Ask for a new upload, and return the answer."""
        sent = TUS | {"Upload-Length": str(size)} | metadata(filename=name, **more)
        return self.api.post("uploads/", headers=sent | (headers or {}))

    def patch(self, upload_id, offset, content):
        headers = BYTES | {"Upload-Offset": str(offset)}
        return self.api.patch(f"uploads/{upload_id}", headers=headers, content=content)

    def offset(self, upload_id):
        return int(self.api.head(f"uploads/{upload_id}", headers=TUS).headers["Upload-Offset"])

    def upload(self, path, name=None):
        """Upload a file, and return its reference."""
        upload_id = id_of(self.create(path.stat().st_size, name or path.name))
        self.patch(upload_id, 0, path.read_bytes()).raise_for_status()
        return {"upload": upload_id}

    def ask(self, command, address="jobs", **options):
        return self.api.post(address, json={"command": command, "options": options})

    def submit(self, command, **options):
        answer = self.ask(command, **options)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def job(self, job_id):
        return self.api.get(f"jobs/{job_id}").json()

    def ended(self, job_id, state="done"):
        """Wait for a job to end in some state, and return it."""

        def has_ended():
            job = self.job(job_id)
            return job["state"] not in ("queued", "running") and not job["is_stopping"] and job

        job = until(has_ended, 240)
        assert job["state"] == state, job
        return job

    def result(self, job_id, name="result.tsv"):
        return self.api.get(f"jobs/{job_id}/files/{name}").raise_for_status().content


def id_of(created):
    assert created.status_code == 201, created.text
    return created.headers["Location"].rpartition("/")[2]
