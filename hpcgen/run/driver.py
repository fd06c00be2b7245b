"""The steps of a run, written once for all analyses."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.options import resume_identity
from hpcgen.run import auto_device, devices
from hpcgen.run.analysis import Analysis, Estimate
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import RankResources
from hpcgen.run.results import Outcome, Results
from hpcgen.runtime import resources
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Identity, Layout, PartsFolder, has_plan
from hpcgen.units import format_duration, format_size

log = logging.getLogger(__name__)

LEAST_DISK = 2**17  # bytes, for a plan, a first part, the log and the summary


class Prepared(NamedTuple):
    """An analysis that is ready for its checkpoint."""

    layout: Layout  # of a new run
    budget: Budget  # with this rank's device
    allocation: Allocation
    ranks: list[RankResources]  # on the root


def run_analysis(analysis: Analysis) -> Outcome:
    """Run an analysis from the lock to the summary. All ranks call this; the root gets results."""
    context = analysis.context
    comm = context.comm
    with starting(analysis) as (node, budget):
        # Read the input.
        with context.stopwatch.timing("read"):
            analysis.load(budget)

        # Size the tasks, choose the device, and fit the threads into the memory.
        prepared = prepare(analysis, analysis.plan(), node, budget)

        # A dry run ends here, with its forecast.
        if context.options.dry_run:
            figures = estimate(analysis, prepared)
            return comm.on_root(lambda: forecast(context, figures, budget.memory)) or Outcome()

        # Say what will be done, and open the checkpoint.
        def begin() -> PartsFolder:
            describe(analysis, prepared)
            return _open_parts(analysis, prepared.layout)

        parts = comm.from_root(begin)
        checkpoint = checkpoint_in(parts, analysis, prepared)

        # Do whatever is not saved there yet.
        with context.stopwatch.timing("compute"):
            analysis.compute(checkpoint)
        context.stopwatch.gather()

        # Move the results into place, write the summary, and only then drop the checkpoint.
        outcome = comm.on_root(lambda: publish(analysis, prepared.ranks, analysis.write))
        parts.remove_together(comm)
        return outcome or Outcome()


@contextlib.contextmanager
def starting(analysis: Analysis) -> Iterator[tuple[Communicator, Budget]]:
    """All ranks: hold the outputs, and yield the ranks of this node and this rank's share of it."""
    context = analysis.context
    options = context.options
    # Refuse outputs that are not ours to replace, take the lock and begin the log. BLAS gets one
    # thread, since our own threads use the cores and its results must not depend on their number.
    with context.claim(analysis.output_paths, analysis.input_paths), threadpool_limits(1):
        node = context.comm.node()
        default_threads = resources.default_threads(node)
        memory = options.memory or resources.default_memory(node)
        devices.check_wanted(context.comm, node, options.device)
        yield node, Budget(memory, options.threads or default_threads, CpuDevice())


def prepare(analysis: Analysis, layout: Layout, node: Communicator, budget: Budget) -> Prepared:
    """All ranks: take a GPU if one helps and gives the CPU's answer, and choose the threads."""
    budget = _with_device(analysis, node, budget)
    allocation = analysis.allocate(layout, budget)
    threads = allocation.n_threads, allocation.n_spare
    ranks = analysis.comm.gather(RankResources(budget.device.name, budget.device.model, *threads))
    return Prepared(layout, budget, allocation, ranks)


def describe(analysis: Analysis, prepared: Prepared) -> None:
    """Root: log what will be done, and on what."""
    analysis.describe()
    devices.announce(prepared.ranks, prepared.allocation.wanted_threads, prepared.budget.memory)


def identity_of(analysis: Analysis) -> Identity:
    """Root: return all that an analysis's results depend on."""
    identity = resume_identity(analysis.options) | analysis.fingerprints()
    return {name: value for name, value in identity.items() if value is not None}


def checkpoint_in(parts: PartsFolder, analysis: Analysis, prepared: Prepared) -> Checkpoint:
    """All ranks: return the checkpoint. Unfinished work keeps the layout that it began with."""
    context, allocation = analysis.context, prepared.allocation
    if parts.layout != prepared.layout:
        allocation = analysis.allocate(parts.layout, prepared.budget)
    sizes = allocation.n_threads, allocation.record_bytes
    return Checkpoint(context.comm, parts, context.stopper, *sizes, context.options.quiet)


def estimate(analysis: Analysis, prepared: Prepared) -> Estimate | None:
    """All ranks: give the root the figures of a dry run."""
    comm = analysis.comm
    comm.on_root(lambda: describe(analysis, prepared))
    analysis.prepare_forecast()
    n_threads = prepared.allocation.n_threads
    speeds = comm.gather(comm.everywhere(lambda: analysis.measure_speed(n_threads)))
    return comm.on_root(lambda: analysis.estimate(speeds))


def _with_device(analysis: Analysis, node: Communicator, budget: Budget) -> Budget:
    """All ranks: return the budget with what this rank is to compute on."""
    comm, wanted = analysis.comm, analysis.context.options.device
    cpu = analysis.cpu_device()
    budget = replace(budget, device=cpu)
    if not comm.any(devices.may_use_gpu(wanted)) or not (self_test := analysis.self_test()):
        return budget
    work = analysis.gpu_work()
    budget = replace(budget, device=devices.choose(comm, node, wanted, self_test, work, budget))

    def race() -> Budget:
        if budget.device is cpu or wanted != "auto" or work.rounded_in:
            return budget
        return auto_device.race(budget, cpu, analysis.can_share(budget), analysis.trial_speed)

    return comm.everywhere(race)


def forecast(context: RunContext, estimate: Estimate | None, memory: int) -> Outcome:
    """Root: return the outcome of a dry run."""
    assert estimate
    folder = context.parts_path
    if has_plan(folder):
        log.info("%s holds unfinished work. The forecast is for the whole job.", folder)
    used = format_size(estimate.memory)
    duration = format_duration(estimate.seconds)
    lines = {
        "Tests": estimate.tests,
        "Memory": f"about {used} per rank, of {format_size(memory)} allowed",
        "Time": f"about {duration}, launched like this{estimate.time_note}",
        "Output": estimate.output,
    }
    return Outcome(lines)


def _open_parts(analysis: Analysis, layout: Layout) -> PartsFolder:
    context = analysis.context
    # An estimate of the space must not stand between a user and work that is already done.
    if not context.will_resume:
        if needs := analysis.disk_needs():
            context.require_space(LEAST_DISK + needs.n_bytes, needs.cure)
        context.outputs.drop_earlier_logs()
    if context.outputs.replaces(context.path(".tsv")):
        log.info("%s is from an earlier run, until this one ends.", context.path(".tsv"))

    identity = identity_of(analysis)
    restart = context.options.restart
    return PartsFolder.open(context.parts_path, identity, layout, restart, analysis.resume_advice)


def publish(
    analysis: Analysis, ranks: list[RankResources], write: Callable[[Results], dict[str, Any]]
) -> Outcome:
    """Root: move into place the files that write() drafts, and write the summary of its facts."""
    with Results.publishing(analysis.context) as results:
        facts = write(results)
    facts = devices.facts(ranks) | {"analysis": analysis.name} | facts
    results.outcome.summary = analysis.context.write_summary(facts)
    return results.outcome
