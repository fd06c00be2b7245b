"""Simulates a large cohort of full siblings from three populations, a chromosome at a time."""

from pathlib import Path

import numpy as np

from hpcgen.io import codes

N_CHROMOSOMES = 22
FAMILY = 4  # siblings
FST = 0.03
HERITABILITY = 0.5
PLANTED_CHI_SQUARE = 150  # about, at any number of samples
_BED_MAGIC = b"\x6c\x1b\x01"


def planted(n_variants: int) -> tuple[int, int]:
    """Return the numbers of the two variants that interact."""
    return n_variants // 5, 4 * n_variants // 5


def write(
    prefix: Path, n_samples: int, n_variants: int, least_frequency: float = 0.05, seed: int = 0
) -> None:
    """Write a fileset, and PREFIX.traits with four traits that share their polygenes.

    PLANTED, which is also in the .fam, has one interacting pair. NULL, LOGNORMAL and RARE, which
    has 1% cases, have none.
    """
    random = np.random.default_rng(seed)
    family = np.arange(n_samples) // FAMILY
    population = np.arange(family[-1] + 1) % 3
    chromosomes = np.arange(n_variants) * N_CHROMOSOMES // n_variants
    genes = np.zeros(n_samples)
    product = np.ones(n_samples)

    with Path(f"{prefix}.bed").open("wb") as bed:
        bed.write(_BED_MAGIC)
        for chromosome in range(N_CHROMOSOMES):
            numbers = np.flatnonzero(chromosomes == chromosome)
            # Each child takes one haplotype of each parent up to a crossover, and then the other.
            begins_with_first = random.random((2, n_samples)) < 0.5
            crossovers = random.choice(numbers, (2, n_samples))
            for number in numbers:
                is_planted = number in planted(n_variants)
                common = 0.4 if is_planted else (2 * least_frequency) ** random.random() / 2
                shape = (1 - FST) / FST
                frequencies = random.beta(common * shape, (1 - common) * shape, 3)[population]
                parents = random.random((2, 2, len(population)), np.float32) < frequencies
                first, second = parents.repeat(FAMILY, axis=2)[..., :n_samples]
                takes_first = begins_with_first ^ (crossovers < number)
                copies = ((first & takes_first) | (second & ~takes_first)).sum(axis=0, dtype="i1")
                bed.write(codes.encode(copies[None]).tobytes())
                genes += random.normal() * copies
                if is_planted:
                    product *= (copies - copies.mean()) / copies.std()

    null = HERITABILITY**0.5 * (genes - genes.mean()) / genes.std()
    null += (1 - HERITABILITY) ** 0.5 * random.normal(size=n_samples)
    null += 0.3 * population[family]
    with_pair = null + (0.7 * PLANTED_CHI_SQUARE / n_samples) ** 0.5 * product
    traits = with_pair, null, np.exp(null), 1 + (null > np.quantile(null, 0.99))

    ids = [f"f{family[sample]} s{sample}" for sample in range(n_samples)]
    fam = (f"{name} 0 0 1 {value:.6f}\n" for name, value in zip(ids, with_pair, strict=True))
    Path(f"{prefix}.fam").write_text("".join(fam))
    bim = (f"{c + 1} v{k} 0 {100_000 * (k + 1) % 2**31} A G\n" for k, c in enumerate(chromosomes))
    Path(f"{prefix}.bim").write_text("".join(bim).replace(" ", "\t"))
    rows = (
        f"{name} {a:.6f} {b:.6f} {c:.6f} {d}\n"
        for name, a, b, c, d in zip(ids, *traits, strict=True)
    )
    Path(f"{prefix}.traits").write_text("FID IID PLANTED NULL LOGNORMAL RARE\n" + "".join(rows))
