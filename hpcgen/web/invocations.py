"""Turns a request's options into the arguments of a command, and the links that those name."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpcgen.options import Option, as_text, flag_of, parse_value
from hpcgen.web.refusals import Refusal
from hpcgen.web.sources import PYTHON, Source, Sources

HPCGEN = *PYTHON, "-m", "hpcgen"
INPUTS = "inputs"  # the folder of the links
PREFIX = "result"

_MOST_TEXT = 20_000  # characters of an option's value
_MOST_FILES = 500  # of one option
_LONGEST_NAME = 50  # characters of a link's name, each of which may take four bytes


@dataclass
class Invocation:
    """A command that is ready to run in any folder. It is stored as JSON."""

    arguments: list[str]  # after `hpcgen`
    typed: list[str]  # the same, with the files as their user knows them
    links: dict[str, str] = field(default_factory=dict)  # the real paths, by the links' paths
    keywords: dict[str, str] = field(default_factory=dict)  # the first option of each link

    @classmethod
    def of(
        cls, command: str, declared: dict[str, Option], options: dict[str, Any], sources: Sources
    ) -> "Invocation":
        """Return the invocation of a command, or raise if an option is wrong on its own."""
        invocation = cls(command.split(), command.split())
        for keyword, value in options.items():
            with _blaming(keyword):
                if keyword not in declared:
                    raise Refusal(422, f"{command} has no option {keyword!r} here.")
                if value is None or value is False or value == []:
                    continue
                if declared[keyword].names_a_file:
                    invocation._add_files(keyword, declared[keyword], value, sources)
                else:
                    invocation._add_value(keyword, declared[keyword], value)
        return invocation

    @property
    def command_line(self) -> str:
        """What does the same in a terminal, in a folder that has the uploaded files."""
        return shlex.join(["hpcgen", *self.typed, "--out", PREFIX])

    def link_into(self, folder: Path, sources: Sources) -> None:
        """Check the files again, since a data folder may have changed, and make their links."""
        shutil.rmtree(folder / INPUTS, ignore_errors=True)
        for link, path in self.links.items():
            with _blaming(self.keywords[link]):
                real = sources.vetted(Path(path), os.path.basename(link))
            (folder / link).parent.mkdir(parents=True, exist_ok=True)
            (folder / link).symlink_to(real)

    def _add_value(self, keyword: str, details: Option, value: Any) -> None:
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | int | float) for item in items):
            raise Refusal(422, "Give text, a number or a list of those.")
        text = as_text(value, details.separator)
        if len(text) > _MOST_TEXT or not text.isprintable() or text.startswith("--"):
            raise Refusal(
                422, f"Give one line of at most {_MOST_TEXT:,} characters, and no option."
            )
        if value is True and details.bare_value:
            text = details.bare_value
        try:
            parse_value(details, text if details.parse else value)
        except ValueError as error:
            raise Refusal(422, f"{error}.") from None

        flag = flag_of(keyword)
        self.arguments.append(f"{flag}={text}" if details.parse else flag)
        self.typed += [flag, text] if details.parse else [flag]

    def _add_files(self, keyword: str, details: Option, value: Any, sources: Sources) -> None:
        if isinstance(value, list) and len(value) > _MOST_FILES:
            raise Refusal(422, f"Give at most {_MOST_FILES} files.")
        groups = sources.of_option(keyword, value)
        if len(groups) > 1 and not details.may_repeat:
            raise Refusal(422, "Give one file.")
        for group in groups:
            link = self._link(keyword, group)
            self.arguments.append(f"{flag_of(keyword)}={link}")
            typed = group[0].typed
            if link.startswith(f"{INPUTS}/.") and not os.path.isabs(typed):  # its name is taken
                typed = f"{Path(link).parent.name[1:]}/{typed}"
            self.typed += [flag_of(keyword), f"./{typed}" if typed.startswith("-") else typed]

    def _link(self, keyword: str, group: list[Source]) -> str:
        """Note the links of a file and its companions, in a folder where their names are free."""
        names = _safe_names([source.name for source in group])
        number = 1
        while True:
            folder = INPUTS if number == 1 else f"{INPUTS}/.{number}"
            links = {
                f"{folder}/{name}": str(it.path) for name, it in zip(names, group, strict=True)
            }
            if all(self.links.get(link, path) == path for link, path in links.items()):
                break
            number += 1
        self.links |= links
        self.keywords = dict.fromkeys(links, keyword) | self.keywords
        return next(iter(links))


def _safe_names(names: list[str]) -> list[str]:
    """Return names that are one plain word each, and that keep their endings and common stem."""
    plain = [re.sub(r"[^\w.+-]", "_", name).lstrip(".-") or "file" for name in names]
    n_cut = max(0, len(plain[0]) - _LONGEST_NAME)
    return [f"_{name[n_cut:]}" if n_cut else name for name in plain]


@contextlib.contextmanager
def _blaming(keyword: str) -> Iterator[None]:
    """Give any refusal the option that it is about."""
    try:
        yield
    except Refusal as refusal:
        refusal.field = keyword
        raise
