"""What a search for interactions has found and what should follow, in plain sentences."""

from typing import Any

from hpcgen.reports import opening
from hpcgen.reports.content import Results, Section
from hpcgen.units import is_stricter

NOUN_BY_ORDER = {2: "pairs", 3: "triples", 4: "quadruples"}

_FEWEST_FOR_MIXED = 100  # variants, from which --mixed will compute a kinship


def has_mixed_model(summary: dict[str, Any]) -> bool:
    return "solver" in summary or len(summary.get("variance_shares", ())) > 1


def section(results: Results) -> Section:
    summary = results.summary
    analysed = (
        f"The {summary['test']} test searched {summary['n_tests']:,} "
        f"{NOUN_BY_ORDER[summary['order']]} of variants for a joint effect on "
        f"{opening.trait(summary)}"
    )
    analysed += f" in {opening.samples(summary)}. " if "n_samples" in summary else ". "
    analysed += opening.adjustments(summary, has_mixed_model(summary))
    trust = opening.calibration(summary) if summary["bonferroni"] else ""
    if summary.get("verdicts", {}).get("interaction") and not opening.is_inflated(summary):
        trust += (
            " Each interaction has survived a retest beside the single variants that could mimic "
            "it, but no retest can see a cause that was not typed."
        )
    return opening.section(analysed, _found(results), trust.strip(), _next_step(summary))


def _found(results: Results) -> str:
    summary = results.summary
    text = summary.get("finding", "")
    if summary.get("n_significant_clumps"):
        text += " A clump is a finding together with those that are linked to it."
    if summary.get("verdicts", {}).get("interaction"):
        clumps = results.table(".clumps.tsv")
        best = clumps[clumps["VERDICT"] == "interaction"].iloc[0]
        names = [best[f"ID{k}"] for k in range(1, summary["order"] + 1)]
        text += f" The best interaction is of {opening.listed(names)}, at P = {best['P']:.1e}."
    return text


def _next_step(summary: dict[str, Any]) -> str:
    verdicts = summary.get("verdicts")
    if not summary["bonferroni"]:
        if summary.get("fwer_threshold") is None:
            return "add --permutations to see how high chance reaches."
        return "single variants alone can pass that threshold, so check the best rows' cells below."
    if opening.is_inflated(summary):
        if has_mixed_model(summary):
            return "check the trait for outliers, and add any missing covariates with --covar."
        if summary.get("n_variants", _FEWEST_FOR_MIXED) < _FEWEST_FOR_MIXED:
            return (
                "among so few variants, a true interaction can itself raise the inflation factor. "
                "If the samples may be of several families or populations, give a --kinship."
            )
        return "search again with --mixed, which allows for relatives and populations."
    if verdicts is None:
        return "search again with this version, which retests each finding."
    if verdicts["interaction"]:
        if summary.get("replicate"):
            return "report the pairs that pass here with the sign of BETA that they had before."
        if summary["order"] > 2:
            return "test the same variants in other samples, with --extract."
        return "test these pairs in other samples, with --pairs and --replicate."
    if verdicts["scale"]:
        return "try the trait on another scale, such as its logarithm, before calling it epistasis."
    if verdicts["single-variant"]:
        return "study the variants of CONDITIONED_ON, or search again with them in --condition."
    if not summary["n_results"] and is_stricter(summary.get("p_max", 1), summary["bonferroni"]):
        return "search again with a higher --p-max."
    return (
        "do not report the best rows as findings. Weak interactions may still exist: more samples, "
        "or only candidate variants in --extract, would give more power."
    )
