"""What the two searches, epistasis and similarity, say alike of their phases and their results."""

from hpcgen.units import counted

PhaseOption = tuple[int, int] | None  # the value of --phase: its number, and the number of phases


def tests_in_run(n_tests: int, phase: PhaseOption) -> int:
    """Return the tests of this run: all, or for a phase, an even share."""
    return max(1, n_tests // phase[1]) if phase else n_tests


def describe_extent(n_tests: int, n_tasks: int, phase: PhaseOption) -> str:
    """Return a forecast's tests, given the numbers of the whole job."""
    n_phases = phase[1] if phase else 1
    extent = f"{tests_in_run(n_tests, phase):,} in {counted(-(-n_tasks // n_phases), 'task')}"
    return f"about {extent}" if n_phases > 1 else extent


def describe_kept(top: int | None, passing: str | None, phase: PhaseOption) -> str:
    """Return the words that follow `keeping`. passing says which results pass a threshold."""
    rules = [f"the best {top:,}" if top else None, passing]
    kept = " of ".join(filter(None, rules)) or "all"
    return f"{kept}; phase {phase[0]} of {phase[1]}" if phase else kept
