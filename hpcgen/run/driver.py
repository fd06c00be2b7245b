"""The steps of a run, written once for all analyses."""

import logging
from dataclasses import replace

from threadpoolctl import threadpool_limits

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.options import resume_identity
from hpcgen.run import auto_device, devices
from hpcgen.run.analysis import Analysis
from hpcgen.run.budget import Budget
from hpcgen.run.devices import RankResources
from hpcgen.run.results import Outcome, Results
from hpcgen.runtime import resources
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Layout, PartsFolder, has_plan
from hpcgen.units import format_duration, format_size

log = logging.getLogger(__name__)

LEAST_DISK = 2**17  # bytes, for a plan, a first part, the log and the summary


def run_analysis(analysis: Analysis) -> Outcome:
    """Run an analysis from the lock to the summary. All ranks call this; the root gets results."""
    context = analysis.context
    comm = context.comm
    options = context.options

    # Refuse outputs that are not ours to replace, take the lock and begin the log. BLAS gets one
    # thread, since our own threads use the cores and its results must not depend on their number.
    with context.claim(analysis.output_paths, analysis.input_paths), threadpool_limits(1):
        # Find this rank's share of its node.
        node = comm.node()
        default_threads = resources.default_threads(node)
        memory = options.memory or resources.default_memory(node)
        budget = Budget(memory, options.threads or default_threads, CpuDevice())
        devices.check_wanted(comm, node, options.device)

        # Read the input.
        with context.stopwatch.timing("read"):
            analysis.load(budget)

        # Size the tasks, and take a GPU if there is one that helps and gives the CPU's answer.
        layout = analysis.plan()
        budget = _with_device(analysis, node, budget)
        device = budget.device

        # Fit the threads into the memory, and say what will be done.
        allocation = analysis.allocate(layout, budget)
        n_threads = allocation.n_threads
        ranks = comm.gather(RankResources(device.name, device.model, n_threads, allocation.n_spare))

        def describe() -> None:
            analysis.describe()
            devices.announce(ranks, allocation.wanted_threads, memory)

        # A dry run ends here, with its forecast.
        if options.dry_run:
            comm.on_root(describe)
            analysis.prepare_forecast()
            speeds = comm.gather(comm.everywhere(lambda: analysis.measure_speed(n_threads)))
            return comm.on_root(lambda: _forecast(analysis, speeds, memory)) or Outcome()

        # Open the checkpoint. Unfinished work keeps the layout that it began with.
        def begin() -> PartsFolder:
            describe()
            return _open_parts(analysis, layout)

        parts = comm.from_root(begin)
        if parts.layout != layout:
            allocation = analysis.allocate(parts.layout, budget)
        sizes = allocation.n_threads, allocation.record_bytes
        checkpoint = Checkpoint(comm, parts, context.stopper, *sizes, options.quiet)

        # Do whatever is not saved there yet.
        with context.stopwatch.timing("compute"):
            analysis.compute(checkpoint)
        context.stopwatch.gather()

        # Move the results into place, write the summary, and only then drop the checkpoint.
        outcome = comm.on_root(lambda: _publish(analysis, ranks))
        parts.remove_together(comm)
        return outcome or Outcome()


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


def _forecast(analysis: Analysis, speeds: list[float], memory: int) -> Outcome:
    estimate = analysis.estimate(speeds)
    folder = analysis.context.parts_path
    if has_plan(folder):
        log.info("%s holds unfinished work. The forecast is for the whole job.", folder)
    used = format_size(estimate.memory)
    duration = format_duration(estimate.seconds)
    forecast = {
        "Tests": estimate.tests,
        "Memory": f"about {used} per rank, of {format_size(memory)} allowed",
        "Time": f"about {duration}, launched like this{estimate.time_note}",
        "Output": estimate.output,
    }
    return Outcome(forecast)


def _open_parts(analysis: Analysis, layout: Layout) -> PartsFolder:
    context = analysis.context
    # An estimate of the space must not stand between a user and work that is already done.
    if not context.will_resume:
        if needs := analysis.disk_needs():
            context.require_space(LEAST_DISK + needs.n_bytes, needs.cure)
        context.outputs.drop_earlier_logs()
    if context.outputs.replaces(context.path(".tsv")):
        log.info("%s is from an earlier run, until this one ends.", context.path(".tsv"))

    identity = resume_identity(analysis.options) | analysis.fingerprints()
    identity = {name: value for name, value in identity.items() if value is not None}
    restart = context.options.restart
    return PartsFolder.open(context.parts_path, identity, layout, restart, analysis.resume_advice)


def _publish(analysis: Analysis, ranks: list[RankResources]) -> Outcome:
    with Results.publishing(analysis.context) as results:
        facts = analysis.write(results)
    facts = devices.facts(ranks) | {"analysis": analysis.name} | facts
    results.outcome.summary = analysis.context.write_summary(facts)
    return results.outcome
