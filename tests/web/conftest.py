"""One server for each module's tests, with a data folder that has a study."""

import pytest

from tests.support import random_study, run, write_fileset
from tests.web.serving import Server


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """It has the fileset `study`, and `direct.tsv` from a search of it on the command line."""
    folder = tmp_path_factory.mktemp("data")
    study = write_fileset(folder / "study", *random_study(300, 200, seed=1))
    run("epistasis", "--bfile", study, "--top", 20, "--out", folder / "direct")
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, data):
    with Server(tmp_path_factory.mktemp("server") / "root", "--data-dir", data) as started:
        yield started
