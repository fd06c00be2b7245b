"""On the root: which fold holds out each sample."""

import logging
from typing import NamedTuple

import numpy as np

from hpcgen.analyses.predict.options import PredictOptions
from hpcgen.data.covariates import SPARE_SAMPLES
from hpcgen.data.options import TraitOptions
from hpcgen.data.study import Study
from hpcgen.errors import InputError, UsageError
from hpcgen.io.sample_columns import Column
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import quoted
from hpcgen.methods.prediction.folds import NO_FOLD, at_random
from hpcgen.units import counted

log = logging.getLogger(__name__)

_ONE_FOLD_CURE = (
    "All of a sample's rows must be in one fold, or its other values would give the held-out ones "
    "away. Choose a column such as the family, or use --folds."
)


class Folds(NamedTuple):
    names: list[str]  # none without cross-validation
    of_samples: np.ndarray  # for each analysed sample, an index in names, or NO_FOLD


def choose(study: Study, wanted: TraitOptions, options: PredictOptions, seed: int) -> Folds:
    """Return the folds that the options ask for. Only a sample with a value is in one."""
    measured = study.phenotypes.samples.numbers
    names: list[str] = []
    of_measured = np.full(len(measured), NO_FOLD)
    if options.folds:
        if options.folds > len(measured):
            raise UsageError(
                f"--folds {options.folds} is more than the {len(measured):,} samples that have a "
                "value. Give fewer."
            )
        names = [str(number + 1) for number in range(options.folds)]
        of_measured = at_random(len(measured), options.folds, seed)
    elif options.fold:
        names, of_measured = _from_column(study, wanted, options.fold)

    if names:
        sizes = np.bincount(of_measured[of_measured != NO_FOLD])
        n_left = len(measured) - int(sizes.max())
        if n_left < study.trait.basis.shape[1] + SPARE_SAMPLES:
            raise InputError(
                f"The fold {quoted(names[sizes.argmax()])} leaves only {counted(n_left, 'sample')} "
                "with a value to learn from. Use more and smaller folds."
            )
    of_samples = np.full(study.dataset.n_samples, NO_FOLD)
    of_samples[np.searchsorted(study.dataset.samples, measured)] = of_measured
    return Folds(names, of_samples)


def _from_column(study: Study, wanted: TraitOptions, name: str) -> tuple[list[str], np.ndarray]:
    """Return the folds in a column, and that of each sample that has a value."""
    assert wanted.pheno
    sample_info = study.labels.qc.source.sample_info
    table = SampleTable.open(wanted.pheno, n_values=1, sample_info=sample_info)
    index = table.value_column(name, "--fold")
    (cells,) = table.cells([index], sample_info)
    title = f"column {quoted(table.name(index))}"
    column = Column(wanted.pheno, title, cells, table.table.separator, sample_info)
    meanings = column.parse(wanted.missing_phenotype, reads_thousands=False)
    by_sample = column.by_sample(meanings, _ONE_FOLD_CURE)

    labels = [by_sample.get(sample) for sample in study.phenotypes.samples.numbers.tolist()]
    distinct = sorted(set(labels) - {None}, key=lambda label: (isinstance(label, str), label))
    if not distinct:
        raise InputError(f"No sample with a value has a fold in {column.source}. Choose another.")
    if n_unplaced := labels.count(None):
        log.info("Never held out, for lack of a fold: %s.", counted(n_unplaced, "sample"))
    spellings = {meanings[text]: text for text in reversed(cells.texts)}
    numbers = {label: number for number, label in enumerate(distinct)}
    return [spellings[it] for it in distinct], np.array([numbers.get(it, NO_FOLD) for it in labels])
