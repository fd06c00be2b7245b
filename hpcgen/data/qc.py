"""Quality control: the filters of samples and variants, in PLINK's order, with what each drops."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hpcgen.data import inbreeding, runs, sex_chromosomes
from hpcgen.data.options import Filters
from hpcgen.data.scan import ChecksumsByRank, RowScanner
from hpcgen.data.sources import GenotypeSource
from hpcgen.errors import InputError
from hpcgen.io.chromosomes import AFTER_AUTOSOMES, HUMAN_AUTOSOMES, Chromosomes
from hpcgen.io.genotypes import Calls, Genotypes
from hpcgen.io.text import TextSource
from hpcgen.methods import frequencies
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

if TYPE_CHECKING:
    from hpcgen.io import lists

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOSEN = "Loosen that filter."


class Remaining:
    """The samples, variants or rows that no filter has dropped yet."""

    def __init__(self, noun: str, total: int, path: Path) -> None:
        self.numbers = np.arange(total, dtype=np.int32)  # in the file
        self.dropped: dict[str, int] = {}  # by the summary's key for each filter
        self.run_lengths: np.ndarray | None = None  # if each number stands for a run of variants
        self.verb = "dropped"  # what the log says of them
        self._noun = noun
        self._total = total
        self._path = path

    def __len__(self) -> int:
        return len(self.numbers)

    def mask(self) -> np.ndarray:
        """Return a bool for each item of the file, which says whether it remains."""
        mask = np.zeros(self._total, bool)
        mask[self.numbers] = True
        return mask

    def drop(self, key: str, why: str, is_dropped: np.ndarray, cure: str = _LOOSEN) -> None:
        """Drop the items for which is_dropped is true. It has a bool for each that remains.

        `key` names the filter in the summary, and `why` ends the log's sentence "3 samples dropped
        ...". If nothing would be left, this raises an error that ends with `cure`.
        """
        if self.run_lengths is None:
            n_dropped = int(is_dropped.sum())
        else:
            n_dropped = int(self.run_lengths[self.numbers[is_dropped]].sum())
        if is_dropped.all():
            raise InputError(
                f"No {self._noun} of {self._path} is left: the last {n_dropped:,} were "
                f"dropped {why}. {cure}"
            )
        log.info("%s %s %s.", counted(n_dropped, self._noun), self.verb, why)
        self.dropped[key] = n_dropped
        self.numbers = self.numbers[~is_dropped]

    def apply_list(
        self, option: str, source: TextSource, is_listed: np.ndarray, are_ranges: bool = False
    ) -> None:
        """Apply --keep, --remove, --extract or --exclude. is_listed covers the whole file."""
        keeps_listed = option in ("keep", "extract")
        if not is_listed.any():
            problem = f"No ID in {source} matches one of {self._path}"
            cure = "Use the same IDs as the input does."
            if are_ranges:
                problem = f"No range in {source} holds a variant of {self._path}"
                cure = "Use the same chromosomes and the same unit as the input does."
            if keeps_listed:
                raise InputError(f"{problem}. {cure}")
            log.warning("%s, so --%s drops nothing.", problem, option)
        self.drop(option, f"by --{option} {source}", is_listed[self.numbers] != keeps_listed)


class QualityControl:
    """The root's record of what remains of some genotypes.

    The lists of samples apply at once. Then come choose_variants(), filter_samples_by_calls() and
    filter_variants_by_calls(), between which a caller may drop more.
    """

    genotypes: Genotypes  # these three exist after choose_variants()
    variants: Remaining
    chromosomes: Chromosomes
    counts: np.ndarray  # (remaining variants, 3) by copies of A1, after filter_variants_by_calls()
    digest: str  # of the calls that were then counted

    def __init__(self, source: GenotypeSource, filters: Filters) -> None:
        self.source = source
        self.filters = filters
        self.samples = Remaining("sample", len(source.sample_info.samples), source.path)
        for option, listing in ("keep", filters.keep), ("remove", filters.remove):
            if listing:
                from hpcgen.io import lists  # which is large, and most runs have no list

                must_match = option == "keep"
                is_listed = lists.listed_samples(listing, source.sample_info, must_match)
                self.samples.apply_list(option, listing, is_listed)

    def choose_variants(self, defers_chr: bool = False) -> None:
        """Filter the variants by their IDs and chromosomes. This may convert the input.

        With defers_chr, the other chromosomes stay until drop_other_chromosomes().
        """
        filters = self.filters
        self.genotypes = self.source.genotypes()
        names = self.genotypes.variants
        self.variants = Remaining("variant", len(names), self.source.path)
        self.variants.run_lengths = self.genotypes.run_lengths
        n_autosomes = filters.autosomes or self.source.sample_info.hints.autosomes
        self.chromosomes = sex_chromosomes.interpret(self.genotypes, n_autosomes)

        for option, listing in ("extract", filters.extract), ("exclude", filters.exclude):
            if listing:
                self.variants.apply_list(option, listing, *self.read_list(listing))
        if filters.chr:
            self._check_named_chromosomes()
            is_chosen = self._is_on_named_chromosomes()
            if defers_chr and (is_chosen & ~self.is_on("X", "Y")).any():
                return
            first_left = names.chromosome[self.variants.numbers[0]]
            cure = f"Give names as in the file, whose first is {first_left}."
            self.variants.drop("chr", f"by --chr {','.join(filters.chr)}", ~is_chosen, cure)

    def drop_other_chromosomes(self) -> None:
        """Apply a deferred --chr, once the calls are counted."""
        if self.filters.chr and "chr" not in self.variants.dropped:
            why = f"from the tests by --chr {','.join(self.filters.chr)}"
            cure = "The other filters have left none there, so loosen those."
            self.drop_counted("chr", why, ~self._is_on_named_chromosomes(), cure)

    def _is_on_named_chromosomes(self) -> np.ndarray:
        return self.is_on(*self.chromosomes.named_by(self.filters.chr))

    def read_list(self, listing: TextSource, is_one_set: bool = False) -> lists.ListedVariants:
        """Return which of the file's variants a list has, by their IDs or in its ranges."""
        from hpcgen.io import lists, ranges  # as for the lists of samples

        variants = self.genotypes.variants
        loci = ranges.Loci(
            self.chromosomes, variants.position, self.genotypes.hints.in_centimorgans
        )
        return lists.read_variants(listing, variants.id, loci, is_one_set)

    def _check_named_chromosomes(self) -> None:
        """Refuse a --chr X that would miss chromosome 23, which was not found to be X."""
        present = set(self.chromosomes.run_names)
        wanted = {self.chromosomes.name_of(item) for item in self.filters.chr}
        for number, name in enumerate(AFTER_AUTOSOMES, HUMAN_AUTOSOMES + 1):
            is_missed = name in wanted and name not in present and str(number) in present
            if is_missed and not self.filters.autosomes:
                raise InputError(
                    f"--chr names {name}, but {self.source.path} has no such chromosome, and "
                    f"nothing shows that its {number} is {name}. If it is, give --autosomes 22. "
                    f"Otherwise leave {name} out."
                )

    def vouch_for_variants(self) -> None:
        """Take the checksums that other ranks need to read the calls of the remaining variants."""
        self.source.vouch_for(self.variants.numbers)

    def is_on(self, *chromosomes: str) -> np.ndarray:
        """Return whether each remaining variant is on any of these, given by their plain names."""
        return self.chromosomes.on(chromosomes)[self.variants.numbers]

    def drop_counted(self, key: str, why: str, is_dropped: np.ndarray, cure: str = _LOOSEN) -> None:
        """Drop some variants after their calls have been counted."""
        self.variants.drop(key, why, is_dropped, cure)
        self.counts = self.counts.compress(~is_dropped, axis=0)

    def facts(self) -> dict[str, object]:
        """Return what a summary says of the samples and variants."""
        return {
            "n_samples": len(self.samples),
            "n_variants": len(self.variants),
            "n_samples_dropped": self.samples.dropped,
            "n_variants_dropped": self.variants.dropped,
        }

    def _calls_for_mind(self) -> tuple[Calls, np.ndarray] | None:
        if self.filters.mind is None:
            return None
        return self.genotypes.calls, self.variants.numbers[~self.is_on("Y")]  # females have no Y

    def _apply_mind(self, n_missing: np.ndarray, n_variants: int) -> None:
        limit = self.filters.mind
        assert limit is not None
        missing_shares = n_missing[self.samples.numbers] / max(1, n_variants)
        self.samples.drop("mind", f"by --mind {limit:g}", missing_shares > limit)

    def _calls_to_count(self) -> tuple[Calls, np.ndarray, np.ndarray]:
        return self.genotypes.calls, runs.of(self.variants.numbers), self.samples.mask()

    def _apply_counts(self, counts: np.ndarray, digest: str) -> None:
        self.counts = counts
        self.digest = digest
        geno, hwe, maf = self.filters.geno, self.filters.hwe, self.filters.maf
        if geno is not None:
            is_sparse = frequencies.missing_share(self.counts, len(self.samples)) > geno
            self.drop_counted("geno", f"by --geno {geno:g}", is_sparse & ~self.is_on("Y"))
        if hwe is not None:
            fails = frequencies.hardy_weinberg_p(self.counts) < hwe
            is_tested = ~self.is_on("X", "Y", "MT")
            path = self.source.path
            inbreeding.check_hardy_weinberg(self.counts[is_tested], fails[is_tested], path)
            self.drop_counted("hwe", f"by --hwe {hwe:g}", fails & is_tested)
        if maf is not None:
            is_rare = frequencies.minor_frequency(self.counts) < maf
            self.drop_counted("maf", f"by --maf {maf:g}", is_rare)


def filter_samples_by_calls(qc: Rooted[QualityControl], scanner: RowScanner) -> None:
    """Apply --mind, if it was given. All ranks share the pass over the calls."""
    if wanted := qc.share(QualityControl._calls_for_mind):
        calls, variants = wanted
        qc.do(QualityControl._apply_mind, scanner.missing_calls(calls, variants), len(variants))


def filter_variants_by_calls(
    qc: QualityControl, scanner: RowScanner, conclude: Callable[[], T]
) -> T:
    """Count each variant's genotypes, on all ranks, and apply --geno, --hwe and --maf.

    Only the root has a qc. It then calls conclude(), whose value all ranks get.
    """

    def apply(counts: np.ndarray, digest: str, by_rank: ChecksumsByRank) -> T:
        scanner.accept(qc.genotypes.calls, by_rank)
        qc._apply_counts(counts, digest)
        return conclude()

    calls, variant_runs, is_analysed = scanner.comm.from_root(lambda: qc._calls_to_count())
    return scanner.genotype_counts(calls, runs.expanded(variant_runs), is_analysed, apply)


def filter_by_calls(qc: Rooted[QualityControl], filters: Filters, scanner: RowScanner) -> None:
    """Apply all the filters that look at calls, and read none if there is no such filter."""
    if filters.look_at_calls:
        filter_samples_by_calls(qc, scanner)
        filter_variants_by_calls(qc.value, scanner, lambda: None)
