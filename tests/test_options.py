"""An option is declared once, and cannot be left out of the resume identity by accident."""

from dataclasses import dataclass

import pytest

from hpcgen import options
from hpcgen.errors import UsageError
from hpcgen.options import Resume, flag, option


@dataclass(frozen=True)
class Declared:
    cut_off: float = option(options.number(0, 1), "P", "", default=0.5, bare_value="0.1")
    columns: tuple = option(options.names, "A,B", "", default=(), may_repeat=True)
    pretty: bool = flag("", resume=Resume.MAY_CHANGE)
    added_without_a_thought: int = 7


def test_every_field_enters_the_identity_unless_it_is_marked():
    declared = options.parse_options(Declared, {"columns": "a,b", "pretty": True})
    assert options.resume_identity(declared) == {
        "--cut-off": 0.5,
        "--columns": ["a", "b"],
        "--added-without-a-thought": 7,
    }


@pytest.mark.parametrize(
    ("given", "value"), [("1/4", 0.25), (1e-8, 1e-8), (1, 1.0), (True, 0.1), (None, 0.5), (0, 0.0)]
)
def test_text_and_python_values_mean_the_same(given, value):
    assert options.parse_options(Declared, {"cut_off": given}).cut_off == value


def test_repeated_lists_are_joined():
    assert options.parse_options(Declared, {"columns": ["a,b", "c"]}).columns == ("a", "b", "c")


@pytest.mark.parametrize("given", ["nan", "inf", "2", "-0.1", "1/0", "", [0.1, 0.2]])
def test_a_wrong_value_is_refused_with_its_flag(given):
    with pytest.raises(UsageError, match="Invalid value for --cut-off"):
        options.parse_options(Declared, {"cut_off": given})
