"""Covariates are read as quantities or categories from any number of tables, and are checked."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcgen.data.covariates import Covariates, read_table
from hpcgen.data.options import Adjustment, MainInput, StudyInputs
from hpcgen.data.qc import Remaining
from hpcgen.errors import InputError
from hpcgen.io import covariates
from hpcgen.io.sample_columns import Column
from tests.io.tables_of_samples import numbered, table, text

N = 160
RANDOM = np.random.default_rng(1)
NOISE = RANDOM.normal(size=N)
BATCH = RANDOM.integers(1, 7, N)
YEAR = RANDOM.integers(1940, 1970, N)
DATES = pd.to_datetime(["2021-03-01", "2021-03-14", "2020-12-31", "2021-07-04"])


def read(*tables, n=4, wanted=(), categorical=(), numeric=()):
    return covariates.read(numbered(n), tables, wanted, categorical, None, numeric)


def column(cells, separator="\t", **options):
    return read(table(separator=separator, x=cells), n=len(cells), **options).values[:, 0]


def basis(trait, *tables, is_logistic=False, **options):
    inputs = StudyInputs(MainInput("bfile", ()), adjustment=Adjustment(tables, **options))
    found = Covariates(
        read_table(numbered(N), inputs, None), Remaining("sample", N, Path("genotypes"))
    )
    return found.basis(np.asarray(trait, float), is_logistic)


def assert_spans(found, *columns):
    expected = np.linalg.qr(np.column_stack([np.ones(N), *columns]))[0]
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize(
    "format",
    "%Y-%m-%d|%Y/%m/%d|%d.%m.%Y|%m/%d/%Y|%m/%d/%y|%d-%b-%y|%B %d, %Y|%d%b%Y|%Y%m%d|"
    "%Y-%m-%d %H:%M:%S|%Y-%m-%dT%H:%M+02:00|%m/%d/%Y %I:%M %p".split("|"),
)
def test_dates_are_days(format):
    days = column([*DATES.strftime(format), "NA", -999])
    assert_array_equal(days - days[0], [*(DATES - DATES[0]).days, np.nan, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2021", "03/02/2021", "05/06/2021"], "either way round"),
        (["2021-03-01", "2021-03-02", "soon"], "line 4.* not a date"),
        (["1/14/55", "1/15/75", "2/16/60"], "century"),
        (["1-Mar", "2-Mar", "5-Apr"], "part of a date"),
        (["12%", "15%", "9.5%"], "looks like an amount"),
        (["1", "2", "x"], "'x' is not a number"),
    ],
)
def test_unclear_quantities_are_refused_unless_they_are_categories(cells, message):
    with pytest.raises(InputError, match=f"{message}.*--categorical"):
        column(cells)
    assert sorted(column(cells, categorical=("x",))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["45,001", "120,500", "950"], "\t", [45001, 120500, 950]),
        (['"1,234"', '"5,678"', "20"], ",", [1234, 5678, 20]),
        (["1,234.5", "12,34,567", "2.5"], "\t", [1234.5, 1234567, 2.5]),
        (["1.234,5", "2.000", "7,5"], ";", [1234.5, 2000, 7.5]),
        (["1.234.567", "2.000", "7"], ";", [1234567, 2000, 7]),
        (["1 234,5", "2\N{NO-BREAK SPACE}000", "7,5"], ";", [1234.5, 2000, 7.5]),
        (["1'234", "12'000.5", "7"], "\t", [1234, 12000.5, 7]),
        (["1,234", "0,5", "7"], "\t", [1.234, 0.5, 7]),
    ],
)
def test_thousands_are_quantities(cells, separator, expected):
    assert_array_equal(column(cells, separator), expected)


@pytest.mark.parametrize(
    ("cells", "separator", "cured"),
    [
        (["1,234", "5,678", "2"], "\t", ["1.234", "5.678", "2"]),
        (["1.234", "5.678", "987"], ";", ["1234", "5678", "987"]),
        (["1.234", "5.678", "987"], ";", ["1.2340", "5.6780", "987"]),
    ],
)
def test_a_mark_that_could_be_either_is_refused(cells, separator, cured):
    with pytest.raises(InputError, match="separator of thousands"):
        column(cells, separator)
    assert_array_equal(column(cured, separator), np.array(cured, float))


def test_words_cannot_be_numeric():
    with pytest.raises(InputError, match="out of --numeric"):
        column(["a", "b"], numeric=("x",))


def test_all_tables_give_their_columns():
    first = table("a", age=[30, 40, 50, 60], pc=[1, 2, 3, 4])
    second = text("Taxa,site,age,pc|s3,x,60,5|s2,y,50,6|s1,x,40,7|s0,y,30,8", "b")
    found = read(first, second)
    assert found.names == ["a:age", "a:pc", "site", "b:pc"]
    assert_array_equal(found.values.T, [[30, 40, 50, 60], [1, 2, 3, 4], [1, 0, 1, 0], [8, 7, 6, 5]])
    assert read(first, second, wanted=("site", "b:pc")).names == ["site", "b:pc"]
    with pytest.raises(InputError, match=r"one of: age, pc\. .* one of: site, age, pc"):
        read(first, second, wanted=("sex",))


def test_columns_with_no_header_are_named_by_number():
    tables = text("s0 s0 7|s1 s1 9", "a"), text("s0 s0 0.5|s1 s1 2", "b")
    found = read(*tables, n=2, categorical=("a:3",))
    assert_array_equal(found.values, [[0, 0.5], [1, 2]])


def test_repeated_covariates_are_never_to_be_deleted():
    with pytest.raises(InputError, match=r"line 4: sample 's0' .* the mean"):
        read(text("IID age|s0 30|s1 5|s0 40"))
    with pytest.raises(InputError, match="only where the trait does too"):
        read(text("IID site|s0 a|s0 b"))
    assert_array_equal(read(text("IID age|s0 35|s1 5|s1 5|s0 NA"), n=2).values, [[35], [5]])


def test_the_user_settles_numbers_that_fit_as_categories():
    trait = NOISE + np.array([0, 2, -1, 2, -2, 1, 0])[BATCH]
    batches = table(batch=BATCH)
    with pytest.raises(InputError, match=r"--categorical batch .* --numeric batch"):
        basis(trait, batches)
    assert_spans(basis(trait, batches, numeric=("batch",)), BATCH)
    indicators = (BATCH == level for level in range(2, 7))
    assert_spans(basis(trait, batches, categorical=("batch",)), *indicators)


def test_numbers_that_fit_as_slopes_are_quantities():
    assert_spans(basis(NOISE, table(dose=BATCH)), BATCH)
    assert_spans(basis(NOISE + 3 * BATCH, table(dose=BATCH)), BATCH)
    curved = NOISE + (BATCH - 3.5) ** 2
    assert_spans(basis(curved, table(dose=BATCH, square=BATCH**2)), BATCH, BATCH**2)


def test_the_powers_of_a_year_are_not_collinear():
    found = basis(NOISE, table(a=YEAR, b=YEAR**2, c=YEAR**3))
    assert_spans(found, *((YEAR - 1955) ** k for k in (1, 2, 3)))


def test_the_advice_on_collinear_covariates_works():
    sums = table(a=YEAR**3, b=BATCH, c=YEAR**3 + 2 * BATCH)
    with pytest.raises(InputError, match=r"'c' is collinear .* --covar-name"):
        basis(NOISE, sums)
    assert_spans(basis(NOISE, sums, covar_name=("a", "b")), YEAR**3, BATCH)

    def powers(x):
        return table(a=x, b=x**2, c=x**3)

    with pytest.raises(InputError, match="centre it"):
        basis(NOISE, powers(YEAR + 0.5))
    assert basis(NOISE, powers(YEAR + 0.5 - 1955)).shape == (N, 4)


def test_the_only_covariate_is_left_out_with_its_table():
    with pytest.raises(InputError, match=r"constant.* by giving no --covar"):
        basis(NOISE, table(one=[1] * N))
    with pytest.raises(InputError, match=r"Most lack 'age': fill it in, or .* no --covar"):
        basis(NOISE, table(age=["NA"] * N))


def test_small_categories_can_be_merged_for_a_logistic_model():
    is_case = NOISE > 0
    sites = np.where(BATCH > 3, "north", "south")
    with pytest.raises(InputError, match=r"'rare', all are cases. Merge"):
        basis(is_case, table(site=np.where(NOISE > 1.5, "rare", sites)), is_logistic=True)
    assert basis(is_case, table(site=sites), is_logistic=True).shape == (N, 2)


ODD_CELLS = "NA . -9 -9.99 999 1e999 1e-3 1.234 987 +.5 5. 1-2 e 1_0 nan 2021.03.01 20210301 -0.0"


@given(st.lists(st.sampled_from([*ODD_CELLS.split(), *["0.25", "-1.5", "3"] * 9]), min_size=2))
@settings(max_examples=200)
def test_plain_decimals_are_read_as_any_other_column_is(cells):
    def outcome():
        try:
            return column(cells).tolist()
        except InputError as error:
            return str(error)

    quick = outcome()
    with mock.patch.object(Column, "plain_decimals", return_value=None):
        np.testing.assert_equal(np.array(quick), np.array(outcome()))
