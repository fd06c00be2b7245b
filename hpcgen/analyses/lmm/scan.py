"""The test of each variant, on the pool."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgen.analyses.budget import too_little
from hpcgen.analyses.options import Association
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Study
from hpcgen.methods.lmm.exact import N_NODES
from hpcgen.methods.lmm.least_squares import Tests
from hpcgen.runtime.arrays import Arrays, ArrayStore
from hpcgen.runtime.computation import Computation
from hpcgen.runtime.parts import Parts
from hpcgen.units import MIB

TASK_VARIANTS = 512

Test = Callable[[np.ndarray], Tests]  # of calls (variants, samples)


@dataclass(frozen=True)
class Stage:
    """One fit, and the variants that are tested under it."""

    number: int
    left_out: int | None  # the chromosome that its kinship lacks, as in Catalogue.loci
    places: np.ndarray  # among the kept variants

    @property
    def n_tasks(self) -> int:
        return -(-len(self.places) // TASK_VARIANTS)

    def variants(self, task: int) -> np.ndarray:
        return self.places[task * TASK_VARIANTS :][:TASK_VARIANTS]

    def store(self, parts: Parts) -> ArrayStore:
        return ArrayStore(parts, f"scan{self.number}")


def is_exact(request: Association, n_matrices: int) -> bool:
    """Whether the variances are fitted again with each variant."""
    return n_matrices == 1 and request.df == 1


def memory_needs(study: Study) -> tuple[int, int]:
    """The bytes that a rank's threads share, and those of each."""
    n, c = study.basis.shape
    shared = 8 * n * (n + 3 * N_NODES * (c + 1) + c * c)
    return shared, 8 * TASK_VARIANTS * (5 * n + N_NODES * (2 * c + 8) + 2 * (c + 2) ** 2) + 4 * MIB


def threads_that_fit(
    study: Study, request: Association, n_cores: int, memory: int, held: int
) -> int:
    shared, each = memory_needs(study)
    if not request.no_scan and memory < held + shared + each:
        raise too_little(memory, held + shared + each)
    return n_cores if request.no_scan else min(n_cores, (memory - held - shared) // each)


def run(
    session: Session, study: Study, stage: Stage, store: ArrayStore, test: Test, n_threads: int
) -> None:
    def compute(task: int, check: Callable[[], None]) -> Arrays:
        check()
        return test(study.copies(stage.variants(task)))._asdict()

    sizes = [len(stage.variants(task)) for task in range(stage.n_tasks)]
    with session.timing("compute"):
        Computation(
            session.comm, store, sizes, n_threads, session.stopper, session.options.quiet
        ).run(compute)
