"""Runs a command that has no jobs. It is apart from driver.py, which is slower to import."""

from collections.abc import Callable
from typing import Any

from hpcgen.run.context import Paths, RunContext
from hpcgen.run.results import Outcome


def run_on_root(
    context: RunContext, outputs: Paths, inputs: Paths, work: Callable[[], dict[str, Any]]
) -> Outcome:
    """Run a command that has no jobs, such as convert. work() returns the summary's facts.

    The disk or one parser bounds such a command, so the other ranks sleep.
    """

    def run() -> Outcome:
        context.outputs.drop_earlier_logs()
        return Outcome(context.write_summary(work()))

    with context.claim(outputs, inputs):
        return context.comm.on_root(run) or Outcome()
