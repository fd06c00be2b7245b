"""On the root: what a search has found, as the summary's facts and in plain sentences."""

import decimal
import logging
from collections import Counter
from typing import Any

from hpcgen.analyses.epistasis import verdicts
from hpcgen.analyses.epistasis.top_hits import TopHits
from hpcgen.methods.epistasis import separation
from hpcgen.methods.verdicts import rule
from hpcgen.units import counted, is_stricter

log = logging.getLogger(__name__)

IS_REVERSED = "is_reversed"  # a column of the hits: whether BETA has the other sign than in --pairs

# What each verdict says of one clump, and of several.
_PHRASES = {
    rule.INTERACTION: ("is an interaction", "are interactions"),
    rule.SCALE: ("depends on the trait's scale", "depend on the trait's scale"),
    rule.SINGLE_VARIANT: ("is explained by single variants", "are explained by single variants"),
    "NA": ("has no verdict, as its phase has none", "have no verdict, as their phases have none"),
}


def conclude(top_hits: TopHits, facts: dict[str, Any]) -> dict[str, Any]:
    """Return the summary's facts on the verdicts, given all its others."""
    hits = top_hits.hits
    is_significant = verdicts.is_significant(hits, facts)
    n_significant = int(is_significant[top_hits.leaders].sum())
    by_verdict = Counter(text.decode() for text in hits["VERDICT"][top_hits.leaders].tolist())

    sentence = _describe_clumps(n_significant, by_verdict, facts)
    if len(is_significant) < facts["n_results"] and is_significant[-1]:
        sentence += f" That is of the best {len(is_significant):,} rows (--clump-top)."
    elif facts["n_results"] == facts.get("top") and is_significant[-1]:
        sentence += " More may lie beyond --top."
    if IS_REVERSED in hits:
        is_reversed = hits[IS_REVERSED] & is_significant
        if n_reversed := int(is_reversed[top_hits.leaders].sum()):
            sentence += f" But in {n_reversed:,} the sign of BETA is opposite to the list's"
            sentence += ", which is no replication."
    if n_significant and facts.get("inflated"):
        sentence += " But the P values are inflated, so none of this can be trusted yet."
    elif n_significant and facts.get("nominal"):
        sentence += " These P values are nominal, and may be far too small."
    return {
        "n_significant_clumps": n_significant,
        "verdicts": {verdict: by_verdict[verdict] for verdict in rule.VERDICTS},
        "finding": sentence,
    }


def _describe_clumps(n_significant: int, by_verdict: Counter[str], facts: dict[str, Any]) -> str:
    clumps = f"{counted(n_significant, 'clump')} {'passes' if n_significant == 1 else 'pass'}"
    threshold = verdicts.threshold_of(facts)
    if threshold is None and facts.get("fwer_threshold") is None:
        return f"The {facts['test']} test has no P value, so its rows are only a ranking."
    if threshold is None:
        return f"{clumps} the permutations' threshold, which tests for any association at all."
    # The table may end before the threshold, and then shows only some of what passes.
    is_cut_short = is_stricter(facts.get("p_max", 1), threshold)
    if not n_significant and is_cut_short:
        # The advice is rounded up, or it would leave out the rows that only just pass.
        enough = float(decimal.Context(2, decimal.ROUND_UP).create_decimal(f"{threshold:.12g}"))
        return f"No row passes --p-max. Raise it to {enough:g} to see all that is significant."
    if not n_significant:
        return f"Nothing is significant: no row passes the threshold of P = {threshold:.2g}."
    parts = [
        f"{by_verdict[verdict]:,} {singular if by_verdict[verdict] == 1 else plural}"
        for verdict, (singular, plural) in _PHRASES.items()
        if by_verdict[verdict]
    ]
    sentence = f"{clumps} the threshold of P = {threshold:.2g}: {', '.join(parts)}."
    return f"{sentence} More may lie beyond --p-max." if is_cut_short else sentence


def separation_facts(counts: Counter[str], named: dict[str, list[str]]) -> dict[str, Any]:
    """Warn of the pairs that separate cases from controls, and return the summary's facts on them.

    named gives the two IDs of each pair in separation.first_pairs, by name_of(pair).
    """
    n_pairs = counts[separation.COUNT]
    if not n_pairs:
        return {}
    pairs = [named[name_of(pair)] for pair in separation.first_pairs(counts)]
    listed = "; ".join(" and ".join(pair) for pair in pairs)
    log.warning(
        f"In {counted(n_pairs, 'pair')} the genotypes tell every case from every control: {listed}"
        f"{'; ...' if n_pairs > len(pairs) else '.'} Such a pair may need no product term in log "
        "odds, and so have no small P."
    )
    return {"n_separating": n_pairs, "separating_pairs": pairs}


def name_of(pair: list[int]) -> str:
    """Return a pair of indices as a key that JSON can hold."""
    return f"{pair[0]} {pair[1]}"
