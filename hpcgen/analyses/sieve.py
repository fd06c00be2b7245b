"""The filters, in PLINK's order, with a count of what each drops."""

import logging
from pathlib import Path

import numpy as np

from hpcgen.analyses.inputs import Input
from hpcgen.analyses.options import Filters
from hpcgen.analyses.survey import Survey
from hpcgen.errors import InputError
from hpcgen.io import lists
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.io.genotypes import Calls
from hpcgen.methods import frequencies
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)


class Remaining:
    """The samples or the variants that no filter has dropped yet."""

    def __init__(self, noun: str, total: int, path: Path) -> None:
        self.numbers = np.arange(total, dtype=np.int32)  # in the file
        self.dropped: dict[str, int] = {}
        self.lengths: np.ndarray | None = None  # if each number stands for a run of them
        self._noun, self._total, self._path = noun, total, path

    def __len__(self) -> int:
        return len(self.numbers)

    def mask(self) -> np.ndarray:
        mask = np.zeros(self._total, bool)
        mask[self.numbers] = True
        return mask

    def drop(self, key: str, why: str, goes: np.ndarray, cure: str = "Loosen that filter.") -> None:
        """goes has a bool for each of those that remain."""
        gone = goes if self.lengths is None else self.lengths[self.numbers[goes]]
        self.dropped[key] = int(gone.sum())
        if goes.all():
            raise InputError(
                f"No {self._noun} of {self._path} is left: the last {self.dropped[key]:,} were "
                f"dropped {why}. {cure}"
            )
        log.info("%s dropped %s.", counted(self.dropped[key], self._noun), why)
        self.numbers = self.numbers[~goes]

    def apply_list(self, key: str, path: Path, listed: np.ndarray) -> None:
        stays = key in ("keep", "extract")
        if not listed.any():
            problem = f"No ID in {path} matches one of {self._path}"
            if stays:
                raise InputError(f"{problem}. Use the same IDs as the input does.")
            log.warning("%s, so --%s drops nothing.", problem, key)
        self.drop(key, f"by --{key} {path}", listed[self.numbers] != stays)


class Sieve:
    """On the root. Lists of samples apply at once, and the other filters in sift()."""

    def __init__(self, source: Input, filters: Filters) -> None:
        self._source, self._filters = source, filters
        self.samples = Remaining("sample", len(source.sample_info.samples), source.path)
        for key, path in ("keep", filters.keep), ("remove", filters.remove):
            if path:
                listed = lists.listed_samples(path, source.sample_info, must_match=key == "keep")
                self.samples.apply_list(key, path, listed)

    def choose_variants(self) -> None:
        """By their names. This converts the input, if it needs that."""
        self.genotypes, filters = self._source.genotypes(), self._filters
        names = self.genotypes.variants
        self.variants = Remaining("variant", len(names), self._source.path)
        for key, path in ("extract", filters.extract), ("exclude", filters.exclude):
            if path:
                self.variants.apply_list(key, path, lists.listed_variants(path, names.id))
        self.chromosomes = Chromosomes(
            names.chromosome, filters.autosomes or self._source.sample_info.hints.autosomes
        )
        if filters.chr:
            cure = f"Give names as in the file, whose first is {names.chromosome[0]}."
            self.variants.drop(
                "chr", f"by --chr {','.join(filters.chr)}", ~self._on(*filters.chr), cure
            )

    def vouch_for_variants(self) -> None:
        """Let other ranks read the calls of the variants that remain."""
        self._source.vouch_for(self.variants.numbers)

    def for_mind(self) -> tuple[Calls, np.ndarray]:
        """Females have no calls on Y."""
        return self.genotypes.calls, self.variants.numbers[~self._on("Y")]

    def apply_mind(self, n_missing: np.ndarray, n_variants: int) -> None:
        limit, shares = self._filters.mind, n_missing[self.samples.numbers] / max(1, n_variants)
        assert limit is not None
        self.samples.drop("mind", f"by --mind {limit:g}", shares > limit)

    def for_counting(self) -> tuple[Calls, np.ndarray, np.ndarray]:
        return self.genotypes.calls, self.variants.numbers, self.samples.mask()

    def apply_counts(self, counts: np.ndarray, digest: str) -> None:
        self.counts, self.digest, filters = counts, digest, self._filters
        if filters.geno is not None:
            shares = frequencies.missing_share(self.counts, len(self.samples))
            self.drop_counted(
                "geno", f"by --geno {filters.geno:g}", (shares > filters.geno) & ~self._on("Y")
            )
        if filters.hwe is not None:
            fails = frequencies.hardy_weinberg_p(self.counts) < filters.hwe
            self.drop_counted("hwe", f"by --hwe {filters.hwe:g}", fails & ~self._on("X", "Y", "MT"))
        if filters.maf is not None:
            is_rare = frequencies.minor_frequency(self.counts) < filters.maf
            self.drop_counted("maf", f"by --maf {filters.maf:g}", is_rare)

    def drop_counted(self, key: str, why: str, goes: np.ndarray, *cure: str) -> None:
        self.variants.drop(key, why, goes, *cure)
        self.counts = self.counts[~goes]

    def facts(self) -> dict[str, object]:
        return {
            "n_samples": len(self.samples),
            "n_variants": len(self.variants),
            "n_samples_dropped": self.samples.dropped,
            "n_variants_dropped": self.variants.dropped,
        }

    def _on(self, *chromosomes: str) -> np.ndarray:
        return self.chromosomes.on(chromosomes)[self.variants.numbers]


def sift(sieve: Rooted[Sieve], filters: Filters, survey: Survey) -> None:
    """Apply the filters that look at calls. Every rank takes part."""
    if filters.mind is not None:
        calls, variants = sieve.share(Sieve.for_mind)
        sieve.do(Sieve.apply_mind, survey.missing_calls(calls, variants), len(variants))
    sieve.do(
        Sieve.apply_counts, *survey.genotype_counts(*sieve.share(lambda own: own.for_counting()))
    )
