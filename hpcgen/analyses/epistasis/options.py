"""The options of hpcgen epistasis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpcgen.analyses.kinship.options import ESTIMATORS
from hpcgen.methods.epistasis import scores
from hpcgen.options import OneOf, Resume, Section, file, flag, number, option, whole_number
from hpcgen.run.options import nominal_option, phase_option

if TYPE_CHECKING:
    from hpcgen.io.text import TextSource

DEFAULT_P_MAX = 1e-4
DEFAULT_TOP = 1000
DEFAULT_EPI2 = 0.01

_P_VALUE = number(1e-300, 1)


@dataclass(frozen=True)
class EpistasisOptions:
    """None is a default that depends on the data; see defaults.py."""

    order: int = option(
        whole_number(2, 4), "K", "Variants in a combination, 2 to 4 [default: 2].", 2
    )
    test: str | None = option(
        OneOf(scores.NAMES),
        None,
        "The test of each combination [default: for pairs logistic, or linear if the trait is "
        "quantitative; else k2].",
        resume=Resume.BY_FINGERPRINT,
    )
    p_max: float | None = option(
        _P_VALUE,
        "P",
        f"Report those with P at most this [default: {DEFAULT_P_MAX:g}, or 1 with --top].",
        aliases=("--epi1",),
    )
    top: int | None = option(
        whole_number(1, 2**62),
        "K",
        f"Report the K best [default for a test with no P value: {DEFAULT_TOP}].",
    )
    set1: TextSource | None = option(
        file, "FILE", "Pair these variants with all, or with --set2.", resume=Resume.BY_FINGERPRINT
    )
    set2: TextSource | None = option(
        file, "FILE", "The other side of those pairs.", resume=Resume.BY_FINGERPRINT
    )
    pairs: TextSource | None = option(
        file, "FILE", "Test only these, such as an earlier result.", resume=Resume.BY_FINGERPRINT
    )
    replicate: bool = flag(
        "Those pairs are from another cohort, so the threshold is 0.05 over their number.",
        resume=Resume.MAY_CHANGE,
    )
    nominal: bool = nominal_option()
    min_distance: float | None = option(
        number(0),
        "KB",
        "Leave out variants closer than this [default: 1000 for case-only, else 0].",
    )
    max_r2: float | None = option(number(0, 1), "R2", "Leave out variants more linked than this.")
    min_cell: int = option(
        whole_number(0, 2**30),
        "N",
        "Leave out tables with an occupied genotype cell smaller than this.",
        default=0,
    )
    plink_output: bool = flag(
        "Also write PLINK 1.9's .epi.* and .summary. Implies --nominal.",
        section=Section.PLINK,
        resume=Resume.BY_FINGERPRINT,  # --epi2 has a value exactly if this is on
    )
    epi2: float | None = option(
        _P_VALUE, "P", f"For that summary's N_SIG [default: {DEFAULT_EPI2}].", section=Section.PLINK
    )
    je_cellmin: int | None = option(
        whole_number(0, 2**30),
        "N",
        "The fewest cases and controls in a cell of joint-effects [default: 5].",
    )
    screen_p: float | None = option(
        _P_VALUE,
        "P",
        "With covariates or a mixed model, refit the pairs that a screen gives this P; 1 fits all "
        "[default: from --p-max, and then widened as needed].",
    )
    df: int = option(OneOf([1, 4]), None, "4 adds dominance to the linear test [default: 1].", 1)
    mixed: bool = flag(
        "Allow for relatives and populations, by a mixed model with a computed kinship.",
        section=Section.MODEL,
    )
    estimator: str | None = option(
        OneOf(ESTIMATORS),
        None,
        "With --mixed, the definition of the kinship [default: gemma for the kind a alone, "
        "else vanraden].",
        section=Section.MODEL,
    )
    permutations: int | None = option(
        whole_number(1, 10**6),
        "N",
        "Search N more times with the trait shuffled, for family-wise P values.",
    )
    clump_kb: float | None = option(
        number(0),
        "KB",
        "How near the ends of a clump's rows are to its best row's. In a genetic map, 1000 is a "
        "centimorgan [default: 5000, or there 50000].",
        section=Section.CLUMPS,
        resume=Resume.MAY_CHANGE,
    )
    clump_r2: float = option(
        number(0, 1),
        "R2",
        "How linked they are to them [default: 0.2].",
        default=0.2,
        section=Section.CLUMPS,
        resume=Resume.MAY_CHANGE,
    )
    clump_top: int = option(
        whole_number(1, 10**6),
        "K",
        "Clump so many of the best rows [default: 10000].",
        default=10_000,
        section=Section.CLUMPS,
        resume=Resume.MAY_CHANGE,
    )
    phase: tuple[int, int] | None = phase_option()

    @property
    def noun(self) -> str:
        """What messages call a combination."""
        return {2: "pair", 3: "triple", 4: "quadruple"}[self.order]
