"""Every `sh` and `python` block in the manual of version 0.1.0 still runs as it was written."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.recording import FOLDER
from tests.support import BIN, ROOT, exhaustive

MANUAL = json.loads((FOLDER / "manual.json").read_text())
GEMMA_DOC = "/usr/share/doc/gemma"
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable]}


@pytest.mark.slow
@pytest.mark.parametrize("page", [exhaustive(p) if p == "mice.md" else p for p in MANUAL])
def test_a_released_page_still_runs(page, tmp_path):
    blocks = MANUAL[page]
    needs_gemma = any(GEMMA_DOC in code for _, code in blocks)
    if needs_gemma and not Path(GEMMA_DOC, "example").exists():
        pytest.skip("gemma-doc is absent")

    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    for language, code in blocks:
        done = subprocess.run(
            [*INTERPRETERS[language], "-c", code],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            timeout=400,
        )
        assert not done.returncode, code + done.stderr.decode()
