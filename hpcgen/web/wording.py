"""Puts the command line's messages into the page's words, and finds the field of each."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from hpcgen.web.catalogue import COMMANDS
from hpcgen.web.invocations import INPUTS, Invocation

_TAIL_BYTES = 2**15
_MOST_WARNINGS = 20
# The first two alternatives consume quoted text, so that a flag within it is left as it is.
_FLAG = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|(?<![^\s(])--(?P<flag>[a-z][a-z0-9-]*)")
_LINK_FOLDER = re.compile(rf"(?<![\w/]){INPUTS}/(\.\d+/)?")

# The options whose keywords do not say enough. Any other is called by its keyword.
_LABELS = {
    "absolute": "Keep negative correlations too",
    "all_traits": "All traits",
    "categorical": "Covariates that are categories",
    "chr": "Chromosomes",
    "chrom": "Chromosome column",
    "codes": "Genotype codes",
    "comet": "CoMet's binary file",
    "condition": "Variants to condition on",
    "covar": "Covariate table",
    "covar_name": "Covariates",
    "data": "Table of examples",
    "df": "Degrees of freedom",
    "dominance_matrix": "Dominance codes (W)",
    "epi2": "P value for PLINK's summary",
    "exclude": "Variants to drop",
    "extract": "Variants to use",
    "fold": "Column of folds",
    "folds": "Cross-validation folds",
    "format": "Output format",
    "fp": "Oversampling factor",
    "geno": "Most missing calls of a variant",
    "group": "Column of groups",
    "hwe": "Lowest Hardy-Weinberg P",
    "id": "Column of names",
    "ignore": "Columns to ignore",
    "je_cellmin": "Smallest cell of joint-effects",
    "k": "Neighbours",
    "keep": "Samples to use",
    "keep_filtered": "Use sites that failed a filter",
    "kinds": "Kinds of relationship",
    "kinship": "Kinship file",
    "label": "Column of labels",
    "loco": "Leave out the tested chromosome",
    "maf": "Lowest minor allele frequency",
    "map": "Marker map",
    "matrix": "Table of numbers",
    "max_r2": "Highest linkage (r²)",
    "min_cell": "Smallest genotype cell",
    "min_distance": "Least distance (kb)",
    "min_overlap": "Fewest shared samples",
    "mind": "Most missing calls of a sample",
    "missing_phenotype": "Code for a missing value",
    "mixed": "Allow for relatives",
    "modules": "Find modules",
    "mtry": "Features at a node",
    "no_scan": "Only estimate the variances",
    "nominal": "Textbook P values",
    "numeric": "Covariates that are amounts",
    "order": "Variants in a combination",
    "p_max": "Highest P value to report",
    "pairs": "Pairs to test",
    "pcs": "Principal components as covariates",
    "pheno": "Trait table",
    "pheno_name": "Trait",
    "pos": "Position column",
    "remove": "Samples to drop",
    "samples_in": "Samples are in",
    "screen_p": "P value of the screen",
    "set1": "First set of variants",
    "set2": "Second set of variants",
    "top": "Number of best results",
    "trait": "Type of trait",
    "way": "Vectors compared at once",
}
# The page has one field for all formats of genotypes.
SAME_FIELD = dict.fromkeys(("bfile", "pfile", "file", "tfile", "vcf", "h5"), "genotypes")


def label(keyword: str) -> str:
    keyword = SAME_FIELD.get(keyword, keyword)
    return _LABELS.get(keyword) or keyword.replace("_", " ").capitalize()


def reworded(message: str, command: str) -> str:
    """Return a message with each option's label for its flag, and each file's name for its link."""

    def as_label(found: re.Match[str]) -> str:
        keyword = (found["flag"] or "").replace("-", "_")
        return f"“{label(keyword)}”" if keyword in COMMANDS[command] else found[0]

    if message.startswith("Give the input with exactly one of"):
        return "Choose one input file."
    return _FLAG.sub(as_label, _LINK_FOLDER.sub("", message))


def advice(message: str, command: str, invocation: Invocation) -> dict[str, Any]:
    """Return an error as the page shows it, and the keyword of the field that it belongs to.

    That is the first file or option that the message names.
    """
    places = {message.find(link): keyword for link, keyword in invocation.keywords.items()}
    places.pop(-1, None)
    for found in _FLAG.finditer(message):
        keyword = (found["flag"] or "").replace("-", "_")
        if keyword in COMMANDS[command]:
            places[found.start()] = keyword
    field = places[min(places)] if places else None
    return {"text": reworded(message, command), "field": SAME_FIELD.get(str(field), field)}


def error_in(printed: str) -> str | None:
    """Return the error among what a command has printed, or else its last line."""
    lines = printed.strip().splitlines()
    errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    return (errors or lines)[-1] if lines else None


def warnings(printed: str, command: str) -> list[str]:
    lines = (line for line in printed.splitlines() if line.startswith("Warning: "))
    return [reworded(line.removeprefix("Warning: "), command) for line in lines][:_MOST_WARNINGS]


def tail(path: Path) -> str:
    """Return the end of a text file, or nothing if it is not there."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")
    return ""
