"""Reports from Python, and the plain sentences that they open with."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen.api.functions.report import _in_memory
from hpcgen.reports import epistasis
from tests import relatives
from tests.support import slow

RANDOM = np.random.default_rng(0)
INBRED = 2 * RANDOM.binomial(1, 0.5, (120, 300))
TRAITS = pd.DataFrame(
    {
        "<i>height": INBRED[7] * INBRED[42] + RANDOM.normal(size=300),
        "noise": RANDOM.normal(size=300),
    }
)


def opening_of(result):
    page = hpcgen.report(result).html
    assert "<i>" not in page
    return html.unescape(re.search("In short</h2>(.*?)</section>", page, re.S)[1])


def test_a_search_names_its_trait_its_finding_and_the_next_step():
    text = opening_of(hpcgen.epistasis(INBRED, TRAITS, pheno_name="<i>height"))
    for words in "“<i>height” in 300 samples", "interaction is of 7 and 42", "--replicate":
        assert words in text
    text = opening_of(hpcgen.epistasis(INBRED, TRAITS, pheno_name="noise", top=5))
    assert "Nothing is significant" in text
    assert "--replicate" not in text


@pytest.mark.slow
def test_an_inflated_search_advises_a_mixed_model():
    copies, trait, deme = relatives.families(300, 20, 20, seed=1)
    text = opening_of(hpcgen.epistasis(copies, trait + 3 * deme, top=5))
    assert "may be too small" in text
    assert "--mixed" in text


@pytest.mark.slow
def test_few_variants_are_not_sent_to_a_mixed_model_that_they_cannot_have():
    copies, trait, deme = relatives.families(300, 20, 20, seed=1)
    text = opening_of(hpcgen.epistasis(copies[:90], trait + 3 * deme, top=5))
    assert "give a --kinship" in text


@pytest.mark.slow
def test_several_traits_open_with_their_model_and_their_verdicts():
    text = opening_of(hpcgen.epistasis(INBRED, TRAITS, all_traits=True, nominal=True))
    for words in "in 300 samples", "neither covariates", "retests for “<i>height”", "textbook":
        assert words in text


def test_lines_join_the_homozygotes_of_inbred_lines():
    result = hpcgen.epistasis(INBRED, TRAITS, pheno_name="<i>height", top=1)
    figures = dict(it.figure for it in epistasis.report(_in_memory(result)).sections if it.figure)
    (axes,) = figures["cells"].axes
    lines = [bars.lines[0].get_ydata() for bars in axes.containers]
    means = TRAITS["<i>height"].groupby([INBRED[42], INBRED[7]]).mean().to_numpy()
    np.testing.assert_allclose(np.sort(lines, axis=None), np.sort(means), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        slow("epistasis", {"pheno": TRAITS, "all_traits": True, "top": 9}),
        slow("lmm", {"pheno": TRAITS, "all_traits": True}),
        slow("predict", {"pheno": TRAITS, "folds": 3}),
        slow("kinship", {"kinds": "a,aa"}),
        slow("similarity", {"metric": "ccc", "top": 30, "histogram": True, "modules": True}),
        ("pca", {"components": 2}),
    ],
)
def test_a_result_in_memory_has_the_report_of_its_files(tmp_path, function, options):
    getattr(hpcgen, function)(INBRED, out=tmp_path / "x", **options)
    of_files = hpcgen.report(tmp_path / "x")
    assert not (tmp_path / "x.html").exists()
    result = getattr(hpcgen, function)(INBRED, **options)
    page = hpcgen.report(result, out=tmp_path / "y")
    assert (tmp_path / "y.html").read_text() == page.html
    assert page.figures.keys() == of_files.figures.keys() != set()

    def paragraphs(it):
        return re.findall("<p>(.*?)</p>", it.html[: it.html.index("How this was made")])

    assert paragraphs(page) == paragraphs(of_files)
    assert html.escape(page.html) in result._repr_html_()


def test_a_dry_run_has_no_report():
    forecast = hpcgen.pca(INBRED, dry_run=True)
    assert forecast._repr_html_() is None
    with pytest.raises(hpcgen.UsageError, match="dry run"):
        hpcgen.report(forecast)
