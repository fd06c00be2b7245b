"""The page's forms: the analyses that it offers, and a field for each option of their commands."""

import re
from typing import Any, NamedTuple

from hpcgen.options import OneOf, Option
from hpcgen.web import wording
from hpcgen.web.catalogue import COMMANDS, INSPECT


class Form(NamedTuple):
    title: str
    description: str
    command: str
    plain: str  # the keywords of the fields shown outside "More options", with spaces between
    values: dict[str, Any]  # the fields' initial values, by keyword


_TRAIT = "genotypes pheno pheno_name covar covar_name"
_FORMS = [
    Form(
        "Interactions",
        "Test every pair of variants for a joint effect on a trait (epistasis).",
        "epistasis",
        f"{_TRAIT} mixed maf",
        {},
    ),
    Form(
        "Single variants",
        "Test each variant for an effect on a trait, allowing for relatives (GWAS).",
        "lmm",
        f"{_TRAIT} maf",
        {},
    ),
    Form(
        "Genomic prediction",
        "Give every line a breeding value, even those that have no trait value.",
        "predict",
        f"{_TRAIT} folds",
        {"folds": 10},
    ),
    Form(
        "Kinship",
        "Compute how related all pairs of samples are.",
        "kinship",
        "genotypes kinds format",
        {"kinds": ["a"]},
    ),
    Form(
        "Kinship from KMC's files",
        "The same from tables of additive and dominance codes, Z and W.",
        "kinship",
        "matrix dominance_matrix kinds format",
        {"kinds": ["a"], "estimator": "kmc", "format": "csv"},
    ),
    Form(
        "Population structure",
        "Find the principal components of the samples.",
        "pca",
        "genotypes components",
        {},
    ),
    Form(
        "Co-expression network",
        "Correlate every pair of genes, and group them into modules.",
        "similarity",
        "matrix metric threshold absolute modules",
        {"metric": "pearson", "threshold": 0.8, "modules": True},
    ),
    Form(
        "Allele network",
        "Find alleles that occur together, by the Custom Correlation Coefficient.",
        "similarity",
        "genotypes threshold top modules",
        {"metric": "ccc"},
    ),
    Form(
        "Evaluate forests",
        "See how well a rare class, such as pathogenic variants, can be found.",
        "smurf cv",
        "data label folds",
        {},
    ),
    Form("Train forests", "Learn a model of the rare class.", "smurf train", "data label", {}),
    Form(
        "Tune forests",
        "Choose the best settings, and learn a model.",
        "smurf tune",
        "data label",
        {},
    ),
    Form("Score with forests", "Score new rows with a model.", "smurf predict", "data model", {}),
]

# These replace the command line's help where that would be unclear without its manual.
_HELP = {
    "genotypes": "VCF, PLINK, BGEN, HapMap or a table of markers, compressed or not.",
    "pheno": "A row for each sample or plot, with its name. "
    "It is not needed if the genotypes have the trait.",
    "pheno_name": "Tick one, or several to analyse each in turn.",
    "covar": "Such as site, year or sex. It may be the trait table itself.",
    "matrix": "A row for each gene or marker, and a column for each sample.",
    "maf": "Such as 0.05. Rarer variants are left out.",
    "mixed": "Tick this for breeding lines, families or several populations.",
    "label": "The heading of the column that marks the rare class, unless it is called label.",
    "kinds": "",
    "threshold": "Keep the pairs whose value is above this.",
    "absolute": "",
    "modules": "Groups that are closely linked, with their hubs.",
    "metric": "",
    "format": "h5 can be given to other analyses here, and csv opens in a spreadsheet.",
}
_KINDS = {
    "a": "Additive",
    "d": "Dominance",
    "aa": "Additive × additive",  # noqa: RUF001
    "ad": "Additive × dominance",  # noqa: RUF001
    "da": "Dominance × additive",  # noqa: RUF001
    "dd": "Dominance × dominance",  # noqa: RUF001
}


def as_json() -> dict[str, Any]:
    """Return the forms, and by command the fields that they have."""
    fields = {
        command: {
            keyword: _field(command, keyword, details)
            for keyword, details in options.items()
            if keyword not in wording.SAME_FIELD
        }
        for command, options in COMMANDS.items()
    }
    forms = [form._asdict() | {"plain": form.plain.split()} for form in _FORMS]
    return {"forms": forms, "fields": fields}


def _field(command: str, keyword: str, details: Option) -> dict[str, Any]:
    text = re.sub(
        r"(?: May be repeated| Repeat it[^.]*)\.| ?\[(?:required|alone: [\d.]+)\]", "", details.help
    )
    text = _HELP.get(keyword, wording.reworded(text, command).replace("PREFIX", "result"))
    field: dict[str, Any] = {
        "label": wording.label(keyword),
        "help": text,
        "section": details.section.value,
        "kind": "text",
        "is_inspected": keyword in INSPECT and not command.startswith("smurf"),
    }
    if details.parse is None:
        field["kind"] = "flag"
    elif details.names_a_file:
        field |= {"kind": "file", "may_repeat": details.may_repeat}
    elif isinstance(details.parse, OneOf):
        field |= {"kind": "choice", "choices": list(map(str, details.parse.choices))}
    elif keyword == "kinds":
        field |= {"kind": "ticks", "choices": _KINDS}
    elif keyword in ("pheno_name", "covar_name"):
        field["kind"] = "columns"
    return field
