"""A sixth analysis in one file: the numbers whose Collatz sequences are longest.

    python -m tests.run.collatz collatz --below 100000 --out longest

It says nothing of ranks, resuming, dry runs, progress, signals or the lock, and gets them all.
"""

from dataclasses import dataclass

import click
import numpy as np

from hpcgen.api import commands
from hpcgen.cli import main
from hpcgen.cli.declaring import Command, show_forecast, taking
from hpcgen.jobs import TESTS
from hpcgen.options import option, parse_options, whole_number
from hpcgen.run.analysis import Analysis
from hpcgen.run.options import RunOptions

TASK_NUMBERS = 500


@dataclass(frozen=True)
class CollatzOptions:
    below: int = option(whole_number(2), "N", "Try the numbers below this.", default=1000)
    top: int = option(whole_number(1), "K", "Report so many.", default=10)


def count_steps(number):
    n_steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        n_steps += 1
    return n_steps


class CollatzJob:
    record_type = np.dtype([("score", "f8"), ("index", "i8", (1,))])

    def __init__(self, numbers):
        self.numbers = numbers
        self.n_tests = len(numbers)
        self.n_tasks = -(-len(numbers) // TASK_NUMBERS)

    def run(self, task, context):
        numbers = self.numbers[task * TASK_NUMBERS :][:TASK_NUMBERS]
        context.add(TESTS, len(numbers))
        context.emit(np.array([(count_steps(n), [n]) for n in numbers], self.record_type))


class Collatz(Analysis):
    name = "collatz"

    def load(self, budget):
        self.job = CollatzJob(range(1, self.options.below))

    def compute(self, checkpoint):
        self.findings = checkpoint.search(self.job, top=self.options.top)

    def write(self, results):
        chunks = ([r["index"][:, 0], r["score"].astype(int)] for r in self.findings.records())
        n_rows = results.add_table(".tsv", ["NUMBER", "STEPS"], chunks)
        return {"n_tests": self.findings.counts[TESTS], "n_results": n_rows}


@taking(CollatzOptions, RunOptions)
@main.hpcgen.command(cls=Command, epilog="hpcgen collatz --below 100000 --out longest")
@click.pass_obj
def collatz(launch, **keywords):
    """Find the longest Collatz sequences."""
    options = parse_options(CollatzOptions, keywords)
    outcome = commands.run(launch, keywords, lambda context: Collatz(context, options))
    show_forecast(outcome.summary, keywords)


if __name__ == "__main__":
    main.main()
