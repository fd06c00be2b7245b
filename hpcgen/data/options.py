"""The options that name a study's inputs and filters.

None of them enters a resume identity by its value. What they lead to does, as digests of the calls,
the samples, the variants, the trait and the covariates.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcgen.errors import UsageError
from hpcgen.io.options import ReadingOptions
from hpcgen.options import (
    OneOf,
    Section,
    file,
    files,
    flag,
    flag_of,
    names,
    number,
    option,
    options_of,
    parse_options,
    parse_value,
    whole_number,
)

if TYPE_CHECKING:
    from hpcgen.io.in_memory import MatrixInMemory
    from hpcgen.io.relationships import KinshipInMemory
    from hpcgen.io.text import TextSource

KINDS = ("a", "d", "aa", "ad", "da", "dd")
MOST_COMPONENTS = 100
ARRAY = "array"  # the format of genotypes that a Python program holds, which has no option


def parse_kinds(text: str) -> tuple[str, ...]:
    chosen = set(text.lower().replace(",", " ").split())
    if not chosen or not chosen <= set(KINDS):
        raise ValueError(f"{text!r} is not a list of some of {','.join(KINDS)}")
    return tuple(kind for kind in KINDS if kind in chosen)


def _parse_chromosomes(text: str) -> tuple[str, ...]:
    chromosomes = tuple(text.replace(",", " ").split())
    if not chromosomes:
        raise ValueError("give names or ranges, as in 1-22,X")
    return chromosomes


def _input(metavar: str, text: str) -> Any:
    return option(files, metavar, text, default=(), may_repeat=True, section=Section.INPUT)


def _list(text: str) -> Any:
    return option(file, "FILE", text, section=Section.FILTERS)


def _threshold(metavar: str, most: float, bare_value: str | None, text: str) -> Any:
    """Return the field for a filter. As in PLINK, some may be given with no value."""
    text += f" [alone: {bare_value}]." if bare_value else "."
    return option(number(0, most), metavar, text, bare_value=bare_value, section=Section.FILTERS)


@dataclass(frozen=True)
class InputFormats:
    """The options of which exactly one names the input."""

    genotypes: tuple[Path, ...] = _input(
        "FILE", "Genotypes in any format. Repeat it to join files, as one for each chromosome."
    )
    bfile: tuple[Path, ...] = _input("PREFIX", "PLINK's .bed, .bim and .fam.")
    pfile: tuple[Path, ...] = _input("PREFIX", "PLINK 2's .pgen, .pvar and .psam.")
    file: tuple[Path, ...] = _input("PREFIX", "PLINK's .ped and .map.")
    tfile: tuple[Path, ...] = _input("PREFIX", "PLINK's .tped and .tfam.")
    vcf: tuple[Path, ...] = _input("FILE", "VCF, plain or compressed, or BCF.")
    h5: tuple[Path, ...] = _input("FILE", "What `hpcgen convert` wrote.")
    matrix: tuple[Path, ...] = _input("FILE", "Numbers with a row per marker: text, .npy or HDF5.")


@dataclass(frozen=True)
class MainInput:
    """The genotypes or the matrix that a command works on."""

    option: str  # the keyword that gave it, or ARRAY
    # Genotypes may be in several files, end to end. An ARRAY of letters is held as TextInMemory.
    sources: tuple[Path | MatrixInMemory, ...]
    reading: ReadingOptions = field(default_factory=ReadingOptions)

    @classmethod
    def choose(cls, keywords: Mapping[str, Any], more_formats: Sequence[str] = ()) -> MainInput:
        """Return the one that the keywords name. more_formats are those of one command alone."""
        formats = [*options_of(InputFormats), *more_formats]
        chosen = [name for name in (*formats, ARRAY) if keywords.get(name) is not None]
        if len(chosen) != 1:
            flags = ", ".join(map(flag_of, chosen or formats))
            cure = " Files of several formats can all go to --genotypes." if chosen else ""
            raise UsageError(f"Give the input with exactly one of {flags}.{cure}")
        sources = parse_value(options_of(InputFormats)["genotypes"], keywords[chosen[0]])
        return cls(chosen[0], sources, parse_options(ReadingOptions, keywords))

    @property
    def source(self) -> Path | MatrixInMemory:
        """The only source of a matrix, which unlike genotypes cannot be joined."""
        if len(self.sources) > 1:
            raise UsageError(
                f"{flag_of(self.option)} takes one matrix here, and {len(self.sources)} are given. "
                "Join them in one file, or if they are genotypes, give each to --genotypes."
            )
        return self.sources[0]

    @property
    def path(self) -> Path:
        """Its first path as it was typed. For an array, that is its keyword."""
        return Path(str(self.sources[0]))


@dataclass(frozen=True)
class TraitOptions:
    pheno: TextSource | None = option(
        file, "FILE", "A table of traits [default: .fam].", section=Section.MODEL
    )
    pheno_name: str | None = option(
        str, "NAME", "Its column [default: first after the IDs].", section=Section.MODEL
    )
    missing_phenotype: str | None = option(
        str,
        "VALUE",
        "The one code for a missing value [default: -9, -999 and the like, if far from the rest].",
        section=Section.MODEL,
    )
    trait: str | None = option(
        OneOf(["binary", "quantitative"]),
        None,
        "How to take the values [default: told from them].",
        section=Section.MODEL,
    )


@dataclass(frozen=True)
class SeveralTraits:
    """What the analyses of a trait add to TraitOptions."""

    pheno_name: str | None = option(
        str, "A,B", "Its column, or several [default: first after the IDs].", section=Section.MODEL
    )
    all_traits: bool = flag(
        "Analyse each column of --pheno that is no covariate.", section=Section.MODEL
    )


@dataclass(frozen=True)
class Filters:
    keep: TextSource | None = _list("Use only these samples.")
    remove: TextSource | None = _list("Drop these samples.")
    extract: TextSource | None = _list("Use only these variants.")
    exclude: TextSource | None = _list("Drop these variants.")
    chr: tuple[str, ...] = option(
        _parse_chromosomes,
        "LIST",
        "Use only these chromosomes, as in 1-4,22.",
        default=(),
        may_repeat=True,
        section=Section.FILTERS,
    )
    autosomes: int | None = option(
        whole_number(1),
        "N",
        "The species' number of them; N+1 is then X, and N+2 Y.",
        section=Section.FILTERS,
    )
    mind: float | None = _threshold(
        "SHARE", 1, "0.1", "Drop samples with more of their calls missing"
    )
    geno: float | None = _threshold(
        "SHARE", 1, "0.1", "Drop variants with more of their calls missing"
    )
    hwe: float | None = _threshold(
        "P", 1, None, "Drop variants with a lower exact Hardy-Weinberg P"
    )
    maf: float | None = _threshold(
        "FREQ", 0.5, "0.01", "Drop variants with a rarer minor allele; at most 0.5"
    )

    @property
    def look_at_calls(self) -> bool:
        return any(limit is not None for limit in (self.mind, self.geno, self.hwe, self.maf))


def _columns(text: str) -> Any:
    return option(names, "A,B", text, default=(), may_repeat=True, section=Section.MODEL)


@dataclass(frozen=True)
class Adjustment:
    """What a model has beside the variants."""

    covar: tuple[TextSource, ...] = option(
        files,
        "FILE",
        "A table of covariates: numbers or words. May be repeated.",
        default=(),
        may_repeat=True,
        section=Section.MODEL,
    )
    covar_name: tuple[str, ...] = _columns("Its columns [default: all].")
    categorical: tuple[str, ...] = _columns("The columns whose numbers are categories.")
    numeric: tuple[str, ...] = _columns("The columns whose small whole numbers are quantities.")
    condition: tuple[str, ...] = option(
        names,
        "ID,ID",
        "Variants whose additive and dominance terms join the covariates.",
        default=(),
        may_repeat=True,
        section=Section.MODEL,
    )
    kinship: tuple[Path | KinshipInMemory, ...] = option(
        files,
        "FILE",
        "A mixed model's matrices: ours, GCTA's, GEMMA's, or with names. May be repeated.",
        default=(),
        may_repeat=True,
        section=Section.MODEL,
    )
    kinds: tuple[str, ...] = option(
        parse_kinds,
        "LIST",
        f"The matrices, of {','.join(KINDS)} [default: all of --kinship; a if computed].",
        default=(),
        section=Section.MODEL,
    )
    solver: str | None = option(
        OneOf(["auto", "dense", "iterative"]),
        None,
        "How to fit a computed kinship. The iterative solver forms no matrix "
        "[default: auto, which takes it for a large study].",
        section=Section.MODEL,
    )
    pcs: int | None = option(
        whole_number(1, MOST_COMPONENTS),
        "K",
        "Compute so many principal components, and add them to the covariates.",
        section=Section.MODEL,
    )

    def __post_init__(self) -> None:
        for keyword in "covar_name", "categorical", "numeric":
            if getattr(self, keyword) and not self.covar:
                raise UsageError(
                    f"{flag_of(keyword)} needs --covar, the table that has those columns."
                )
        if both := set(self.categorical) & set(self.numeric):
            raise UsageError(f"{min(both)!r} is in --categorical and in --numeric. Choose one.")


@dataclass(frozen=True)
class StudyInputs:
    """All that a command is told about its data."""

    main: MainInput
    trait: TraitOptions = field(default_factory=TraitOptions)
    filters: Filters = field(default_factory=Filters)
    adjustment: Adjustment = field(default_factory=Adjustment)

    @classmethod
    def parse(cls, keywords: Mapping[str, Any], more_formats: Sequence[str] = ()) -> StudyInputs:
        return cls(
            MainInput.choose(keywords, more_formats),
            parse_options(TraitOptions, keywords),
            parse_options(Filters, keywords),
            parse_options(Adjustment, keywords),
        )
