"""On the root: turns the tiles' sums into matrices, in our format, another program's or memory."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.analyses.kinship.input import SampleLabels
from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.io import kinship, plots
from hpcgen.io.genotypes import Samples
from hpcgen.methods.kinship.job import Assembly
from hpcgen.methods.kinship.plans import Plan
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.runtime.progress import Progress

log = logging.getLogger(__name__)

SAMPLES = "samples"  # the name of the table of FID and IID that a Python caller gets

_MOST_PLOTTED = 2000  # samples of the first kind
_MOST_PLOTTED_OF_OTHERS = 400


def matrix_suffixes(options: KinshipOptions) -> list[str]:
    """Return the suffixes of the files that hold the matrices and their samples."""
    matrices, listings = _exports(options)
    return [*matrices, *listings] or [".h5"]


def exported_bytes(options: KinshipOptions, n_samples: int) -> int:
    """Return the size of the matrices in another program's format, or 0 for our own."""
    return sum(layout.n_bytes(n_samples) for _, layout in _exports(options)[0].values())


def _exports(options: KinshipOptions) -> tuple[dict[str, tuple[str, kinship.Layout]], list[str]]:
    return kinship.exports(options.format, options.estimator or "", options.kinds)


@dataclass
class Matrices:
    """The finished matrices, which exist only one tile at a time unless the caller wants them."""

    plan: Plan
    assembly: Assembly
    scales: dict[str, float]  # by kind
    options: KinshipOptions
    labels: SampleLabels

    def write(self, context: RunContext, results: Results) -> int:
        """Add the matrices to the results, and return the number of pairs that have no value."""
        options, plan = self.options, self.plan
        samples = self.labels.samples
        excerpt = _Excerpt(plan.n_samples, options.kinds)
        is_returned = results.is_returned and options.format == "h5"
        n_undefined = 0

        with contextlib.ExitStack() as stack:
            file = None
            if results.keeps_files:  # an export is made from a scratch file of our own format
                path = results.draft(".h5") if options.format == "h5" else context.scratch_file()
                stack.enter_context(storage.writing(context.options.out))
                file = stack.enter_context(
                    kinship.create(
                        path, samples, plan.side, options.estimator or "", plan.n_markers
                    )
                )
            for rows, columns, sums in self._tiles(context):
                for kind, scale in self.scales.items():
                    values = self.assembly.values(
                        kind, rows, columns, sums, None if options.raw else scale
                    )
                    if "N" in sums:  # only missing calls can leave a pair without a value
                        n_undefined += _zero_undefined(values, is_on_diagonal=rows == columns)
                    excerpt.note(kind, rows, columns, values)
                    if file:
                        stored_scale = 1.0 if options.raw else scale
                        file.put(f"kinship/{kind}", rows, columns, values, scale=stored_scale)
                    if is_returned:
                        self._return_tile(results.outcome.matrices, kind, rows, columns, values)
                if file and "N" in sums:
                    file.put(kinship.N_CALLED, rows, columns, sums["N"])

        if is_returned:
            ids = [samples.fid.tolist(), samples.iid.tolist()]
            results.return_table(SAMPLES, ["FID", "IID"], [ids])
        if options.format != "h5":
            self._export(context, results, path)
        results.add_plots(excerpt.contents(samples))
        written = ", ".join(str(context.path(suffix)) for suffix in matrix_suffixes(options))
        results.announce(f"Wrote {written}.")
        return n_undefined

    def _tiles(self, context: RunContext) -> Iterator[tuple[range, range, dict[str, np.ndarray]]]:
        with Progress("tiles", self.plan.n_tiles, context.options.quiet) as progress:
            for tile in context.until_stopped(self.assembly.tiles()):
                yield tile
                progress.advance(1)

    def _return_tile(
        self,
        matrices: dict[str, np.ndarray],
        kind: str,
        rows: range,
        columns: range,
        values: np.ndarray,
    ) -> None:
        if kind not in matrices:
            matrices[kind] = np.empty((self.plan.n_samples, self.plan.n_samples), values.dtype)
        down = slice(rows.start, rows.stop)
        across = slice(columns.start, columns.stop)
        matrices[kind][across, down] = values.T
        matrices[kind][down, across] = values

    def _export(self, context: RunContext, results: Results, stored: Path) -> None:
        matrices, listings = _exports(self.options)
        drafts = {suffix: results.draft(suffix) for suffix in (*matrices, *listings)}
        for suffix, (kind, layout) in matrices.items():
            kinship.export(stored, kind, layout, drafts[suffix], context.stopper.check)
        for suffix in listings:
            kinship.write_samples(drafts[suffix], self.labels.samples, suffix)
        for suffix, draft in drafts.items():
            context.outputs.note_export(context.path(suffix), draft)

        n_dropped = self.labels.facts.get("n_samples_dropped")
        if (
            self.options.format == "gemma"
            and isinstance(n_dropped, dict)
            and any(n_dropped.values())
        ):
            log.warning(
                "GEMMA matches by position: give it a fileset of the samples in %s alone.",
                context.path(listings[0]),
            )


def _zero_undefined(values: np.ndarray, is_on_diagonal: bool) -> int:
    """Give 0 to the pairs of a tile that have no value, and return their number."""
    is_undefined = ~np.isfinite(values)
    n_cells = int(np.count_nonzero(is_undefined))
    if n_cells:
        values[is_undefined] = 0
    return n_cells // 2 if is_on_diagonal else n_cells


class _Excerpt:
    """Each matrix at evenly spaced samples, for the report."""

    def __init__(self, n_samples: int, kinds: tuple[str, ...]) -> None:
        self._steps = dict.fromkeys(kinds, -(-n_samples // _MOST_PLOTTED_OF_OTHERS))
        self._first_step = self._steps[kinds[0]] = -(-n_samples // _MOST_PLOTTED)
        sizes = {kind: -(-n_samples // step) for kind, step in self._steps.items()}
        self._matrices = {kind: np.empty((n, n), np.float32) for kind, n in sizes.items()}

    def note(self, kind: str, rows: range, columns: range, values: np.ndarray) -> None:
        """Take the chosen samples' values from one tile of the upper triangle."""
        step = self._steps[kind]
        matrix = self._matrices[kind]
        down = slice(-(-rows.start // step), -(-rows.stop // step))
        across = slice(-(-columns.start // step), -(-columns.stop // step))
        with np.errstate(over="ignore"):
            matrix[down, across] = values[-rows.start % step :: step, -columns.start % step :: step]
        matrix[across, down] = matrix[down, across].T

    def contents(self, samples: Samples) -> plots.Plots:
        matrices = {f"kinship_{kind}": matrix for kind, matrix in self._matrices.items()}
        return {"samples": samples.iid[:: self._first_step].tolist(), **matrices}
