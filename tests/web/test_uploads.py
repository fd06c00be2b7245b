"""Uploads by tus, through kills of the server, a full disk, the quota and expiry."""

import contextlib
import hashlib
import os
import socket
import subprocess
import zlib

import numpy as np
import pytest
from tusclient.client import TusClient

from tests.support import run
from tests.web.serving import TUS, Server, id_of, metadata, until

CONTENT = np.random.default_rng(0).bytes(300_000)


def stored(server, upload_id):
    return (server.root / "uploads" / upload_id).read_bytes()


def state(server, upload_id):
    states = {it["id"]: it["state"] for it in server.api.get("files").json()["uploads"]}
    return states.get(upload_id)


def test_an_independent_client_resumes_across_a_killed_server(data, tmp_path):
    with Server(tmp_path / "root") as server:
        client = TusClient(f"{server.url}api/uploads/", headers=server.headers)

        def uploader(ending, **more):
            path = data / f"study.{ending}"
            named = {"filename": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
            return client.uploader(str(path), chunk_size=4000, metadata=named, **more)

        for ending in "bim", "fam":
            uploader(ending).upload()
        first = uploader("bed")
        first.upload(stop_at=8000)
        reference = {"upload": first.url.rpartition("/")[2]}
        assert "has not all arrived" in server.ask("epistasis", bfile=reference).text
        server.kill()
        server.start()
        second = uploader("bed", url=first.url)
        assert second.offset == 8000
        second.upload()

        job = server.ended(server.submit("epistasis", bfile=reference, top=20))
        assert server.result(job["id"]) == (data / "direct.tsv").read_bytes()


def test_slices_are_joined_and_checked(server):
    def join(crc32):
        pieces = CONTENT[:100_000], CONTENT[100_000:]
        ids = [id_of(server.create(len(it), headers={"Upload-Concat": "partial"})) for it in pieces]
        final = TUS | {"Upload-Concat": "final;" + " ".join(f"/api/uploads/{it}" for it in ids)}
        final |= metadata(filename="whole", crc32=f"{crc32:08x}")
        server.patch(ids[1], 0, pieces[1]).raise_for_status()
        assert "has not all arrived" in server.api.post("uploads/", headers=final).text
        server.patch(ids[0], 0, pieces[0]).raise_for_status()
        return server.api.post("uploads/", headers=final)

    assert stored(server, id_of(join(zlib.crc32(CONTENT)))) == CONTENT
    assert join(zlib.crc32(CONTENT) ^ 1).status_code == 460


def test_a_damaged_upload_is_given_to_no_job(server):
    upload_id = id_of(server.create(len(CONTENT), sha256=hashlib.sha256(CONTENT).hexdigest()))
    assert server.patch(upload_id, 0, CONTENT[::-1]).status_code == 460
    assert server.api.head(f"uploads/{upload_id}", headers=TUS).status_code == 410
    assert "Upload it again" in server.ask("similarity", matrix={"upload": upload_id}).text


def test_files_go_together_only_if_that_is_beyond_doubt(server, data):
    def add(endings, **batch):
        ids = []
        for ending in endings.split():
            content = (data / f"study.{ending}").read_bytes()
            ids.append(id_of(server.create(len(content), f"twice.{ending}", **batch)))
            server.patch(ids[-1], 0, content).raise_for_status()
        return ids

    def files_used(bed):
        answer = server.ask("pca", bfile={"upload": bed})
        if answer.status_code != 201:
            assert "It is not clear which" in answer.text
            return None
        job = server.ended(answer.json()["id"])
        return {path.resolve().name for path in (server.root / "jobs" / job["id"]).glob("inputs/*")}

    old, new = add("bed bim fam", batch="1"), add("bed bim fam", batch="2")
    assert (files_used(old[0]), files_used(new[0])) == (set(old), set(new))
    assert files_used(*add("bed", batch="3")) is None
    add("fam")
    assert files_used(new[0]) is None


def test_wrong_offsets_and_surplus_bytes_change_nothing(server):
    upload_id = id_of(server.create(10))
    server.patch(upload_id, 0, b"0123").raise_for_status()
    for offset in 0, 5:
        assert server.patch(upload_id, offset, b"x").status_code == 409
    assert server.patch(upload_id, 4, b"x" * 7).status_code in (400, 413)
    server.patch(upload_id, server.offset(upload_id), b"456789").raise_for_status()
    assert stored(server, upload_id) == b"0123456789"
    assert server.api.delete(f"uploads/{upload_id}", headers=TUS).status_code == 204
    assert not (server.root / "uploads" / upload_id).exists()


def test_a_silent_connection_does_not_hold_up_the_next(server):
    upload_id = id_of(server.create(len(CONTENT)))
    with socket.create_connection((server.host, int(server.port))) as silent:
        silent.sendall(
            f"PATCH /api/uploads/{upload_id} HTTP/1.1\r\nHost: x\r\nTus-Resumable: 1.0.0\r\n"
            f"Authorization: Bearer {server.token}\r\nContent-Length: {len(CONTENT)}\r\n"
            "Content-Type: application/offset+octet-stream\r\nUpload-Offset: 0\r\n\r\n".encode()
            + CONTENT[:1000]
        )
        offset = server.offset(upload_id)
        server.patch(upload_id, offset, CONTENT[offset:]).raise_for_status()
        silent.sendall(CONTENT[1000:])
        assert silent.recv(12) == b"HTTP/1.1 409"
    assert stored(server, upload_id) == CONTENT


def test_the_quota_and_expiry_are_stated_and_kept(tmp_path):
    with Server(tmp_path / "root", "--quota", "1M", "--keep-days", 3 / 86400) as server:
        upload_id = id_of(server.create(800_000))
        assert server.api.get("files").json()["room"] == 2**20 - 800_000
        answer = server.create(300_000)
        assert (answer.status_code, "The quota of 1" in answer.text) == (413, True)
        until(lambda: not state(server, upload_id))
        assert not any((server.root / "uploads").iterdir())
        id_of(server.create(300_000))


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_loses_nothing(data, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted")
    ballast = tmp_path / "ballast"

    def fill():
        with contextlib.suppress(OSError), ballast.open("ab", buffering=0) as file:
            while file.write(bytes(4096)):
                pass

    with contextlib.ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", tmp_path])
        server = stack.enter_context(Server(tmp_path / "root", "--data-dir", data))
        upload_id = id_of(server.create(len(CONTENT)))
        server.patch(upload_id, 0, CONTENT[:5000]).raise_for_status()
        job_id = server.submit("epistasis", bfile={"path": "study"}, top=20)
        until((server.root / "jobs" / job_id / "output.txt").exists)
        fill()

        answer = server.patch(upload_id, 5000, CONTENT[5000:])
        assert (answer.status_code, "disk is full" in answer.text) == (507, True)
        assert server.create(1000).status_code == 507
        assert "disk is full" in until(lambda: server.job(job_id)["error"], 30)

        ballast.unlink()
        offset = server.offset(upload_id)
        server.patch(upload_id, offset, CONTENT[offset:]).raise_for_status()
        assert stored(server, upload_id) == CONTENT
        until(lambda: server.job(job_id)["state"] in ("done", "failed"))
        server.api.post(f"jobs/{job_id}/resume")  # unless it has gone on by itself
        server.ended(job_id)
        assert server.result(job_id) == (data / "direct.tsv").read_bytes()


def test_inspect_on_the_command_line(data, tmp_path):
    (tmp_path / "y.csv").write_text("IID,y,note\ns0,1.5,a\ns1,2,b\ns2,4,c\n")
    lines = run("inspect", "--bfile", data / "study", "--pheno", tmp_path / "y.csv").stdout
    assert "200 samples and 300 variants." in lines
    assert "Trait y: measured, in 3 samples." in lines
    assert "Trait note: " in lines
