"""PREFIX.modules.tsv, from the rows of an edge list, whether of one run or of gathered phases."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hpcgen.analyses.similarity.options import ModuleOptions
from hpcgen.errors import UsageError
from hpcgen.methods.similarity import modules
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.units import MIB, counted

log = logging.getLogger(__name__)

SUFFIX = ".modules.tsv"


def require_memory(n_rows: int, way: int, memory: int) -> None:
    """Refuse to cluster more rows than the memory holds. The search's work stays saved."""
    n_bytes = modules.EDGE_BYTES * n_rows * (3 if way == 3 else 1)
    if n_bytes > memory:
        raise UsageError(
            f"The search is done, but its {n_rows:,} rows are too many to cluster in the memory. "
            f"Run the command again with --memory {n_bytes // MIB + 1}M, or without --modules."
        )


def warn_if_stale(context: RunContext) -> None:
    """Say so if a run without --modules leaves an earlier table of them in place."""
    if context.path(SUFFIX).exists():
        log.warning("%s is not from this run.", context.path(SUFFIX))


class Network:
    """Collects the records of an edge list while it is written, and then clusters them."""

    def __init__(self, context: RunContext, options: ModuleOptions, way: int) -> None:
        self._context = context
        self._resolution = options.resolution or 1.0
        self._way = way
        self._tuples = [np.empty((0, way), np.int32)]
        self._scores = [np.empty(0)]

    def noting(self, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass batches of records on, and keep their vectors and scores."""
        for records in batches:
            self._tuples.append(records["index"][:, : self._way].copy())
            self._scores.append(records["score"].copy())
            yield records

    @property
    def tuples(self) -> np.ndarray:
        """The indices of each row's vectors, as (rows, way)."""
        return np.concatenate(self._tuples)

    def write(self, results: Results, names: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        """Add the table, and return the summary's facts. names() takes indices of vectors."""
        context = self._context
        seed = context.options.seed
        weights = np.concatenate(self._scores)
        found = modules.find(self.tuples, weights, self._resolution, seed, context.stopper.check)
        columns = [names(found.nodes).tolist(), found.modules, found.degrees]
        results.add_table(SUFFIX, ["ID", "MODULE", "DEGREE"], [columns])

        if n_unused := int((weights <= 0).sum()):
            log.warning("The modules ignore %s with no positive value.", counted(n_unused, "row"))
        n_modules = int(found.modules.max(initial=0))
        sizes = f"{counted(n_modules, 'module')} of {counted(len(found.nodes), 'vector')}"
        results.announce(f"Wrote {sizes} to {context.path(SUFFIX)}.")
        return {
            "n_modules": n_modules,
            "modularity": found.modularity,
            "resolution": self._resolution,
            "seed": seed,
        }
