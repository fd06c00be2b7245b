"""From the input options to the samples and variants that an analysis uses."""

import hashlib
import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen.analyses.options import GenotypeInput, TraitInput
from hpcgen.errors import InputError
from hpcgen.io import chromosomes, hdf5, plink, traits
from hpcgen.io.genotypes import Calls, Genotypes, Variants
from hpcgen.kernels import packing
from hpcgen.runtime.comm import Communicator
from hpcgen.units import counted

log = logging.getLogger(__name__)

_SURVEY_BYTES = 2**21  # of calls, read at once by a thread
_LEFT_OUT = -1


@dataclass(frozen=True)
class Catalogue:
    """What only the root needs: how to name the results, and how to know the input again."""

    variants: Variants  # all of the file's
    counts: np.ndarray  # of the kept variants; see packing.count_calls
    fingerprints: dict[str, str]
    facts: dict[str, object]  # for the summary


@dataclass(frozen=True)
class Study:
    """What every rank needs to load blocks."""

    calls: Calls
    classes: packing.Classes
    kept: np.ndarray  # the file's numbers of the variants that are analysed

    def load(self, places: range | np.ndarray) -> packing.Block:
        """Pack some of the kept variants, given their ascending places among those."""
        which = slice(places.start, places.stop) if isinstance(places, range) else places
        return packing.pack(self.calls.read(self.kept[which]), self.classes)


def input_files(source: GenotypeInput, trait: TraitInput | None = None) -> list[Path]:
    files = plink.fileset(source.path) if source.format == "bfile" else [source.path]
    return [*files, trait.path] if trait and trait.path else files


def read_genotypes(source: GenotypeInput) -> Genotypes:
    genotypes = {"bfile": plink.read, "h5": hdf5.read}[source.format](source.path)
    sizes = counted(len(genotypes.variants), "variant"), counted(len(genotypes.samples), "sample")
    log.info("%s: %s and %s.", genotypes.calls.path, *sizes)
    return genotypes


def load_study(
    comm: Communicator, source: GenotypeInput, trait: TraitInput, n_threads: int
) -> tuple[Study, Catalogue | None]:
    """The root reads the text, and all ranks share one pass over the calls."""

    def read() -> tuple[Variants, Calls, np.ndarray]:
        genotypes = read_genotypes(source)
        found = traits.read(genotypes, trait.path, trait.name, trait.missing)
        return genotypes.variants, genotypes.calls, _class_labels(found)

    on_root = comm.on_root(read)
    calls, labels = comm.from_root(lambda: on_root[1:])  # type: ignore[index]
    classes = packing.Classes.from_labels(labels)
    surveyed = _survey(comm, calls, classes, n_threads)
    catalogue = None

    def choose() -> np.ndarray:
        nonlocal catalogue
        assert on_root and surveyed
        variants, (counts, digest) = on_root[0], surveyed
        kept, dropped = _choose_variants(variants, counts, calls.path)
        fingerprints = {
            "the genotypes": digest,
            "the variants' names": variants.digest(),
            "the trait": hashlib.sha256(labels.tobytes()).hexdigest(),
        }
        n_controls, n_cases = (int(np.count_nonzero(labels == label)) for label in (0, 1))
        facts = {
            "n_samples": n_controls + n_cases,
            "n_cases": n_cases,
            "n_controls": n_controls,
            "n_variants": len(kept),
            "n_variants_dropped": dropped,
        }
        catalogue = Catalogue(variants, counts[kept], fingerprints, facts)
        return kept

    return Study(calls, classes, comm.from_root(choose)), catalogue


def _class_labels(trait: traits.Trait) -> np.ndarray:
    n_values = len(set(trait.values[~np.isnan(trait.values)].tolist()))
    if not trait.is_binary and n_values > 1:
        raise InputError(
            f"The logistic test needs cases and controls, but {trait.source} has {n_values:,} "
            "different values. Give --pheno a trait coded 1 (control) and 2 (case)."
        )
    labels = np.where(np.isnan(trait.values), _LEFT_OUT, trait.values > 0).astype(np.int8)
    n_missing, n_controls, n_cases = np.bincount(labels + 1, minlength=3).tolist()
    sizes = f"{counted(n_cases, 'case')} and {counted(n_controls, 'control')}"
    if min(n_cases, n_controls) < 2:
        problem = "only one class" if n_values < 2 else "too few in one class"
        raise InputError(
            f"The trait has {problem}: {trait.source} gives {sizes} ({trait.coding or 'all 0'}). "
            "At least two of each are needed; check the column and its coding."
        )
    log.info("Trait: %s; %s.", trait.source, trait.coding)
    log.info("%s; %s without a value left out.", sizes, counted(n_missing, "sample"))
    return labels


def _survey(
    comm: Communicator, calls: Calls, classes: packing.Classes, n_threads: int
) -> tuple[np.ndarray, str] | None:
    """For the root: each variant's genotype counts, and a digest of all the calls."""
    length = max(1, _SURVEY_BYTES // calls.row_bytes)
    starts = range(0, calls.n_variants, length)
    mine = starts[len(starts) * comm.rank // comm.size : len(starts) * (comm.rank + 1) // comm.size]

    def survey(start: int) -> tuple[np.ndarray, int]:
        rows = calls.read(np.arange(start, min(start + length, calls.n_variants)))
        return packing.count_calls(rows, classes), zlib.crc32(rows.data)

    def survey_mine() -> list[tuple[np.ndarray, int]]:
        with ThreadPoolExecutor(min(n_threads, 8)) as threads:
            return list(threads.map(survey, mine))

    slabs = [slab for share in comm.gather(comm.everywhere(survey_mine)) for slab in share]
    if not slabs:
        return None
    counts, checksums = zip(*slabs, strict=True)
    return np.concatenate(counts), hashlib.sha256(repr(checksums).encode()).hexdigest()


def _choose_variants(
    variants: Variants, counts: np.ndarray, path: Path
) -> tuple[np.ndarray, dict[str, int]]:
    on_x_or_y = chromosomes.is_sex_chromosome(variants.chromosome)
    constant = (np.count_nonzero(counts, axis=1) < 2) & ~on_x_or_y
    kept = np.flatnonzero(~on_x_or_y & ~constant).astype(np.int32)
    dropped = {"x_or_y": int(on_x_or_y.sum()), "monomorphic": int(constant.sum())}
    reasons = f"{dropped['x_or_y']:,} on X or Y, and {dropped['monomorphic']:,} that do not vary"
    if len(kept) < 2:
        raise InputError(
            f"{path} has {counted(len(kept), 'variant')} left after leaving out {reasons} "
            "among the analysed samples. At least two are needed."
        )
    log.info("%s kept. Left out: %s.", counted(len(kept), "variant"), reasons)
    return kept, dropped
