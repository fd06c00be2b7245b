"""The fixture that gives a test the inputs of the recorded commands."""

import shutil

import pytest

pytest.register_assert_rewrite("tests.released.recording")

from tests.released.recording import FOLDER  # noqa: E402


@pytest.fixture
def recorded_inputs(tmp_path, monkeypatch):
    """Work in a folder with copies of inputs/ and samples/, as the recorded commands did."""
    for name in ("inputs", "samples"):
        shutil.copytree(FOLDER / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
