"""Codes such as -999 are missing where they lie far from the other values, and only there."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcgen.errors import InputError
from hpcgen.io import covariates, traits
from tests.io.tables_of_samples import numbered, table

RANDOM = np.random.default_rng(0)
HEIGHT = RANDOM.normal(170, 8, 60).round(1)
YIELD = RANDOM.uniform(2000, 12000, 60).round(1)
CENTRED = RANDOM.normal(size=60).round(2)
STATUS = np.arange(60) % 2


def as_trait(values, missing=None):
    return traits.read(numbered(len(values)), table(y=values), None, missing, "quantitative").values


def as_covariate(values, missing=None):
    return covariates.read(numbered(len(values)), table(y=values), (), (), missing).values[:, 0]


@pytest.fixture(params=[as_trait, as_covariate])
def read(request):
    return request.param


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (HEIGHT, [-9, -99, -999, 999, 9999, -999.9, -2147483648]),
        (YIELD, [-9, -99, -999, 99999]),
        (CENTRED, [-9, -99, 99]),
        (STATUS, [9, 9]),
        (STATUS + 1, [9, -9, 99]),
    ],
)
def test_far_codes_are_missing(read, values, codes):
    assert_array_equal(read([*values, *codes]), [*values, *[np.nan] * len(codes)])


@pytest.mark.parametrize(
    "values",
    [
        range(20, 100),
        range(1, 10),
        [1, 3, 5, 7, 9] * 4,
        [1, 5, 9] * 4,
        [*YIELD, 9999],
        [0, 50, 99],
        [*YIELD, 888, 8888],
    ],
)
def test_nines_among_the_values_are_values(read, values):
    assert_array_equal(read(values), values)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([-12, -10, -8, -7, -3, -9], -9),
        ([*YIELD, *[9999] * 4], 9999),
        ([*range(20, 70), 99], 99),
        ([*[1, 2, 3, 4, 5] * 4, 9], 9),
        ([1, 2, 9] * 4, 9),
        ([0, 1, 1, 2, 3, 5, 8, 13, 21, 40, 99], 99),
        ([*HEIGHT, -888, -888], -888),
        ([*CENTRED, 9998], 9998),
    ],
)
def test_the_user_settles_a_doubtful_code(read, values, code):
    with pytest.raises(InputError, match=f"NA if it is real, or --missing-phenotype {code} if"):
        read(values)
    assert_array_equal(read(values, "NA"), values)
    assert_array_equal(read(values, str(code)), [np.nan if v == code else v for v in values])


def test_the_option_replaces_all_codes_and_the_advice_says_so(read, caplog):
    with pytest.raises(InputError, match="Write NA for -999"):
        read([-10, -9, -8, -999])
    assert_array_equal(read([-10, -9, -8, "NA"], "NA"), [-10, -9, -8, np.nan])
    assert_array_equal(read([-10, -9, -8, -999], "NA"), [-10, -9, -8, -999])
    assert "-999 is a value" in caplog.text


@pytest.mark.parametrize("status", [["1", "2"], ["no", "yes"]])
def test_a_status_with_nines_is_still_a_status(status):
    trait = traits.read(numbered(21), table(y=[*status * 10, 9]), None, None)
    assert trait.is_binary
    assert_array_equal(trait.values, [*[0, 1] * 10, np.nan])
