"""Declares each option once, for the command line, the Python functions and the resume identity.

An option is a field of a frozen dataclass, made by option() or flag(). Its name is the keyword, and
with hyphens the command line's flag. Importing this module or any such dataclass is instant.
"""

import enum
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from hpcgen.errors import UsageError

T = TypeVar("T")

Parser = Callable[[str], Any]  # raises a ValueError that says what is wrong with the text


class Section(enum.Enum):
    """The headings of --help, in their order."""

    INPUT = "Input"
    MODEL = "Trait and model"
    FOLDS = "Folds"
    GENERAL = "Options"
    CLUMPS = "Clumps"
    PLINK = "PLINK's files"
    FILTERS = "Filters"
    RUNNING = "Output and running"


class Resume(enum.Enum):
    """How a resumed run is kept from mixing two values of an option."""

    SAME_VALUE = enum.auto()  # the value is part of the identity
    BY_FINGERPRINT = enum.auto()  # the analysis puts what it stands for there, such as a digest
    MAY_CHANGE = enum.auto()  # it has no effect on the saved work


@dataclass(frozen=True)
class Option:
    """How one option is parsed, shown and resumed."""

    parse: Parser | None  # None for a flag
    metavar: str | None
    help: str
    section: Section = Section.GENERAL
    resume: Resume = Resume.SAME_VALUE
    aliases: tuple[str, ...] = ()  # other flags for it
    environment: str | None = None  # the variable that holds its default
    bare_value: str | None = None  # what it means if it is given with no value
    may_repeat: bool = False  # the tuples that its occurrences give are then joined
    n_words: int = 1  # that follow it on the command line, and that the parser gets as a list
    separator: str = ","  # that stands between the items of a Python list

    @property
    def names_a_file(self) -> bool:
        return self.parse in (file, files, prefix)

    @property
    def names_data(self) -> bool:
        """Whether it names an input, a column or a list.

        If such an option is typed twice, the command line does not let the last value win silently.
        """
        return self.parse in (file, files, str, names) or self.metavar in ("LIST", "A,H,B")


class InMemory:
    """The base of the inputs that a Python program gives in the place of a file."""


def option(
    parse: Parser, metavar: str | None, help: str, default: Any = None, **details: Any
) -> Any:
    """Return the field for an option that takes a value. details are further fields of Option."""
    if default is MISSING:
        help += " [required]"
    return field(default=default, metadata={"option": Option(parse, metavar, help, **details)})


def flag(help: str, **details: Any) -> Any:
    """Return the field for an option that is only on or off."""
    return field(default=False, metadata={"option": Option(None, None, help, **details)})


def options_of(*classes: type) -> dict[str, Option]:
    """Return the options that some dataclasses declare, by keyword."""
    return {
        declared.name: declared.metadata["option"]
        for dataclass_ in classes
        for declared in fields(dataclass_)
        if "option" in declared.metadata
    }


def flag_of(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def parse_options(
    dataclass_: type[T], keywords: Mapping[str, Any], uses_environment: bool = True
) -> T:
    """Return a dataclass of options, parsed from those of the keywords that it declares.

    A keyword that is absent, None or False leaves the option at its default.
    """
    values = {}
    for declared in fields(dataclass_):  # type: ignore[arg-type]
        name = declared.name
        details = declared.metadata.get("option")
        if details is None:
            continue
        given = keywords.get(name)
        if given is None and details.environment and uses_environment:
            given = os.environ.get(details.environment) or None
        if given is not None and given is not False:
            try:
                values[name] = parse_value(details, given)
            except ValueError as error:
                raise UsageError(f"Invalid value for {flag_of(name)}: {error}.") from None
        elif declared.default is MISSING:
            advice = f"Add {flag_of(name)} {details.metavar}."
            if isinstance(details.parse, OneOf):
                advice = f"Choose from {details.parse}."
            raise UsageError(f"Missing option {flag_of(name)}. {advice}")
    return dataclass_(**values)


def parse_value(details: Option, given: Any) -> Any:
    """Return an option's value from text, or from any Python value that stands for that text."""
    if details.parse is None:
        if not isinstance(given, bool):
            raise ValueError(f"{given!r} is not True or False")
        return given
    if isinstance(given, InMemory):
        return (given,) if details.may_repeat else given
    if given is True and details.bare_value:
        return details.parse(details.bare_value)
    if details.may_repeat and _is_list(given):
        return tuple(item for occurrence in given for item in parse_value(details, occurrence))
    return details.parse(as_text(given, details.separator))


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_text(value: Any, separator: str = ",") -> str:
    """Return a Python value as it would be typed."""
    if _is_list(value):
        return separator.join(map(as_text, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and value.is_integer():  # so that top=1e6 works
        return f"{value:.0f}"
    return str(value)


def resume_identity(options: Any) -> dict[str, Any]:
    """Return by flag the value of every field of a dataclass that is not marked otherwise.

    A new option therefore cannot be forgotten. The values are as JSON gives them back.
    """
    identity = {}
    for declared in fields(options):
        details = declared.metadata.get("option")
        resume = details.resume if details else declared.metadata.get("resume", Resume.SAME_VALUE)
        if resume is Resume.SAME_VALUE:
            value = getattr(options, declared.name)
            if isinstance(value, Path):
                value = str(value)
            identity[flag_of(declared.name)] = list(value) if isinstance(value, tuple) else value
    return identity


def refuse_first(*faults: tuple[object, str]) -> None:
    """Raise a UsageError with the message of the first condition that holds."""
    for is_wrong, message in faults:
        if is_wrong:
            raise UsageError(message)


def file(text: str) -> Path:
    return Path(text)


def files(text: str) -> tuple[Path]:
    """Parse one occurrence of an option that names a file and may be repeated."""
    return (Path(text),)


def prefix(text: str) -> Path:
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{text!r} is a folder. Add the start of a file name, as in results/run1")
    return Path(text)


def names(text: str) -> tuple[str, ...]:
    """Parse the names of some columns, with commas between them."""
    return tuple(name.strip() for name in text.split(","))


@dataclass(frozen=True)
class OneOf:
    """A parser of a few words or numbers."""

    choices: Sequence[str | int]

    def __call__(self, text: str) -> Any:
        for choice in self.choices:
            if text == str(choice):
                return choice
        raise ValueError(f"{text!r} is not one of {self}")

    def __str__(self) -> str:
        return ", ".join(map(str, self.choices))


def whole_number(least: int, most: int | None = None) -> Parser:
    """Return a parser of a whole number in a range."""

    def parse(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            value = least - 1
        if value < least:
            raise ValueError(f"{text!r} is not a whole number of at least {least}")
        if most is not None and value > most:
            raise ValueError(f"{text!r} is above the limit of {most:,}")
        return value

    return parse


def number(
    least: float, most: float = math.inf, above_least: bool = False, below_most: bool = False
) -> Parser:
    """Return a parser of a finite number in a range, which may be written as 2/3."""
    allowed = f"above {least:g}" if above_least else f"of at least {least:g}"
    if math.isfinite(most):
        allowed += f" and below {most:g}" if below_most else f" and at most {most:g}"

    def parse(text: str) -> float:
        fraction = re.fullmatch(r"(\d{1,15})/([1-9]\d{0,14})", text)
        try:
            value = int(fraction[1]) / int(fraction[2]) if fraction else float(text)
        except ValueError:
            value = math.nan
        is_at_open_end = (above_least and value == least) or (below_most and value == most)
        if not math.isfinite(value) or not least <= value <= most or is_at_open_end:
            raise ValueError(f"{text!r} is not a finite number {allowed}")
        return value

    return parse


def whole_numbers(example: str, separator: str = ",") -> Parser:
    """Return a parser of as many positive whole numbers as the example has."""

    def parse(text: str) -> tuple[int, ...]:
        words = [word.strip() for word in text.split(separator)]
        are_sound = all(word.isdecimal() and 0 < int(word[:20]) < 2**31 for word in words)
        if not are_sound or len(words) != len(example.split(separator)):
            raise ValueError(
                f"{text!r} is not of the form {example}, with numbers from 1 to 2**31 - 1"
            )
        return tuple(map(int, words))

    return parse
