"""Judges a VCF, a BCF, a .pgen or a BGEN file as a whole, by the tallies of its pieces.

Some facts show only at the end of a file: whether it was imputed, whether it was merged from single
samples, and how many sites failed a FILTER. They are logged here, or the file is refused.
"""

import contextlib
import logging
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io.genotypes import Batch
from hpcgen.io.request import Request
from hpcgen.io.sites import Piece, Tally
from hpcgen.io.text import quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

# A file is refused early if so many of its first sites have no calls, or show that it was merged.
_MOST_WITHOUT_CALLS = 1000
_MOST_WITHOUT_REFERENCE = 100_000

# A file with no 0/0 was merged if it has at least this share and this number of missing calls.
_MERGED_SHARE = 0.1
_MERGED_CALLS = 20

# Imputation gives any genotype to a sample without reads, whereas a caller gives it 0/0, and only
# now and then something else. A file was imputed if the other genotypes lack reads at least this
# often, as a share of how often 0/0 does.
_IMPUTED_RATIO = 0.1


def batches(
    path: Path, pieces: Iterator[Piece], n_samples: int, request: Request, has_ref: bool = True
) -> Iterator[Batch]:
    """Yield the batches of a file's pieces. has_ref is whether its format says which allele is REF.

    A 0/0 with a depth of 0 is a call in an imputed file, and is otherwise missing. So from the
    first of those on, both readings of each piece wait in a scratch file, until the end of the file
    shows which is right. That way a pipe can be read, and memory does not grow.
    """
    as_called = Tally()
    without_unread = Tally()
    with contextlib.ExitStack() as stack:
        waiting: IO[bytes] | None = None
        n_waiting = 0
        for piece in pieces:
            other_reading = piece.without_unread or piece
            as_called.add(piece.tally)
            without_unread.add(other_reading.tally)
            if as_called.n_sites >= _MOST_WITHOUT_CALLS:
                _require_calls(path, as_called)
            if has_ref and as_called.n_sites >= _MOST_WITHOUT_REFERENCE:
                _refuse_merged(path, as_called, n_samples)

            if piece.batch and (waiting or piece.without_unread):
                if not waiting:
                    stack.enter_context(storage.writing(request.folder))
                    waiting = stack.enter_context(tempfile.TemporaryFile(dir=request.folder))
                pickle.dump((piece.batch, other_reading.batch), waiting)
                n_waiting += 1
            elif piece.batch:
                yield piece.batch

        is_imputed = _judge_depths(path, as_called)
        tally = as_called if is_imputed else without_unread
        _report_filters(path, tally, request.options.keep_filtered)
        _require_calls(path, tally)
        if has_ref:
            _refuse_merged(path, tally, n_samples)
        _report_dosages(path, tally, n_samples)

        if waiting:
            waiting.seek(0)
            for _ in range(n_waiting):
                with_unread_calls, without_them = pickle.load(waiting)
                request.report(1)  # which lets the run stop
                yield with_unread_calls if is_imputed else without_them


def _judge_depths(path: Path, tally: Tally) -> bool:
    """Return whether the calls of 0/0 that have a depth of 0 were imputed, and log that."""
    if not tally.n_reference_unread:
        return False
    reference_share = tally.n_reference_unread / tally.n_reference
    other_share = tally.n_other_unread / max(1, tally.n_other)
    is_imputed = other_share >= _IMPUTED_RATIO * reference_share
    found = f"{path} has {counted(tally.n_reference_unread, 'call')} of 0/0 with a depth of 0"
    if is_imputed:
        others = counted(tally.n_other_unread, "other call")
        log.info("%s, and %s of that depth. So it was imputed, and all are used.", found, others)
    else:
        log.info("%s. No read supports them, so they are taken as missing.", found)
    return is_imputed


def _report_filters(path: Path, tally: Tally, keep_filtered: bool) -> None:
    """Log the sites that failed a FILTER, or raise if no other is left."""
    if not tally.n_failed:
        return
    names = [f"{quoted(name)}: {n:,}" for name, n in tally.failures.most_common(5)]
    if len(tally.failures) > len(names):
        names.append("...")
    listed = ", ".join(names)
    if not tally.n_sites:
        raise InputError(
            f"Every site of {path} failed a FILTER ({listed}). To use them all the same, "
            "pass --keep-filtered."
        )
    fate = "They are used" if keep_filtered else "They are left out; --keep-filtered keeps them"
    failed = counted(tally.n_failed, "site")
    log.info("%s has %s that failed a FILTER (%s). %s.", path, failed, listed, fate)


def _require_calls(path: Path, tally: Tally) -> None:
    """Raise if there are sites, and none has a field from which a call could be taken."""
    if tally.n_sites and tally.n_sites_without_calls == tally.n_sites:
        raise InputError(
            f"{path} has no GT field, nor dosages as DS, GP or HDS. Call its genotypes first: "
            "`bcftools call -m` does that for what `bcftools mpileup` wrote."
        )


def _refuse_merged(path: Path, tally: Tally, n_samples: int) -> None:
    """Raise if the file was merged from files of single samples, which list no call of 0/0."""
    n_calls = (tally.n_sites - tally.n_sites_without_calls) * n_samples
    n_missing = tally.n_missing - tally.n_sites_without_calls * n_samples
    has_many_missing = max(_MERGED_CALLS, _MERGED_SHARE * n_calls) <= n_missing < n_calls
    if n_samples > 1 and has_many_missing and not tally.n_blocks_with_reference:
        raise InputError(
            f"{path} has no call of 0/0 in {counted(tally.n_sites, 'site')}, and "
            f"{n_missing / n_calls:.0%} of its calls are missing. So it was merged from files of "
            "single samples, which leave out the sites where a sample equals the reference. Call "
            "the samples jointly, or if every site was covered in all of them, merge them again "
            "with `bcftools merge --missing-to-ref`. If no sample can be 0/0, as in a backcross, "
            "convert the file with `plink2 --make-bed` and give that to --bfile."
        )


def _report_dosages(path: Path, tally: Tally, n_samples: int) -> None:
    """Log how many calls were taken from dosages, and how much that loses."""
    if tally.n_unfit_dosages:
        log.warning(
            "%s has %s whose DS, GP or HDS is not dosages or probabilities for the site's alleles. "
            "They stay missing.",
            path,
            counted(tally.n_unfit_dosages, "absent call"),
        )
    agreement = tally.agreement
    if not agreement.n_calls:
        return
    share = agreement.n_calls / (tally.n_sites * n_samples)
    r_squared = agreement.r_squared
    correlation = "" if r_squared is None else f", and with r2 = {r_squared:.3f} within variants"
    log.info(
        "%s: the genotype nearest to the dosage is taken for %s (%.1f%%). They agree with their "
        "dosages to %.3f copies (root mean square)%s.",
        path,
        counted(agreement.n_calls, "call"),
        100 * share,
        agreement.typical_error,
        correlation,
    )
