"""The manual's `sh` and `python` blocks run as written. `shell` blocks need a cluster or a peer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import BIN, ROOT, slow

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_PAGES = "README.md", "CHANGELOG.md", "epistasis.md", "p-values.md"


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize(
    "page",
    [page if page.name in QUICK_PAGES else slow(page) for page in filter(blocks, PAGES)],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_a_pages_commands_run_in_order(page, tmp_path):
    if (
        "/usr/share/doc/gemma" in page.read_text()
        and not Path("/usr/share/doc/gemma/example").exists()
    ):
        pytest.skip("gemma-doc is absent")
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    for language, code in blocks(page):
        program = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*program, "-c", code], cwd=tmp_path, env=env, capture_output=True, timeout=400
        )
        assert not done.returncode, code + done.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]
