"""hpcgen gather: the results of a job's phases, joined into those of the whole job."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcgen.analyses import histogram
from hpcgen.analyses.epistasis import top_hits
from hpcgen.analyses.epistasis.results import gather_epistasis
from hpcgen.analyses.options import Launch, RunOptions
from hpcgen.analyses.session import Session
from hpcgen.errors import InputError
from hpcgen.io import plots
from hpcgen.io.text import reading
from hpcgen.runtime import phases
from hpcgen.runtime.parts import has_plan
from hpcgen.runtime.phases import Phase
from hpcgen.runtime.records import ExternalSorter
from hpcgen.units import counted

log = logging.getLogger(__name__)

_OPTIONAL = histogram.SUFFIX, top_hits.CLUMPS, plots.SUFFIX
_ENDINGS = phases.SUFFIX, *_OPTIONAL, ".tsv", ".json", ".log", ".parts"
_MERGED_AT_ONCE = 2**17


def gather(launch: Launch, typed: Sequence[Path], options: RunOptions) -> None:
    """The root does the work, which the disk bounds; other ranks sleep."""
    session, prefixes = Session(launch, options), list(dict.fromkeys(map(_prefix, typed)))
    inputs = [Path(prefix + suffix) for prefix in prefixes for suffix in _ENDINGS]
    with session.claim([".tsv", phases.SUFFIX, *_OPTIONAL], inputs):
        launch.comm.on_root(lambda: _gather(session, prefixes))


def _prefix(typed: Path) -> str:
    """A shell's pattern gives the names of files."""
    if Path(f"{typed}{phases.SUFFIX}").exists():
        return str(typed)
    return str(typed).removesuffix(next(filter(typed.name.endswith, _ENDINGS), ""))


def _gather(session: Session, prefixes: list[str]) -> None:
    with session.timing("read"):
        found = _all_phases(prefixes)
        tables = {number: _table(prefix, phase) for number, (prefix, phase) in found.items()}
    first, tally = found[1][1], Counter[str]()
    for _, phase in found.values():
        tally.update(phase.tally)
    if tally["tests"] != first.more["n_tests"]:
        raise InputError(
            "These phases do not cover the job. Run them all with one release of hpcgen."
        )
    sizes = [table.stat().st_size for table in tables.values()]
    n_rows = sum(len(phase.run) for _, phase in found.values())
    session.require_space(sum(sizes) * min(1, (first.top or n_rows) / max(1, n_rows)))
    session.start_log_afresh()

    facts = first.more["facts"]
    session.stand_for(facts.get("analysis"))
    with session.writing_results(*_OPTIONAL, phases.SUFFIX) as draft:
        runs = (own.run for _, own in found.values())
        keys = ExternalSorter(session.scratch_folder(), _MERGED_AT_ONCE, first.top).merged(runs)
        n_rows = _merge(session, tables, keys, draft(".tsv"))
        if shape := first.more.get("histogram"):
            histogram.write(draft(histogram.SUFFIX), histogram.Shape(*shape), tally)
        if facts.get("analysis") == "epistasis":
            facts |= gather_epistasis([own for _, own in found.values()], tally, n_rows, draft)
    log.info(
        "Wrote %s of %s to %s.",
        counted(n_rows, "row"),
        counted(len(found), "phase"),
        session.path(".tsv"),
    )
    counts = {"n_phases": len(found), "n_tests": tally["tests"], "n_results": n_rows}
    session.write_summary({"device": "cpu", **facts, **counts})


def _all_phases(prefixes: list[str]) -> dict[int, tuple[str, Phase]]:
    found: dict[int, tuple[str, Phase]] = {}
    for prefix in prefixes:
        if not (path := Path(prefix + phases.SUFFIX)).exists():
            if has_plan(Path(f"{prefix}.parts")):
                raise InputError(
                    f"{prefix} has not finished. Run its command again, and then gather."
                )
            raise InputError(
                f"There is no {path}, so {prefix} is no phase. Name only runs with --phase."
            )
        phase = Phase.read(path)
        first_prefix, first = next(iter(found.values()), (prefix, phase))
        if changed := [
            name for name in first.job | phase.job if first.job.get(name) != phase.job.get(name)
        ]:
            raise InputError(
                f"{prefix} and {first_prefix} are phases of different jobs (they differ in: "
                f"{', '.join(changed)}). Leave one out, or run it again with the other's options."
            )
        if (number := phase.phase[0]) in found:
            raise InputError(
                f"{found[number][0]} and {prefix} are both phase {number}. Leave one out."
            )
        found[number] = prefix, phase
    n_phases = phase.phase[1]
    if n_absent := n_phases - len(found):
        absent = itertools.islice((n for n in range(1, n_phases + 1) if n not in found), 10)
        raise InputError(
            f"Missing {counted(n_absent, 'phase')} of {n_phases:,}: {', '.join(map(str, absent))}"
            f"{', ...' * (n_absent > 10)}. Run each with --phase I/{n_phases}, and name them all."
        )
    return found


def _table(prefix: str, phase: Phase) -> Path:
    with reading(path := Path(f"{prefix}.tsv")):
        if phases.table_digest(path) != phase.table:
            raise InputError(
                f"{path} is not as its phase wrote it. Restore it, or run that phase again."
            )
    return path


def _merge(session: Session, tables: dict[int, Path], keys: Iterator[np.ndarray], out: Path) -> int:
    """Each key takes the next line of its phase's table. Returns the number of rows."""
    places, n_rows = dict.fromkeys(tables, 0), 0

    def take(number: int, n_lines: int) -> list[bytes]:
        with reading(tables[number]), tables[number].open("rb") as file:  # there may be thousands
            file.seek(places[number])
            lines = list(itertools.islice(file, n_lines))
        places[number] += sum(map(len, lines))
        return lines

    with out.open("wb") as file:
        headers = [take(number, 1) for number in tables]
        file.writelines(headers[0])
        for chunk in keys:
            session.stopper.check()
            sources = chunk["phase"].tolist()
            lines = {number: iter(take(number, n)) for number, n in Counter(sources).items()}
            file.writelines(next(lines[number]) for number in sources)
            n_rows += len(sources)
    return n_rows
