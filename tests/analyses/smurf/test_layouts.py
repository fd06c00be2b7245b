"""Tables of examples with titles, annotation, totals and footnotes give the same features."""

import numpy as np
import pytest

from hpcgen.analyses.smurf.columns import Columns
from hpcgen.analyses.smurf.options import ExampleInput
from hpcgen.io import example_sources
from tests.examples import table_of

TABLE = table_of(30).drop(columns="fold")


def read(path, model_features=None):
    source = example_sources.open_source(path, lambda _: None)
    columns = Columns.of(
        source, ExampleInput(path), model_features, needs_folds=True, began_with=lambda _: False
    )
    blocks = list(source.blocks(columns.texts, columns.features))
    ids = [name for block in blocks for name in block.texts[columns.roles["id"]]]
    return ids, columns.features, np.concatenate([block.features for block in blocks])


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Training set|||||||\n|||||||\n", ""),
        ("Training set, version 2\n", "Source: our lab, 2021\n"),
        ("## a comment\n" * 80, "Total|2|1|1|1|1|1|1\n|||||||\nDraft|||||||\n"),
    ],
    ids=["padded title", "title and source", "comments and total"],
)
def test_lines_around_the_table_are_skipped(tmp_path, separator, above, below):
    content = above + TABLE.to_csv(sep="|", index=False, na_rep="NA") + below
    (tmp_path / "x").write_text(content.replace("|", separator))
    np.testing.assert_equal(
        read(tmp_path / "x"), (list(TABLE.id), [*"abcdef"], TABLE.loc[:, "a":].to_numpy())
    )


def test_known_annotation_is_no_feature_unless_a_model_has_it(tmp_path):
    table = TABLE.rename(columns={"id": "variant_id", "a": "length"})
    for name, value in {"Description": "x", "ALT": "A", "REF": "C", "POS": 7, "#CHROM": 1}.items():
        table.insert(0, name, value)
    table.to_csv(tmp_path / "x", index=False)
    assert read(tmp_path / "x")[:2] == (list(TABLE.id), ["length", *"bcdef"])
    assert read(tmp_path / "x", ["POS", "b"])[1] == ["POS", "b"]
