"""Tables whose names or values resemble something else are read as they are meant, or refused."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcgen.errors import InputError
from hpcgen.io import covariates, example_sources, lists, matrices, relationships, traits
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.io.genotypes import TEXT
from hpcgen.io.in_memory import MatrixInMemory
from hpcgen.io.options import ReadingOptions
from hpcgen.io.ranges import Loci
from hpcgen.io.request import Request
from tests.io.tables_of_samples import numbered, table, text

RANDOM = np.random.default_rng(0)
LEVELS = RANDOM.gamma(2, 5, (40, 6)).round(2)
GENES = [f"G{i}" for i in range(40)]
TISSUES = ["liver", "brain", "heart", "lung", "skin", "blood"]


def save(folder, genes=GENES, columns=TISSUES, values=LEVELS, titles=(), separator="\t"):
    rows = [["gene", *columns], *([gene, *row] for gene, row in zip(genes, values, strict=True))]
    lines = [*titles, *(separator.join(map(str, row)) for row in rows)]
    (path := folder / "table").write_text("\n".join(lines))
    return path


def read(path, **options):
    matrix = matrices.read(path, Request(ReadingOptions(**options), path.parent))
    return np.concatenate([values for _, values in matrix.blocks])


def covariate(cells):
    return covariates.read(numbered(len(cells)), table(x=cells), (), (), None).values[:, 0]


@pytest.mark.parametrize("place", [0, 20, 39])
def test_a_gene_called_total_stays(tmp_path, place):
    genes = [*GENES[:place], "TOTAL", *GENES[place + 1 :]]
    path = save(tmp_path, genes)
    assert_array_equal(read(path), LEVELS)
    frame = MatrixInMemory("data", LEVELS, genes, TISSUES).arranged(ReadingOptions())
    assert frame.row_names == genes
    blocks = example_sources._TextTable(path, lambda _: None).blocks(["gene"], TISSUES)
    assert [gene for block in blocks for gene in block.texts["gene"]] == genes


def test_a_last_total_that_is_too_small_is_asked_about(tmp_path):
    path = save(tmp_path, [*GENES[:-1], "Total"])
    with pytest.raises(InputError, match="--ignore Total"):
        read(path)
    assert_array_equal(read(path, ignore=("Total",)), LEVELS[:-1])


@pytest.mark.parametrize("place", [0, 40])
@pytest.mark.parametrize("factor", [1, 3])
def test_a_total_goes_though_it_may_count_absent_rows(tmp_path, place, factor):
    values = np.insert(LEVELS, place, factor * LEVELS.sum(axis=0), axis=0)
    genes = [*GENES[:place], "Total", *GENES[place:]]
    assert_array_equal(read(save(tmp_path, genes, values=values)), LEVELS)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("pos", LEVELS[::-1, 0]),
        ("GC", RANDOM.uniform(0.3, 0.6, 40)),
        ("cM", np.linspace(0.5, 20, 40)),
    ],
)
def test_a_column_that_may_be_a_sample_or_annotation_is_asked_about(tmp_path, name, column):
    values = np.column_stack([column, LEVELS])
    path = save(tmp_path, columns=[name, *TISSUES], values=values)
    with pytest.raises(InputError, match=f"--ignore {name}"):
        read(path)
    assert_array_equal(read(path, ignore=(name,)), LEVELS)


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize("title", ["Note 7 of the export", "Plates{}7"])
def test_many_titles_are_skipped(tmp_path, separator, title):
    path = save(tmp_path, titles=[title.format(separator)] * 200, separator=separator)
    assert_array_equal(read(path), LEVELS)


def test_many_comments_above_traits_are_skipped():
    content = "# A note|" * 200 + "Taxa,y|s0,1.5|s1,2.5|s2,4"
    assert traits.read(numbered(3), text(content), None, None).values.tolist() == [1.5, 2.5, 4]
    with pytest.raises(InputError, match="line 204"):
        traits.read(numbered(3), text(content + "kg"), None, None)


def test_dates_in_words_are_days():
    days = covariate(["Mon 3rd Aug 2020", "Tue 1st Sept 2020", "Fri 2nd Oct 2020"])
    assert_array_equal(days - days[0], [0, 29, 60])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{weight} kg" for weight in range(50, 80)], "looks like an amount"),
        (["2021-03-01", "2021-03-05", "2021-04-01", "9999-12-31"], "not a date like the other"),
        (["1.250", "12.400", "870", "3.005"], "separator of thousands"),
    ],
)
def test_a_quantity_in_disguise_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        covariate(cells)


def test_a_second_column_of_numeric_ids_is_not_the_trait():
    rows = "|".join(f"{i} {i} {i / 4}" for i in range(1, 31))
    trait = traits.read(numbered(30, "", 1), text(f"Family Plant y|{rows}"), None, None)
    assert_array_equal(trait.values, np.arange(1, 31) / 4)


def listed(content):
    loci = Loci(Chromosomes(np.array(["1"] * 3, TEXT)), np.array([500, 1500, 2500]), False)
    return lists.read_variants(text(content), np.array(["a", "b", "c"], TEXT), loci).is_listed


@pytest.mark.parametrize(
    "content",
    [
        "1:1000..2000",
        "chr1:1,000\N{EN DASH}2,000",
        '"chr1:1,000-2,000"',
        "region,gene|chr1:1000-2000,ABC",
        "##gff-version 3|1\tensembl\tgene\t1000\t2000\t.\t+\t.\tID=x",
    ],
)
def test_ranges_as_browsers_and_annotations_write_them(content):
    assert listed(content).tolist() == [False, True, False]


def test_names_before_ranges_need_a_header():
    with pytest.raises(InputError, match="add a header"):
        listed("79501 1 1000 2000")
    assert listed("gene chr start end|79501 1 1000 2000").tolist() == [False, True, False]


def test_an_array_with_no_names_is_to_be_compared_with_the_genotypes():
    sample_info = numbered(3)
    for is_named, listing in (True, None), (False, Path("the index")):
        given = relationships.KinshipInMemory({"a": np.eye(3)}, sample_info.samples, is_named)
        assert given.open_matrices(sample_info)[0].wanted_listing == listing
