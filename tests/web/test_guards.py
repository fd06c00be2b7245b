"""What keeps a server on a shared machine safe, with its default settings."""

import itertools
import stat
import subprocess

import h5py
import httpx
import numpy as np
import pytest

from hpcgen.web import guards
from hpcgen.web.refusals import Refusal
from tests.support import refusal
from tests.web.serving import TUS, Server


def anonymous(server, method, address, **more):
    return httpx.request(method, server.url + address, trust_env=False, **more)


def test_it_listens_on_loopback_and_its_folder_is_private(server, data):
    assert server.host == "127.0.0.1"
    server.upload(data / "study.fam")
    modes = {path.stat().st_mode & 0o077 for path in (server.root, *server.root.rglob("*"))}
    assert modes == {0}


def test_a_folder_with_other_uses_or_another_server_is_refused(server, tmp_path):
    assert "Another hpcgen serve" in refusal("serve", "--root", server.root, status=2)
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    assert "others may read it" in refusal("serve", "--root", tmp_path, status=2)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755


def test_every_address_of_the_api_needs_the_token(server):
    paths = server.api.get(f"{server.url}openapi.json").json()["paths"]
    requests = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(requests) > 15
    wrong = itertools.cycle(
        [{}, {"Authorization": "Bearer x"}, {"Cookie": f"token={server.token}"}]
    )
    for (method, path), headers in zip([*requests, ("GET", "/openapi.json")], wrong, strict=False):
        address = path[1:].replace("{", "").replace("}", "")
        assert anonymous(server, method, address, headers=headers | TUS).status_code == 401, path
    assert server.token not in anonymous(server, "GET", "").text


def test_a_key_opens_only_one_jobs_files(server):
    first, second = (server.submit("pca", bfile={"path": "study"}) for _ in range(2))
    key = {"key": server.ended(first)["key"]}
    server.ended(second)
    for method, address, status in (
        ("GET", f"{first}/files/result.eigenval", 200),
        ("GET", f"{second}/files/result.eigenval", 401),
        ("GET", f"{first}/files/job.sh", 404),
        ("GET", first, 401),
        ("DELETE", f"{first}/archive", 401),
    ):
        assert anonymous(server, method, f"api/jobs/{address}", params=key).status_code == status


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_site_cannot_submit_a_job(server, headers):
    job = {"command": "pca", "options": {"bfile": {"path": "study"}}}
    answer = server.api.post("jobs", json=job, headers=headers)
    assert answer.status_code == 403
    asked = headers | {"Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in server.api.options("jobs", headers=asked).headers


def test_no_option_names_a_file_outside(server, data, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("s0 s0\n")
    (data / "link.txt").symlink_to(secret)
    (data / "folder").symlink_to(tmp_path)
    study = {"path": "study"}
    for path in str(secret), f"../{tmp_path.name}/secret.txt", "link.txt", "folder/secret.txt":
        for address in "jobs", "forecast", "inspect":
            answer = server.ask("lmm", address, bfile=study, pheno={"path": path})
            assert (answer.status_code, answer.json()["field"]) == (403, "pheno"), path
    for given in str(secret), [str(secret)], {"upload": "../token"}, {"job": "..", "file": "token"}:
        assert server.ask("lmm", bfile=study, pheno=given).status_code in (400, 422)
    for command, option in ("lmm", "out"), ("smurf cv", "config"), ("smurf train", "model"):
        assert server.ask(command, **{option: study}).status_code == 422
    assert server.ask("lmm", bfile=study, chr=f"--keep={secret}").status_code == 422
    assert server.ask("convert", bfile=study).status_code == 422

    assert server.api.get("data", params={"folder": str(data / "folder")}).status_code == 403
    listed = server.api.get("data", params={"folder": str(data)}).json()["entries"]
    assert not {"link.txt", "folder"} & {entry["name"] for entry in listed}


def test_nor_does_a_file_beside_one_that_is_named(server, data, tmp_path):
    for ending in "bed", "bim":
        (data / f"partial.{ending}").symlink_to(data / f"study.{ending}")
    (tmp_path / "other.fam").write_bytes((data / "study.fam").read_bytes())
    (data / "partial.fam").symlink_to(tmp_path / "other.fam")
    assert server.ask("pca", bfile={"path": "partial"}).status_code == 403


def test_the_servers_own_folder_is_no_data_even_within_a_data_folder(tmp_path):
    with Server(tmp_path / "root", "--data-dir", tmp_path) as server:
        assert server.ask("similarity", matrix={"path": "root/token"}).status_code == 403


@pytest.mark.parametrize("kind", ["link", "virtual", "storage"])
@pytest.mark.one_in(3)
def test_an_hdf5_file_that_draws_on_another_is_refused(server, tmp_path, kind):
    other = tmp_path / "other.h5"
    with h5py.File(other, "w") as file:
        file["values"] = np.ones(8)
    with h5py.File(tmp_path / "matrix.txt", "w", userblock_size=512) as file:
        group = file.create_group("inner")
        if kind == "link":
            group["values"] = h5py.ExternalLink(other, "values")
        elif kind == "storage":
            group.create_dataset("values", (8,), "u1", external=[(other, 0, 8)])
        else:
            layout = h5py.VirtualLayout((8,), float)
            layout[:] = h5py.VirtualSource(other, "values", (8,))
            group.create_virtual_dataset("values", layout)
    answer = server.ask("similarity", matrix=server.upload(tmp_path / "matrix.txt"))
    assert (answer.status_code, "draws on other files" in answer.text) == (403, True)


def test_names_stay_text_in_the_script_and_in_headers(server, data, tmp_path):
    name = "../$(touch made) `touch made`;\"'\r\nX-Added: 1.csv"
    trait = "y';touch made;'$(touch made)"
    lines = (data / "study.fam").read_text().splitlines()
    rows = [f"{line.split()[1]}\t{k % 7}" for k, line in enumerate(lines)]
    (tmp_path / "y").write_text("\n".join([f"IID\t{trait}", *rows]))
    table = server.upload(tmp_path / "y", name)
    headers = server.api.head(f"uploads/{table['upload']}", headers=TUS).headers
    assert "X-Added" not in headers

    job = server.ended(server.submit("lmm", bfile={"path": "study"}, pheno=table, pheno_name=trait))
    assert not list(server.root.rglob("made"))
    words = job["command_line"].replace("hpcgen", r"printf '%s\0'", 1)
    done = subprocess.run(["sh", "-c", words], cwd=tmp_path, capture_output=True, check=True)
    assert {name.removeprefix("../"), trait} <= set(done.stdout.decode().split("\0"))

    report = server.api.get(f"jobs/{job['id']}/files/result.html")
    assert report.headers["Content-Security-Policy"].startswith("sandbox")
    assert (
        "attachment"
        in server.api.get(f"jobs/{job['id']}/files/result.log").headers["Content-Disposition"]
    )


def test_the_limits_of_size(server):
    assert server.api.post("jobs", content=b" " * (guards.MOST_BODY_BYTES + 1)).status_code == 413
    assert server.api.post("jobs", content=iter([b"{}"])).status_code == 411
    assert server.create(2**50).status_code == 413
    assert server.create(2**43).status_code == 507


def test_wrong_tokens_are_slowed_and_those_with_the_right_one_are_not(tmp_path):
    with Server(tmp_path / "root") as server:
        wrong = {"Authorization": "Bearer x"}
        n_tries = 2 * guards.WRONG_TOKENS_A_MINUTE
        statuses = [server.api.get("jobs", headers=wrong).status_code for _ in range(n_tries)]
        assert set(statuses[: guards.WRONG_TOKENS_A_MINUTE]) == {401}
        assert 429 in statuses
        assert server.api.get("jobs").status_code == 200


def test_an_allowance_runs_out_and_comes_back(monkeypatch):
    now = 0.0
    monkeypatch.setattr(guards.time, "monotonic", lambda: now)
    allowance = guards._Allowance(guards.REQUESTS_A_MINUTE)
    for _ in range(guards.REQUESTS_A_MINUTE):
        allowance.spend()
    with pytest.raises(Refusal, match="12,000"):
        allowance.spend()
    now = 1.0
    allowance.spend()
