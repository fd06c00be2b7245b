"""hpcgen report, on each analysis."""

import base64
import shutil
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from hpcgen.io import plots
from hpcgen.reports import smurf
from tests import examples
from tests.support import random_study, refusal, run, write_fileset

MARKUP = "<script>$\\x$&lt;"
TAGS = {
    *"html head meta style title body h1 h2 p dl div dt dd section pre".split(),
    *"figure img figcaption table tr th td".split(),
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/png;base64,")
            self.images.append(base64.b64decode(source))

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """Every name has markup in it."""
    monkeypatch.chdir(tmp_path)
    write_fileset("study", *random_study(120, 36, seed=1, missing=0.02, maf=(0.3, 0.5)))
    for path, start in (tmp_path / "study.bim", "\tv"), (tmp_path / "study.fam", " s"):
        path.write_text(path.read_text().replace(start, start + MARKUP))
    examples.write(examples.table_of(400).rename(columns={"a": MARKUP}))


@pytest.mark.parametrize(
    ("command", "figures", "text"),
    [
        ("epistasis --bfile study --test linear --top 50", "cells map qq", MARKUP),
        ("epistasis --bfile study --order 3 --chr 1 --top 5", "cells map", "LOGBF"),
        ("epistasis --bfile study --p-max 1e-99", "qq", "No row passes"),
        (
            "similarity --bfile study --metric ccc --way 3 --histogram",
            "groups histogram kept",
            MARKUP,
        ),
        ("similarity --bfile study --metric ccc --threshold 2", "", "No rows"),
        ("kinship --bfile study --kinds a,d --format csv", "components heatmap kinds", MARKUP),
        ("lmm --bfile study", "manhattan qq variance", MARKUP),
        ("lmm --bfile study --no-scan", "variance", "linear approximation"),
        (
            "smurf tune --data table.tsv --fold fold --parts 1,2 --trees 2",
            "curves importances tuning",
            "Folds",
        ),
    ],
)
@pytest.mark.one_in(2)
def test_a_page_stands_alone_and_keeps_names_as_text(tmp_path, command, figures, text):
    run(*command.split(), "--out", "x")
    (moved := tmp_path / "elsewhere").mkdir()
    for path in tmp_path.glob("x.*"):
        shutil.move(path, moved)
    before = {path: path.read_bytes() for path in moved.iterdir()}
    assert not run("report", "x", cwd=moved).stderr
    page, images = Page(moved / "x.html"), sorted(moved.glob("x.*.png"))
    assert " ".join(path.suffixes[0][1:] for path in images) == figures
    assert sorted(page.images) == sorted(path.read_bytes() for path in images)
    assert page.tags <= TAGS
    assert text in page.text
    assert f"hpcgen {command}" in page.text
    assert before == {path: path.read_bytes() for path in before}


def test_what_is_no_result(tmp_path):
    assert "x.json" in refusal("report", "x")
    run("convert", "--bfile", "study", "--out", "x")
    assert "not the summary of an analysis" in refusal("report", "x")
    run("lmm", "--bfile", "study", "--out", "x")
    (tmp_path / "x.plots.h5").unlink()
    assert "There is no x.plots.h5" in run("report", "x.tsv").stderr
    (tmp_path / "x.tsv").write_text("CHR\tP\n1\tlow\n")
    assert "x.tsv is not as hpcgen wrote it" in refusal("report", "x")


def test_the_plotted_kinship_is_an_excerpt(tmp_path):
    write_fileset("study", *random_study(20, 1300, seed=1))
    run("kinship", "--bfile", "study", "--kinds", "a,d", "--out", "x")
    stored = plots.read(tmp_path / "x.plots.h5")
    with h5py.File("x.h5") as file:
        for kind, step in ("a", 1), ("d", 4):
            whole = file[f"kinship/{kind}"][:].astype(np.float32)
            np.testing.assert_array_equal(stored[f"kinship_{kind}"], whole[::step, ::step])


def test_the_areas_under_the_curves_are_the_metrics():
    counts = np.array([[50, 2, 7, 0, 1, 1, 0], [0, 1, 0, 3, 0, 2, 0]])

    rows, weights = np.nonzero(counts), counts[counts > 0]
    (recall, precision), (false, true) = (
        axes.lines[0].get_data() for axes in smurf._curves(counts, "cv").figure[1].axes
    )
    assert np.diff(recall) @ precision[1:] == pytest.approx(
        average_precision_score(*rows, sample_weight=weights)
    )
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(*rows, sample_weight=weights))
