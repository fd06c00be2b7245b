"""Jobs, from their submission to their files, on this machine and through schedulers."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from hpcgen.api import commands
from tests.support import BIN, ROOT, random_study, run, write_fileset
from tests.web.serving import TUS, Server, until

STUDY = {"path": "study"}
LONG = {"bfile": {"path": "long"}, "order": 3, "top": 20, "threads": 1, "nominal": True}


@pytest.fixture(scope="module")
def long_result(data):
    """The table of a search that takes some seconds."""
    study = write_fileset(data / "long", *random_study(1100, 4000, seed=2))
    run("epistasis", "--bfile", study, "--order", 3, "--top", 20, "--nominal", "--out", study)
    return (data / "long.tsv").read_bytes()


def test_a_job_from_its_forecast_to_its_deletion(server, data):
    assert "Time" in server.ask("epistasis", "forecast", bfile=STUDY).json()["forecast"]
    found = server.ask("epistasis", "inspect", bfile=STUDY).json()
    assert (found["n_samples"], found["n_variants"]) == (200, 300)

    job = server.ended(server.submit("epistasis", bfile=STUDY, top=20))
    assert job["command_line"] == f"hpcgen epistasis --bfile {data}/study.bed --top 20 --out result"
    assert job["id"] in [it["id"] for it in server.api.get("jobs").json()]
    archive = zipfile.ZipFile(io.BytesIO(server.api.get(f"jobs/{job['id']}/archive").content))
    assert archive.namelist() == job["files"]
    assert "result.html" in job["files"]
    assert archive.read("result.tsv") == (data / "direct.tsv").read_bytes()

    assert server.api.delete(f"jobs/{job['id']}").json()["state"] == "deleted"
    assert server.api.get(f"jobs/{job['id']}").status_code == 404
    assert not (server.root / "jobs" / job["id"]).exists()
    assert (data / "study.bed").exists()


def test_the_schema_and_the_forms_have_the_command_lines_options(server):
    schema = server.api.get(f"{server.url}openapi.json").json()["components"]["schemas"]
    offered = {it["title"]: it["properties"]["options"] for it in schema["JobRequest"]["oneOf"]}
    forms = server.api.get("forms").json()
    assert {form["command"] for form in forms["forms"]} == set(offered) >= set(commands.OPTIONS)
    assert offered["lmm"]["properties"]["maf"]["description"] == commands.OPTIONS["lmm"]["maf"].help
    for form in forms["forms"]:
        assert {*form["plain"], *form["values"]} <= set(forms["fields"][form["command"]])


def test_an_error_has_its_field_and_the_pages_words(server, tmp_path):
    answer = server.ask("lmm", bfile=STUDY, maf="much")
    assert (answer.status_code, answer.json()["field"]) == (422, "maf")
    (tmp_path / "y.csv").write_text("IID,y\ns0,1.5\ns1,2\ns2,3\n")
    options = {"bfile": STUDY, "pheno": server.upload(tmp_path / "y.csv"), "pheno_name": "z"}
    advice = server.ended(server.submit("lmm", **options), "failed")["advice"]
    assert advice["field"] in ("pheno", "pheno_name")
    assert "y.csv" in advice["text"]
    assert "--" not in advice["text"]
    assert "inputs/" not in advice["text"]


@pytest.mark.slow
def test_one_jobs_result_is_the_input_of_another(server):
    kinship = server.ended(server.submit("kinship", bfile=STUDY))["id"]
    server.ended(server.submit("lmm", bfile=STUDY, kinship={"job": kinship, "file": "result.h5"}))


@pytest.mark.slow
def test_a_job_is_cancelled_and_resumed_and_the_queue_waits(server, data, long_result):
    first = server.submit("epistasis", **LONG)
    files = [server.upload(data / f"study.{ending}") for ending in ("bed", "bim", "fam")]
    second = server.submit("pca", bfile=files)
    until(lambda: 0 < server.job(first)["progress"] < 1)
    assert (server.job(second)["state"], server.job(second)["place"]) == ("queued", 1)
    assert server.api.delete(f"uploads/{files[1]['upload']}", headers=TUS).status_code == 409

    assert server.api.delete(f"jobs/{first}").json()["state"] == "cancelled"
    server.ended(first, "cancelled")
    server.ended(second)
    server.api.post(f"jobs/{first}/resume").raise_for_status()
    server.ended(first)
    assert server.result(first) == long_result
    assert b"Resuming" in server.result(first, "result.log")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill the server", "kill both", "stop the server"])
def test_a_job_outlives_its_server(data, long_result, tmp_path, ending):
    with Server(tmp_path / "root", "--data-dir", data) as server:
        job_id = server.submit("epistasis", **LONG)
        waiting = server.submit("epistasis", bfile=STUDY, top=20)
        until(lambda: 0 < server.job(job_id)["progress"] < 1)
        server.stop() if ending == "stop the server" else server.kill()
        if ending == "kill both":
            server.kill_job(job_id)
        server.start()
        server.ended(job_id)
        assert server.result(job_id) == long_result
        n_starts = server.result(job_id, "result.log").count(b"hpcgen epistasis")
        assert n_starts == (1 if ending == "kill the server" else 2)
        server.ended(waiting)


@pytest.mark.parametrize("path", ["/tools/hpcgen/api/jobs", "/api/jobs"])
@pytest.mark.one_in(2)
def test_a_proxy_may_pass_the_prefix_on_or_take_it_off(tmp_path, path):
    with Server(tmp_path / "root", "--prefix", "/tools/hpcgen") as server:
        assert server.url.endswith("/tools/hpcgen/")
        assert server.api.get(f"http://{server.host}:{server.port}{path}").json() == []
        assert "/tools/hpcgen/api/uploads/" in server.create(5).headers["Location"]


THROUGH_A_SCHEDULER = """
import json, sys
from pathlib import Path
from tests.web.serving import Server
root, data, *options = sys.argv[1:]
with Server(Path(root), "--data-dir", data, *options) as server:
    job_id = server.submit("epistasis", bfile={"path": "study"}, top=20)
    server.kill()
    server.start()
    server.ended(job_id)
    assert server.result(job_id) == Path(data, "direct.tsv").read_bytes()
    assert json.loads(server.result(job_id, "result.json"))["ranks"] == 2
"""


def through_a_scheduler(wrapper, root, data, *options, **env):
    line = [*wrapper, sys.executable, "-c", THROUGH_A_SCHEDULER, root, data, *options]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | env
    return subprocess.run(line, env=env, capture_output=True, text=True, timeout=280)


@pytest.mark.slow
def test_a_job_runs_through_slurm(data, tmp_path):
    wrapper = [ROOT / "tests/cluster/with-slurm.sh"]
    options = "--scheduler=slurm", "--submit-options=--ntasks=2"
    done = through_a_scheduler(wrapper, tmp_path / "root", data, *options, SLURM_MPI_TYPE="pmi2")
    if done.returncode == 125:
        pytest.skip(f"SLURM cannot start: {done.stderr.splitlines()[-1]}")
    assert not done.returncode, done.stderr


PBS = {
    "qsub": """
        printf "localhost\\nlocalhost\\n" >nodes
        PBS_NODEFILE=$PWD/nodes sh job.sh >/dev/null 2>&1 &
        echo $!
    """,
    "qstat": """
        if grep -qs "^State:.[RSD]" "/proc/$2/status"; then echo "job_state = R"
        else echo "qstat: Unknown Job Id $2" >&2; fi
    """,
}


@pytest.mark.slow
def test_a_job_runs_through_a_stand_in_for_pbs(data, tmp_path):
    for name, script in PBS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    options = "--scheduler=pbs", f"--launcher={BIN}/mpiexec"
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = through_a_scheduler([], tmp_path / "root", data, *options, PATH=path)
    assert not done.returncode, done.stderr
