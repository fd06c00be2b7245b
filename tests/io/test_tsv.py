"""Awkward text and numbers survive being written to a tab-separated table."""

import numpy as np
import pandas as pd

from hpcgen.io import tsv


def test_pandas_reads_back_awkward_text_and_numbers(tmp_path):
    texts = ['"a', "3'UTR", "#1", "-", "%s", "gi|5|"]
    values = np.array([1 / 3, np.nan, -0.0, 1e-300, 123456789.0, 2])
    tsv.write(tmp_path / "x", ["T", "V", "I"], [[texts, values, np.arange(6)]])
    table = pd.read_csv(tmp_path / "x", sep="\t")
    assert table["T"].tolist() == texts
    np.testing.assert_allclose(table["V"], values, rtol=5e-8)
    assert "-0" not in (tmp_path / "x").read_text()


def test_formulas_stay_text():
    cells = tsv.text_cells(["=1+1", "@SUM(A1)", "-5"])
    assert cells == ['"\'=1+1"', '"\'@SUM(A1)"', "-5"]
