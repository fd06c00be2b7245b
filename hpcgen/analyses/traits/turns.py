"""What an analysis of one trait is given, so that it can take its turn in a run of several."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from hpcgen.data.options import StudyInputs
from hpcgen.data.study import Opened
from hpcgen.errors import HpcgenError, TraitError
from hpcgen.run.analysis import Analysis
from hpcgen.run.context import RunContext
from hpcgen.runtime.checkpoint import Checkpoint

T = TypeVar("T")
A = TypeVar("A", bound=Analysis)

MOST_TOGETHER = 32  # traits that an analysis may compute at once


class Shared:
    """What one trait's analysis leaves in memory for the next. All ranks make the same calls.

    A name holds one value at a time, with a key that says what it is of.
    """

    def __init__(self, n_traits: int = 1) -> None:
        self.n_traits = n_traits
        self._kept: dict[str, tuple[object, Any]] = {}

    def recall(self, name: str, key: object = None) -> Any:
        """Return the value that is kept under this name and key, or else None."""
        return self._kept[name][1] if self._has(name, key) else None

    def once(self, name: str, make: Callable[[], T], key: object = None) -> T:
        """Return a kept value, or else make it and keep it in place of any other of that name."""
        if not self._has(name, key):
            self.forget(name)  # first, so that the two are not in memory together
            self._kept[name] = key, make()
        return self._kept[name][1]

    def forget(self, name: str) -> None:
        self._kept.pop(name, None)

    def forget_all(self) -> None:
        self._kept.clear()

    def _has(self, name: str, key: object) -> bool:
        return name in self._kept and self._kept[name][0] == key


@dataclass(frozen=True)
class Turn:
    """One trait's place in a run. The defaults are those of a trait that is analysed alone."""

    name: str | None = None
    opened: Opened | None = None  # on the root
    pattern: int = 0  # which is the same for the traits that have values in the same rows
    shared: Shared = field(default_factory=Shared)

    @property
    def is_one_of_several(self) -> bool:
        return self.name is not None


@dataclass
class Member(Generic[A]):
    """One of the traits that are computed together."""

    analysis: A
    checkpoint: Checkpoint  # its own
    name: str | None = None  # None if it is analysed alone
    prefix: str = ""  # tells its arrays from the others' in a store that they share
    failure: HpcgenError | None = None

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Enclose a step of this trait alone. Among several, a fault of the trait is only noted."""
        if self.name is None:
            yield
            return
        try:
            with naming_warnings(self.name):
                yield
        except TraitError as error:
            self.failure = error


class TraitAnalysis(Analysis):
    """An analysis of one trait, whose constructor is a MakeAnalysis."""

    most_together: ClassVar[int] = 1

    @classmethod
    def compute_together(cls, members: Sequence[Member[Self]], shared: Checkpoint) -> None:
        """All ranks: do what compute() does, for up to most_together traits of the same samples."""
        for member in members:
            with member.attempt():
                member.analysis.compute(member.checkpoint)


MakeAnalysis = Callable[[RunContext, StudyInputs, Any, Turn], TraitAnalysis]


class _Naming(logging.Handler):
    """Rewrites each warning for the handlers after it. A filter would miss a child logger's."""

    def __init__(self, trait: str) -> None:
        super().__init__(logging.WARNING)
        self._trait = trait

    def emit(self, record: logging.LogRecord) -> None:
        record.msg = f"Trait {self._trait!r}: {record.getMessage()}"
        record.args = ()


@contextlib.contextmanager
def naming_warnings(trait: str) -> Iterator[None]:
    """Meanwhile, begin each warning with the name of the trait that it is about."""
    logger, handler = logging.getLogger("hpcgen"), _Naming(trait)
    logger.handlers.insert(0, handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
