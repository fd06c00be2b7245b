"""The steps of a run of several traits, each of which gets an analysis of its own.

A trait's *gaps* are the rows in which it has no value, and its *pattern* is a number that it shares
with the traits that have the same gaps. The traits are taken in the order of their patterns, so
that those with the same samples follow each other and can reuse what Shared keeps.

In PREFIX.parts/, trait N has its work in the folder workN, and then its results in resultN. Traits
that are computed together also have a folder in common.
"""

import hashlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from hpcgen.analyses.traits import choosing, staging
from hpcgen.analyses.traits.staging import Staged
from hpcgen.analyses.traits.turns import (
    MakeAnalysis,
    Member,
    Shared,
    TraitAnalysis,
    Turn,
    naming_warnings,
)
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import GenotypeSource
from hpcgen.data.study import Opened
from hpcgen.errors import HpcgenError, InputError, UsageError
from hpcgen.io.text import quoted, quoted_list
from hpcgen.run import driver
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import RankResources
from hpcgen.run.results import Outcome, Results
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Identity, Layout, PartsFolder
from hpcgen.units import counted

log = logging.getLogger(__name__)


def run_traits(
    context: RunContext, make: MakeAnalysis, inputs: StudyInputs, options: Any
) -> Outcome:
    """Run an analysis of each trait, and join their results. All ranks call this."""
    comm = context.comm
    # The prototype refuses wrong options and names the files. It analyses no trait.
    prototype = make(context, inputs, options, Turn(name=""))
    with driver.starting(prototype) as (node, budget):
        run = _Run(context, make, inputs, options, prototype, node, budget)
        with context.stopwatch.timing("read"):
            run.read_traits()
        if context.options.dry_run:
            return run.forecast()

        for batch in run.batches():
            run.compute(batch)
        context.stopwatch.gather()

        outcome = comm.on_root(run.publish)
        comm.on_root(run.parts.remove)
        return outcome or Outcome()


class _Loaded(NamedTuple):
    """The analysis of a trait that has passed its checks."""

    name: str
    analysis: TraitAnalysis
    layout: Layout


@dataclass
class _Run:
    """Every rank has one, and calls all the methods that are not marked for the root."""

    context: RunContext
    make: MakeAnalysis
    inputs: StudyInputs
    options: Any
    prototype: TraitAnalysis
    node: Communicator
    budget: Budget

    # From read_traits() on.
    _names: list[str] = field(default_factory=list)
    _patterns: dict[str, int] = field(default_factory=dict)  # of each sound trait's gaps
    _shared: Shared = field(default_factory=Shared)
    _failures: dict[str, HpcgenError] = field(default_factory=dict)
    # These are filled only on the root.
    _opened: dict[str, Opened] = field(default_factory=dict)
    _staged: dict[str, Staged] = field(default_factory=dict)
    _ranks: list[RankResources] = field(default_factory=list)
    _has_parts: bool = False

    def read_traits(self) -> None:
        """Open the genotypes, and read all the traits in one pass over their table."""

        def read() -> tuple[list[str], dict[str, int], dict[str, HpcgenError]]:
            tables = "trait", "filters", "adjustment"
            held = {name: choosing.without_pipes(getattr(self.inputs, name)) for name in tables}
            self.inputs = replace(self.inputs, **held)
            self.options = choosing.without_pipes(self.options)

            source = GenotypeSource(self.context, self.inputs, keeps_conversion=True)
            fold_column = getattr(self.options, "fold", None)
            found = choosing.read(source.sample_info, self.inputs, fold_column)
            faults: dict[str, HpcgenError] = {}
            for name, trait in found.items():
                if isinstance(trait, InputError):
                    faults[name] = trait
                else:
                    self._opened[name] = Opened(source, trait)
            if self._opened:
                source.genotypes()  # whose conversion, and any fault in it, is no one trait's
            return list(found), choosing.patterns(found), faults

        self._names, self._patterns, faults = self.context.comm.from_root(read)
        self._shared = Shared(len(self._patterns))
        n_patterns = counted(len(set(self._patterns.values())), "set")
        log.info(
            "%s, with values in %s of samples.", counted(len(self._names), "trait"), n_patterns
        )
        self._failures |= faults

    def forecast(self) -> Outcome:
        """Return a dry run's outcome, which takes the first sound trait for them all."""
        first = next(filter(None, map(self._load, self._patterns)), None)
        if not first:
            raise self._total_failure()
        prepared = driver.prepare(first.analysis, first.layout, self.node, self.budget)
        one = driver.estimate(first.analysis, prepared)

        def for_all() -> Outcome:
            assert one
            self._report_failures()
            n_traits = len(self._names) - len(self._failures)
            each = f", for each of {counted(n_traits, 'trait')}"
            note = ", or less where traits share their samples"
            figures = one._replace(tests=one.tests + each, output=one.output + each, time_note=note)
            figures = figures._replace(seconds=n_traits * one.seconds)
            return driver.forecast(self.context, figures, self.budget.memory)

        return self.context.comm.on_root(for_all) or Outcome()

    def batches(self) -> Iterator[list[str]]:
        """Yield the traits that are computed together, which have the same gaps."""
        in_order = sorted(self._patterns, key=self._patterns.__getitem__)
        for _, group in itertools.groupby(in_order, self._patterns.__getitem__):
            while batch := list(itertools.islice(group, self.prototype.most_together)):
                yield batch

    def compute(self, names: list[str]) -> None:
        """Compute and stage the results of some traits, unless an earlier attempt has."""
        comm = self.context.comm
        batch = list(filter(None, map(self._load, names)))
        if not batch:
            return
        parts = self.parts
        results = comm.from_root(lambda: [self._open(parts, "result", trait) for trait in batch])
        if comm.from_root(partial(self._recall, batch, results)):
            return

        members = list(map(self._member, batch))
        shared = members[0].checkpoint
        if self.prototype.most_together > 1:
            # Other traits or data get another folder, since their tests are stored together.
            digest = hashlib.sha256(repr([folder.digest for folder in results]).encode())
            name = f"together{digest.hexdigest()[:16]}"
            shared = replace(shared, parts=comm.from_root(lambda: parts.subfolder(name)))
        with self.context.stopwatch.timing("compute"):
            type(self.prototype).compute_together(members, shared)

        for trait, member, folder in zip(batch, members, results, strict=True):
            if member.failure:
                self._failures[trait.name] = member.failure
            else:
                comm.on_root(partial(self._stage, trait, folder))
        for checkpoint in (shared, *(member.checkpoint for member in members)):
            checkpoint.parts.remove_together(comm)

    @cached_property
    def parts(self) -> PartsFolder:
        """The run's own folder, which is opened once a trait has passed its checks."""
        context = self.context

        def open_parts() -> PartsFolder:
            if not context.will_resume:
                context.outputs.drop_earlier_logs()
            identity = {
                "the command": f"{self.prototype.name} of several",
                "the traits": self._names,
            }
            return PartsFolder.open(context.parts_path, identity, {}, context.options.restart)

        self._has_parts = True
        return context.comm.from_root(open_parts)

    def publish(self) -> Outcome:
        """Root: join the traits' results, in the order in which they were named."""
        traits = {name: self._staged[name] for name in self._names if name in self._staged}
        if not traits:
            if self._has_parts:
                self.parts.remove()  # or it would stand in the way of the mended input
            raise self._total_failure()

        def write(results: Results) -> dict[str, Any]:
            rows = staging.join(self.context, results, traits)
            self._report_failures()
            by_name: dict[str, Any] = {
                name: {"error": str(it)} for name, it in self._failures.items()
            }
            by_name |= {name: it.facts | {"rows": rows[name]} for name, it in traits.items()}
            return {
                "n_tests": sum(staged.facts["n_tests"] for staged in traits.values()),
                "n_results": sum(staged.facts["n_results"] for staged in traits.values()),
                "traits": {name: by_name[name] for name in self._names},
                "failed_traits": [name for name in self._names if name in self._failures],
                "finding": self._finding(traits),
            }

        ranks = self._ranks or [RankResources("cpu", "", 1, 0)]  # if all were computed earlier
        return driver.publish(self.prototype, ranks, write)

    def _load(self, name: str) -> _Loaded | None:
        """Return a trait's analysis with its input read, or None if the trait has a fault."""
        turn = Turn(name, self._opened.get(name), self._patterns[name], self._shared)
        analysis = self.make(self.context, self.inputs, self.options, turn)
        try:
            with naming_warnings(name), self.context.stopwatch.timing("read"):
                analysis.load(self.budget)
        except (InputError, UsageError) as error:
            self._failures[name] = error
            log.info("Passing over %s: %s", quoted(name), error)
            return None
        return _Loaded(name, analysis, analysis.plan())

    def _open(self, parts: PartsFolder, kind: str, trait: _Loaded) -> PartsFolder:
        """Root: open one of a trait's two folders, and refuse one that is of other input."""
        number = self._names.index(trait.name) + 1

        def advise(stored: Identity, wanted: Identity) -> list[str]:
            return trait.analysis.resume_advice(stored, wanted) or [
                f"It is of the trait {quoted(trait.name)}. To compute that one again and keep the "
                f"others, delete result{number} and work{number} from {parts.path}."
            ]

        path, identity = parts.path / f"{kind}{number}", driver.identity_of(trait.analysis)
        return PartsFolder.open(path, identity, trait.layout, False, advise)

    def _recall(self, batch: list[_Loaded], folders: list[PartsFolder]) -> bool:
        """Root: take up the results of a batch, and return whether they are all there."""
        found = [Staged.recall(folder, self.context.launch.returns_results) for folder in folders]
        for trait, staged in zip(batch, found, strict=True):
            if staged:
                self._staged[trait.name] = staged
                log.info("Resuming from %s, which has the results.", staged.folder.path)
        return all(found)

    def _member(self, trait: _Loaded) -> Member:
        """Return a trait with its device, its threads and its checkpoint."""
        analysis, parts = trait.analysis, self.parts
        with naming_warnings(trait.name):
            prepared = driver.prepare(analysis, trait.layout, self.node, self.budget)
            self._ranks = prepared.ranks

            def begin() -> PartsFolder:
                driver.describe(analysis, prepared)
                work = self._open(parts, "work", trait)
                if work.is_new and (needs := analysis.disk_needs()):
                    self.context.require_space(driver.LEAST_DISK + needs.n_bytes, needs.cure)
                return work

            checkpoint = driver.checkpoint_in(
                self.context.comm.from_root(begin), analysis, prepared
            )
        return Member(analysis, checkpoint, trait.name, f"{self._names.index(trait.name)} ")

    def _stage(self, trait: _Loaded, folder: PartsFolder) -> None:
        if trait.name not in self._staged:
            with naming_warnings(trait.name):
                self._staged[trait.name] = Staged.write(trait.analysis, folder)
        log.info(
            "%s: %s", quoted(trait.name), self._staged[trait.name].facts.get("finding", "Done.")
        )

    def _report_failures(self) -> None:
        for name in filter(self._failures.__contains__, self._names):
            log.warning("The trait %s has no results. %s", quoted(name), self._failures[name])

    def _total_failure(self) -> HpcgenError:
        """Return the error of a run in which every trait has failed."""
        first = self._failures[self._names[0]]
        if all(str(error) == str(first) for error in self._failures.values()):
            return first
        return InputError(
            f"No trait can be analysed. The first is {quoted(self._names[0])}: {first}"
        )

    def _finding(self, traits: dict[str, Staged]) -> str:
        sentences = [f"Analysed {len(traits):,} of {counted(len(self._names), 'trait')}."]
        if failed := [name for name in self._names if name in self._failures]:
            sentences.append(f"There are no results for {quoted_list(failed)}.")
        tested = {
            name: staged.facts[key]
            for name, staged in traits.items()
            for key in ("n_significant", "n_significant_clumps")
            if key in staged.facts and staged.facts.get("bonferroni")
        }
        if significant := [name for name in tested if tested[name]]:
            sentences.append(
                f"Something is significant for {len(significant):,}, at the threshold of a single "
                f"trait: {quoted_list(significant)}."
            )
        elif tested:
            sentences.append("Nothing is significant.")
        return " ".join(sentences)
