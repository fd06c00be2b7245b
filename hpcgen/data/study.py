"""A study: a dataset with a trait, and with any covariates and kinship, matched to its samples."""

from typing import Any, NamedTuple

from hpcgen.data.dataset import (
    Dataset,
    VariantLabels,
    conclude_dataset,
    drop_constant_variants,
    drop_sex_chromosomes,
)
from hpcgen.data.genome import Genome
from hpcgen.data.options import StudyInputs
from hpcgen.data.phenotypes import Phenotypes, Trait, read_trait
from hpcgen.data.qc import QualityControl, filter_samples_by_calls, filter_variants_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource
from hpcgen.io import traits
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Communicator, Rooted


class Opened(NamedTuple):
    """On the root: the genotypes and one trait, if a run of several traits has read them."""

    source: GenotypeSource
    trait: traits.Trait


class Study(NamedTuple):
    """A loaded study. `labels`, `phenotypes` and `genome` are None on every rank but the root."""

    dataset: Dataset
    trait: Trait
    n_matrices: int  # of its mixed model
    labels: VariantLabels
    phenotypes: Phenotypes
    genome: Genome
    kept_bytes: int = 0  # of the matrices that this rank keeps for further traits

    @property
    def n_fitted_matrices(self) -> int:
        """The matrices of its mixed model, with that of any unbalanced repeated measures."""
        return self.n_matrices + bool(self.trait.replicates)

    @property
    def root_bytes(self) -> int:
        """The memory that the variants' names and any kept matrices take on this rank."""
        if self.labels is None:
            return 0
        return self.labels.nbytes + self.genome.nbytes + self.kept_bytes

    def fingerprints(self) -> dict[str, Any]:
        return self.labels.fingerprints() | self.phenotypes.fingerprints()

    def facts(self) -> dict[str, Any]:
        return self.labels.qc.facts() | self.phenotypes.facts()

    def with_trait(self, comm: Communicator, opened: Opened | None) -> "Study":
        """All ranks: return the same genotypes with another trait; see Phenotypes.with_trait."""
        phenotypes = self.phenotypes

        def conclude() -> Trait:
            nonlocal phenotypes
            assert opened
            phenotypes = phenotypes.with_trait(opened.trait)
            return phenotypes.conclude(self.dataset, self.labels.qc)

        trait = comm.from_root(conclude)
        return self._replace(trait=trait, phenotypes=phenotypes)


def load_study(
    context: RunContext,
    inputs: StudyInputs,
    as_classes: bool | None,
    budget: Budget,
    keeps_genome: bool = False,
    opened: Opened | None = None,
    kind: type[Phenotypes] = Phenotypes,
) -> Study:
    """Read and filter a study. All ranks call this.

    as_classes says whether the trait must be cases and controls; None leaves that to its values.
    With keeps_genome, the other filters see all chromosomes, and Study.genome has those that --chr
    then drops. `kind` says what becomes of the samples that lack a value.
    """
    comm = context.comm
    scanner = RowScanner(comm, context.stopper, budget.n_cores, budget.memory)
    has_mind = inputs.filters.mind is not None
    # Only the root has these. It takes many steps in one call, since each call waits for all ranks.
    phenotypes: Any = None
    labels: Any = None
    genome: Any = None

    def open_study() -> QualityControl:
        nonlocal phenotypes
        # The samples come first, so that a fault in any table shows before a long conversion.
        source = opened.source if opened else GenotypeSource(context, inputs, keeps_conversion=True)
        trait = opened.trait if opened else read_trait(source, inputs.trait)
        phenotypes = kind(trait, inputs, as_classes)
        qc = QualityControl(source, inputs.filters)
        phenotypes.drop_incomplete_samples(qc, budget.memory)
        qc.choose_variants(defers_chr=keeps_genome)
        phenotypes.read_conditions(qc)
        if has_mind:
            qc.vouch_for_variants()
        else:
            drop_sex_chromosomes(qc)
        return qc

    def conclude() -> tuple[Dataset, Trait, int]:
        nonlocal labels, genome
        drop_constant_variants(qc.value)
        genome = Genome.of(qc.value)
        qc.value.drop_other_chromosomes()
        dataset = conclude_dataset(qc.value)
        labels = VariantLabels(qc.value)
        trait = phenotypes.conclude(dataset, qc.value)
        phenotypes.kinships.read()
        return dataset, trait, len(phenotypes.kinships)

    # All ranks share the passes over the calls. That of --mind includes X, and may drop samples.
    qc = Rooted(comm, open_study)
    if has_mind:
        filter_samples_by_calls(qc, scanner)
        qc.do(drop_sex_chromosomes)
    dataset, trait, n_matrices = filter_variants_by_calls(qc.value, scanner, conclude)
    return Study(dataset, trait, n_matrices, labels, phenotypes, genome)
