"""hpcgen pca: the principal components of the samples, in PLINK 2's files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.cohorts import components
from hpcgen.analyses.cohorts.products import Products, packed_gpu_work
from hpcgen.analyses.pca.options import PcaOptions
from hpcgen.data.dataset import (
    Dataset,
    VariantLabels,
    conclude_dataset,
    drop_constant_variants,
    drop_sex_chromosomes,
)
from hpcgen.data.options import StudyInputs
from hpcgen.data.qc import QualityControl, filter_samples_by_calls, filter_variants_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource, input_paths
from hpcgen.errors import InputError
from hpcgen.io import plots, tsv
from hpcgen.io.tsv import Column
from hpcgen.methods.cohorts import kinship, thinning
from hpcgen.methods.cohorts.components import ESTIMATOR, LEAST_GAP, Components
from hpcgen.methods.cohorts.markers import Markers
from hpcgen.run.analysis import Analysis, DiskNeeds, Estimate
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Rooted
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

VECTORS = ".eigenvec"
VALUES = ".eigenval"

_ROWS_AT_ONCE = 4096
_N_PLOTTED = 4  # components
_MOST_PLOTTED_SAMPLES = 20_000  # that are evenly spaced
_N_EXTREME = 100  # further samples that are plotted for each component: those furthest out


class Pca(Analysis):
    """The methods stand in the order in which the driver calls them."""

    name = "pca"
    options: PcaOptions

    def __init__(self, context: RunContext, inputs: StudyInputs, options: PcaOptions) -> None:
        super().__init__(context, options)
        self._inputs = inputs

    def output_paths(self) -> Sequence[Path]:
        return [self.context.path(suffix) for suffix in (VECTORS, VALUES, plots.SUFFIX)]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs)

    def load(self, budget: Budget) -> None:
        scanner = RowScanner(self.comm, self.context.stopper, budget.n_cores, budget.memory)
        qc = Rooted(self.comm, self._open)
        filter_samples_by_calls(qc, scanner)
        qc.do(_keep_autosomes)
        self._dataset, self._markers = filter_variants_by_calls(
            qc.value, scanner, lambda: self._conclude(qc.value)
        )
        self._demand = components.demand(self._dataset.n_samples, self.options.components)

    def self_test(self) -> SelfTest:
        return kinship.self_test

    def gpu_work(self) -> GpuWork:
        return packed_gpu_work(self._dataset.n_samples, len(self._markers))

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        budget = replace(budget, reserved=self._labels.nbytes if self.comm.is_root else 0)
        self._products = Products(self.context, budget, self._dataset, self._markers)
        self._memory = self.comm.everywhere(lambda: self._products.memory(self._demand))
        return Allocation(budget.n_cores, budget.n_cores)

    def describe(self) -> None:
        log.info(
            "The first %s of %s, from %s.",
            counted(self.options.components, "principal component"),
            counted(self._dataset.n_samples, "sample"),
            counted(len(self._markers), "variant"),
        )

    def measure_speed(self, n_threads: int) -> float:
        """Return the share of a whole run that this rank would do its part of in a second."""
        return 1 / max(self._products.seconds(self._demand), 1e-3)

    def estimate(self, speeds: list[float]) -> Estimate:
        tests = f"none; {counted(self.options.components, 'component')}"
        table = f"{counted(self._dataset.n_samples, 'row')}, about {format_size(self._table_bytes)}"
        return Estimate(tests, self._memory, 1 / min(speeds), table)

    def fingerprints(self) -> Identity:
        seed = {"--seed": str(self.context.options.seed)}
        return super().fingerprints() | self._labels.fingerprints() | seed

    def disk_needs(self) -> DiskNeeds:
        return DiskNeeds(self._table_bytes + self._demand.root_bytes)

    def compute(self, checkpoint: Checkpoint) -> None:
        self._found = components.find_once(self._products, checkpoint, self.options.components)

    def write(self, results: Results) -> dict[str, Any]:
        found = self._found
        self._write_files(results)
        results.add_plots({"components": _plotted(found.vectors[:_N_PLOTTED])})
        undefined = (1 + np.flatnonzero(~found.is_defined)).tolist()
        return self._labels.qc.facts() | {
            "n_tests": 0,
            "n_components": len(found.values),
            "eigenvalues": found.values.tolist(),
            "variance_shares": found.shares.tolist(),
            "undefined_components": undefined,
            "finding": _finding(found, undefined),
        }

    @property
    def _table_bytes(self) -> int:
        return self._dataset.n_samples * (30 + 12 * self.options.components)

    def _open(self) -> QualityControl:
        source = GenotypeSource(self.context, self._inputs, keeps_conversion=True)
        qc = QualityControl(source, self._inputs.filters)
        qc.choose_variants()
        if self._inputs.filters.mind is not None:
            qc.vouch_for_variants()
        return qc

    def _conclude(self, qc: QualityControl) -> tuple[Dataset, Markers]:
        if len(qc.samples) < 2:
            raise InputError(f"Only one sample of {qc.source.path} is left. Components need two.")
        drop_constant_variants(qc)
        dataset = conclude_dataset(qc)
        self._labels = VariantLabels(qc)
        chromosomes = np.zeros(len(dataset.variants), np.int8)  # since none is left out
        return dataset, Markers(
            dataset.variants, qc.counts, chromosomes, len(qc.samples), ESTIMATOR
        )

    def _write_files(self, results: Results) -> None:
        """Add the two tables. As in PLINK 2's, there is a FID only if some sample has one."""
        context, found = self.context, self._found
        samples = self._labels.qc.source.sample_info.samples.take(self._dataset.samples)
        ids = {"IID": samples.iid}
        if (samples.fid != "").any():
            ids = {"FID": np.where(samples.fid == "", "0", samples.fid)} | ids
        names = [f"PC{number}" for number in range(1, len(found.values) + 1)]
        if results.is_returned:
            columns = [samples.fid.tolist(), samples.iid.tolist(), *found.vectors]
            results.return_table(VECTORS, ["FID", "IID", *names], [columns])
        if not results.keeps_files:
            return

        def chunks() -> Iterator[list[Column]]:
            for start in range(0, len(samples), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                values = found.vectors[:, rows].astype(float)
                yield [*(column[rows].tolist() for column in ids.values()), *values]

        first, *others = ids
        drafts = {suffix: results.draft(suffix) for suffix in (VECTORS, VALUES)}
        tsv.write(drafts[VECTORS], [f"#{first}", *others, *names], context.until_stopped(chunks()))
        drafts[VALUES].write_text("".join(f"{value:.6g}\n" for value in found.values))
        for suffix, draft in drafts.items():
            context.outputs.note_export(context.path(suffix), draft)
        results.announce(f"Wrote {context.path(VECTORS)} and {context.path(VALUES)}.")


def _keep_autosomes(qc: QualityControl) -> None:
    drop_sex_chromosomes(qc)
    if (is_mitochondrial := qc.is_on("MT")).any():
        qc.variants.drop("mt", "for being on MT", is_mitochondrial, "Components are of autosomes.")


def _plotted(vectors: np.ndarray) -> np.ndarray:
    """Return the components of evenly spaced samples, and of those that lie furthest out."""
    spaced = thinning.evenly_spaced(np.arange(vectors.shape[1]), _MOST_PLOTTED_SAMPLES)
    extreme = np.argsort(-abs(vectors), axis=1, kind="stable")[:, :_N_EXTREME]
    return vectors[:, np.union1d(spaced, extreme)]


def _finding(found: Components, undefined: list[int]) -> str:
    sentence = f"PC1 has {100 * found.shares[0]:.3g}% of the variance"
    if len(found.shares) > 1:
        sentence += f", and all {len(found.shares)} have {100 * found.shares.sum():.3g}%"
    if not undefined:
        return f"{sentence}."
    runs = np.split(undefined, 1 + np.flatnonzero(np.diff(undefined) > 1))
    names = ", ".join(f"PC{run[0]}" + (f" to PC{run[-1]}" if len(run) > 1 else "") for run in runs)
    return (
        f"{sentence}. Not defined singly, since another's eigenvalue is within {LEAST_GAP:.0%}: "
        f"{names}. Other programs may give any mixture of such components."
    )
