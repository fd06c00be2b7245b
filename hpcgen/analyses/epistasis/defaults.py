"""Refuses options of hpcgen epistasis that do not go together, and fills in their defaults."""

from dataclasses import replace

from hpcgen.analyses.epistasis.options import (
    DEFAULT_EPI2,
    DEFAULT_P_MAX,
    DEFAULT_TOP,
    EpistasisOptions,
)
from hpcgen.data.options import Adjustment
from hpcgen.data.phenotypes import Trait
from hpcgen.errors import UsageError
from hpcgen.methods.epistasis import scores
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.options import refuse_first


def check(options: EpistasisOptions, adjustment: Adjustment) -> None:
    """Refuse all that can be known to be wrong before the trait is read."""
    # Until then, logistic can stand for linear: both are of pairs, and have P values.
    name = options.test or ("logistic" if options.order == 2 else "k2")
    test_class = scores.find(name)
    adjusting = _adjusting(options, adjustment)
    for_pairs = _given(
        {"--set1": options.set1, "--plink-output": options.plink_output, "--pairs": options.pairs}
    )
    for_pairs += adjusting

    if options.order not in test_class.orders:
        suitable = [other for other in scores.NAMES if options.order in scores.find(other).orders]
        raise UsageError(
            f"--test {name} has no order {options.order}. These do: {', '.join(suitable)}."
        )
    if options.order > 2 and for_pairs:
        raise UsageError(f"{for_pairs[0]} is for pairs. Leave it out, or use --order 2.")
    if not issubclass(test_class, ChiSquareTest) and (options.p_max or options.plink_output):
        needs_p = "--p-max" if options.p_max else "--plink-output"
        raise UsageError(f"--test {name} has no P value, which {needs_p} needs. Use --top instead.")
    if not issubclass(test_class, ChiSquareTest) and options.replicate:
        raise UsageError(f"--test {name} has no P value, which --replicate needs. Choose another.")
    if adjusting:
        _check_adjusted(options, adjusting)

    refuse_first(
        (
            adjustment.kinds and not (adjustment.kinship or options.mixed),
            "--kinds chooses among the matrices of --kinship or --mixed.",
        ),
        (
            options.mixed and adjustment.kinship,
            "--mixed computes the kinship that --kinship would give. Leave one out.",
        ),
        (
            options.estimator and not options.mixed,
            "--estimator is for the kinship that --mixed computes. Add that, or leave it out.",
        ),
        (
            adjustment.solver and not (adjustment.kinship or options.mixed),
            "--solver is for a mixed model. Add --mixed, or leave it out.",
        ),
        (
            options.screen_p and options.pairs,
            "--pairs fits every listed pair. Leave out --screen-p.",
        ),
        (
            options.pairs and options.set1,
            "--pairs and --set1 both choose the pairs. Leave one out.",
        ),
        (
            options.plink_output and (options.pairs or options.phase or options.permutations),
            "--plink-output does not go with --pairs, --phase or --permutations.",
        ),
        (
            options.permutations and options.phase,
            "--permutations needs the whole search in one run, which resumes. Leave out --phase.",
        ),
        (
            options.permutations and options.pairs,
            "--permutations repeats a search, and a list was chosen by one. Leave out --pairs.",
        ),
        (
            options.replicate and not options.pairs,
            "--replicate needs --pairs, the findings of the other cohort.",
        ),
        (options.set2 and not options.set1, "--set2 needs --set1, the other side of the pairs."),
        (options.epi2 and not options.plink_output, "--epi2 is for the summary of --plink-output."),
        (options.top and options.plink_output, "--plink-output keeps pairs by --epi1, not --top."),
        (
            options.je_cellmin is not None and name != "joint-effects",
            "--je-cellmin is for --test joint-effects.",
        ),
    )


def _adjusting(options: EpistasisOptions, adjustment: Adjustment) -> list[str]:
    """Return the options that ask for a trait model."""
    return _given(
        {
            "--covar": adjustment.covar,
            "--condition": adjustment.condition,
            "--pcs": adjustment.pcs,
            "--kinship": adjustment.kinship,
            "--mixed": options.mixed,
            "--df 4": options.df > 1,
        }
    )


def _given(values: dict[str, object]) -> list[str]:
    return [flag for flag, value in values.items() if value]


def _check_adjusted(options: EpistasisOptions, adjusting: list[str]) -> None:
    refuse_first(
        (
            options.permutations and adjusting != ["--df 4"],
            f"--permutations shuffles the trait among samples, and with {adjusting[0]} they are "
            "not exchangeable. Use the summary's `bonferroni` instead.",
        ),
        (
            options.plink_output,
            f"PLINK's files have no place for a test with {adjusting[0]}. "
            "Leave out --plink-output.",
        ),
        (
            options.test not in (None, "linear")
            and adjusting[-1] in ("--kinship", "--mixed", "--df 4"),
            f"{adjusting[-1]} is for --test linear, which is only approximate for a binary trait.",
        ),
        (
            options.test not in (None, "linear", "logistic"),
            f"--test {options.test} takes no covariates. Use logistic or linear.",
        ),
    )


def check_for_trait(options: EpistasisOptions, adjustment: Adjustment, trait: Trait) -> None:
    """Refuse what depends on whether the trait is of unbalanced repeated measures."""
    weighted = "Unbalanced repeated measures are weighted"
    refuse_first(
        (
            options.screen_p and not (_adjusting(options, adjustment) or trait.replicates),
            "--screen-p is for covariates and mixed models. Other screens lose nothing.",
        ),
        (
            trait.replicates and options.permutations,
            f"{weighted}, so the samples are not exchangeable. Leave out --permutations.",
        ),
        (
            trait.replicates and options.plink_output,
            f"{weighted}, which PLINK's files cannot say. Leave out --plink-output.",
        ),
    )


def needs_classes(options: EpistasisOptions, adjustment: Adjustment) -> bool | None:
    """Return whether the trait must be cases and controls, or None if its values decide."""
    if adjustment.kinship or options.mixed or options.df > 1:
        return False
    if options.test is None:
        return None if options.order == 2 else True
    return scores.find(options.test).needs_classes


def with_defaults(options: EpistasisOptions, trait: Trait) -> EpistasisOptions:
    """Return the options with every default filled in, except that of --screen-p."""
    name = options.test
    if name is None and options.order > 2:
        name = "k2"
    elif name is None:
        name = "logistic" if trait.as_classes else "linear"
    test_class = scores.find(name)
    options = replace(options, test=name)
    if options.min_distance is None:
        options = replace(options, min_distance=test_class.default_distance)

    if not issubclass(test_class, ChiSquareTest):
        return replace(options, top=options.top or DEFAULT_TOP)
    p_max = options.p_max or (1.0 if options.top or options.pairs else DEFAULT_P_MAX)
    epi2 = options.epi2 or (DEFAULT_EPI2 if options.plink_output else None)
    return replace(options, p_max=p_max, epi2=epi2, nominal=options.nominal or options.plink_output)


def with_p_max_at_least(options: EpistasisOptions, threshold: float) -> EpistasisOptions:
    """Return the options with the default --p-max raised to the threshold of significance.

    In a study of a few variants, the usual default would leave out significant rows. A nominal
    search keeps that default, which is PLINK's.
    """
    if not options.p_max or options.nominal:
        return options
    return replace(options, p_max=max(options.p_max, threshold))


def wants_default_screen(given: EpistasisOptions) -> bool:
    """Return whether an adjusted test with these options, as they were typed, screens its pairs."""
    return not (given.screen_p or given.df > 1 or given.pairs or given.p_max == 1)
