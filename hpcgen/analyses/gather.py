"""hpcgen gather: the results of a job's phases, joined into the results of the whole job."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcgen.analyses.epistasis import top_hits
from hpcgen.analyses.epistasis.gathering import gather_epistasis
from hpcgen.analyses.similarity import histogram, modules
from hpcgen.analyses.similarity.options import ModuleOptions
from hpcgen.errors import InputError, UsageError
from hpcgen.io import plots
from hpcgen.io.text import reading
from hpcgen.jobs import TESTS, Counts
from hpcgen.run.context import RunContext
from hpcgen.run.on_root import run_on_root
from hpcgen.run.results import Outcome, Results
from hpcgen.runtime import phases
from hpcgen.runtime.parts import differences, has_plan
from hpcgen.runtime.phases import StoredPhase
from hpcgen.runtime.records import ExternalSorter
from hpcgen.units import counted

_OTHER_RESULTS = phases.SUFFIX, histogram.SUFFIX, top_hits.CLUMPS, plots.SUFFIX
_ENDINGS = *_OTHER_RESULTS, ".tsv", ".json", ".log", ".parts"
_MERGED_AT_ONCE = 2**17  # keys
_MOST_NAMED = 10  # missing phases


class _Phase(NamedTuple):
    prefix: str
    stored: StoredPhase

    @property
    def table(self) -> Path:
        return Path(f"{self.prefix}.tsv")


def gather(context: RunContext, typed: Sequence[Path], clustering: ModuleOptions) -> Outcome:
    """Join the phases that are named by their prefixes, or by any of their files."""
    prefixes = list(dict.fromkeys(map(_prefix_of, typed)))
    outputs = [context.path(suffix) for suffix in (".tsv", *_OTHER_RESULTS)]
    if clustering.modules:
        outputs.append(context.path(modules.SUFFIX))
    inputs = [Path(prefix + ending) for prefix in prefixes for ending in _ENDINGS]
    work = partial(_gather, context, prefixes, clustering)
    return run_on_root(context, lambda: outputs, lambda: inputs, work)


def _prefix_of(typed: Path) -> str:
    """Return a phase's --out, given that or the name of one of its files."""
    if Path(f"{typed}{phases.SUFFIX}").exists():
        return str(typed)
    return str(typed).removesuffix(next(filter(typed.name.endswith, _ENDINGS), ""))


def _gather(context: RunContext, prefixes: list[str], clustering: ModuleOptions) -> dict[str, Any]:
    # Check that these are all the phases of one job, and that their tables are as they left them.
    with context.stopwatch.timing("read"):
        by_number = _read_phases(prefixes)
        for phase in by_number.values():
            _check_table(phase)
    stored_phases = [phase.stored for phase in by_number.values()]
    first = by_number[1].stored
    counts = Counts()
    for stored in stored_phases:
        counts.update(stored.counts)
    if counts[TESTS] != first.more["n_tests"]:
        raise InputError(
            "These phases do not cover the job. Run them all with one release of hpcgen."
        )

    n_phase_rows = sum(len(stored.keys) for stored in stored_phases)
    share_kept = min(1, (first.top or n_phase_rows) / max(1, n_phase_rows))
    context.require_space(share_kept * sum(p.table.stat().st_size for p in by_number.values()))

    # Merge the tables' lines in the order of their exact scores, and join the other results.
    facts = first.more["facts"]
    if clustering.modules and "metric" not in facts:
        raise UsageError("--modules is for the phases of a similarity. Leave it out.")
    network = modules.Network(context, clustering, facts["way"]) if clustering.modules else None
    context.stand_for(facts.get("analysis"))
    with Results.publishing(context) as results:
        results.supersede(*_OTHER_RESULTS)
        sorter = ExternalSorter(context.scratch_folder(), _MERGED_AT_ONCE, first.top)
        keys = context.until_stopped(sorter.merged(stored.keys for stored in stored_phases))
        tables = {number: phase.table for number, phase in by_number.items()}
        table = results.draft(".tsv")
        n_rows = _merge_tables(tables, network.noting(keys) if network else keys, table)
        if shape := first.more.get("histogram"):
            histogram.write(results, histogram.Shape(*shape), counts)
        if facts.get("analysis") == "epistasis":
            facts = gather_epistasis(stored_phases, counts, n_rows, results)
        sizes = f"{counted(n_rows, 'row')} of {counted(len(by_number), 'phase')}"
        results.announce(f"Wrote {sizes} to {context.path('.tsv')}.")
        if network:
            facts |= network.write(results, _names_by_index(table, network.tuples).take)
        else:
            modules.warn_if_stale(context)
    totals = {"n_phases": len(by_number), "n_tests": counts[TESTS], "n_results": n_rows}
    return {"device": "cpu", **facts, **totals}


def _names_by_index(table: Path, tuples: np.ndarray) -> np.ndarray:
    """Return the names of an edge list's vectors, given the indices of each row's vectors."""
    from hpcgen.io import result_tables  # which needs pandas

    names = np.empty(tuples.max(initial=0) + 1, object)
    names[tuples] = result_tables.read(table).iloc[:, : tuples.shape[1]].to_numpy()
    return names


def _read_phases(prefixes: list[str]) -> dict[int, _Phase]:
    """Return the phases by number, if they are of one job and none is missing or repeated."""
    by_number: dict[int, _Phase] = {}
    for prefix in prefixes:
        phase = _Phase(prefix, _read_phase(prefix))
        first = next(iter(by_number.values()), phase)
        if changed := differences(first.stored.job, phase.stored.job):
            raise InputError(
                f"{prefix} and {first.prefix} are phases of different jobs (they differ in: "
                f"{', '.join(changed)}). Leave one out, or run it again with the other's options."
            )
        number = phase.stored.number
        if number in by_number:
            raise InputError(
                f"{by_number[number].prefix} and {prefix} are both phase {number}. Leave one out."
            )
        by_number[number] = phase

    n_phases = phase.stored.n_phases
    if n_absent := n_phases - len(by_number):
        absent = (str(number) for number in range(1, n_phases + 1) if number not in by_number)
        named = ", ".join(itertools.islice(absent, _MOST_NAMED))
        if n_absent > _MOST_NAMED:
            named += ", ..."
        raise InputError(
            f"Missing {counted(n_absent, 'phase')} of {n_phases:,}: {named}. "
            f"Run each with --phase I/{n_phases}, and name them all."
        )
    return by_number


def _read_phase(prefix: str) -> StoredPhase:
    path = Path(prefix + phases.SUFFIX)
    if path.exists():
        return StoredPhase.read(path)
    if has_plan(Path(f"{prefix}.parts")):
        raise InputError(f"{prefix} has not finished. Run its command again, and then gather.")
    raise InputError(f"There is no {path}, so {prefix} is no phase. Name only runs with --phase.")


def _check_table(phase: _Phase) -> None:
    with reading(phase.table):
        if phases.table_digest(phase.table) != phase.stored.table_digest:
            raise InputError(
                f"{phase.table} is not as its phase wrote it. Restore it, or move it away and "
                "run that phase again."
            )


def _merge_tables(tables: dict[int, Path], keys: Iterator[np.ndarray], out: Path) -> int:
    """Write for each key the next line of its phase's table, and return the number of rows."""
    offsets = dict.fromkeys(tables, 0)

    def take_lines(number: int, n_lines: int) -> list[bytes]:
        # A table is not kept open, since there may be thousands.
        with reading(tables[number]), tables[number].open("rb") as file:
            file.seek(offsets[number])
            lines = list(itertools.islice(file, n_lines))
        offsets[number] += sum(map(len, lines))
        return lines

    n_rows = 0
    with out.open("wb") as file:
        # A table of version 0.1.0 lacks the last column of today's, which is then left out of all.
        headers = {number: take_lines(number, 1)[0] for number in tables}
        header = min(headers.values(), key=len)
        file.write(header)

        def take_rows(number: int, n_rows: int) -> Iterator[bytes]:
            lines = take_lines(number, n_rows)
            if headers[number] == header:
                return iter(lines)
            return (line.rpartition(b"\t")[0] + b"\n" for line in lines)

        for batch in keys:
            numbers = batch["phase"].tolist()
            lines = {number: take_rows(number, n) for number, n in Counter(numbers).items()}
            file.writelines(next(lines[number]) for number in numbers)
            n_rows += len(numbers)
    return n_rows
