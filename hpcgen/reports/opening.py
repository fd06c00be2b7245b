"""The plain sentences with which every report opens, and the phrases that several of them share."""

from typing import Any

from hpcgen.reports.content import Section
from hpcgen.units import counted

TEXTBOOK_P = "P is the textbook value, which can be far too small for rare genotypes."

_MOST_NAMED = 8  # covariates
_MOST_INFLATION = 1.15  # for a summary of version 0.1.0, which does not say `inflated`


def section(analysed: str, found: str, trust: str, next_step: str) -> Section:
    """Return the opening: what was analysed and found, how far to trust it, and what to do."""
    paragraphs = analysed, found, trust, next_step and f"Next: {next_step}"
    return Section("In short", "\n".join(filter(None, paragraphs)))


def trait(summary: dict[str, Any]) -> str:
    """Return the trait's name as it stands in a sentence."""
    name = summary.get("trait")
    return f"the trait “{name}”" if name else "the trait"


def samples(summary: dict[str, Any]) -> str:
    """Return the samples that have the trait, with their classes or their measurements."""
    text = counted(summary.get("n_measured", summary["n_samples"]), "sample")
    if "n_cases" in summary:
        classes = counted(summary["n_cases"], "case"), counted(summary["n_controls"], "control")
        return f"{text} ({' and '.join(classes)})"
    if "n_measurements" in summary:
        return f"{text} ({counted(summary['n_measurements'], 'measurement')})"
    return text


def adjustments(summary: dict[str, Any], has_kinship: bool) -> str:
    """Return a sentence on all that the model allows for."""
    items = ["relatedness"] if has_kinship else []
    names = summary.get("covariates", [])
    items += names if len(names) <= _MOST_NAMED else [counted(len(names), "covariate")]
    if "pcs" in summary:
        items.append(counted(summary["pcs"], "principal component"))
    items += [f"the variant {name}" for name in summary.get("condition", ())]
    if not items:
        return "The model allows for neither covariates nor relatedness."
    return f"The model allows for {listed(items)}."


def listed(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def is_inflated(summary: dict[str, Any]) -> bool:
    return summary.get("inflated", (summary.get("lambda_gc") or 0) > _MOST_INFLATION)


def calibration(summary: dict[str, Any]) -> str:
    """Return what the inflation factor and the kind of P value say of the findings."""
    sentences = []
    if (inflation := summary.get("lambda_gc")) is not None:
        verdict = "so the P values may be too small" if is_inflated(summary) else "and 1 is ideal"
        sentences.append(f"The inflation factor is {inflation:.2f}, {verdict}.")
    if summary.get("nominal", True):
        sentences.append(TEXTBOOK_P)
    return " ".join(sentences)
