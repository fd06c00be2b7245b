"""What needs heterozygotes is refused on inbred lines, and the advice works."""

import numpy as np
import pytest

from hpcgen.data import inbreeding
from hpcgen.errors import InputError
from tests.support import refusal, run, slow, write_fileset


def counts_of(inbreeding_coefficient, n_samples, frequency=0.3):
    heterozygous = 2 * frequency * (1 - frequency) * (1 - inbreeding_coefficient)
    shares = [1 - frequency - heterozygous / 2, heterozygous, frequency - heterozygous / 2]
    return np.random.default_rng(0).multinomial(n_samples, shares, 200)


@pytest.mark.parametrize(
    ("counts", "is_refused"),
    [
        (counts_of(1, 200), True),
        (counts_of(0.96, 200), True),
        (counts_of(0.96, 5000), False),  # which has 80 heterozygotes at each variant
        (counts_of(0.5, 200), False),
        (counts_of(0, 200, frequency=0.003), False),
    ],
)
def test_dominance_needs_heterozygotes(tmp_path, counts, is_refused):
    inbreeding.check_kinds(counts, tmp_path, ["a", "aa"])
    if is_refused:
        with pytest.raises(InputError, match=r"The kind d needs .* Give --kinds a,aa\."):
            inbreeding.check_kinds(counts, tmp_path, ["a", "d", "aa", "ad"])
    else:
        inbreeding.check_kinds(counts, tmp_path, ["a", "d"])


def test_faulty_variants_of_an_outbred_study_are_dropped_by_hwe(tmp_path):
    counts = np.vstack([counts_of(0, 200), counts_of(1, 200)[:50]])
    inbreeding.check_hardy_weinberg(counts, np.arange(250) >= 200, tmp_path)


@pytest.mark.parametrize(
    ("command", "advice", "mended"),
    [
        ("lmm --hwe 1e-6", "Leave out --hwe.", "lmm"),
        slow("lmm --df 2", "Leave out --df.", "lmm"),
        slow("lmm --kinds a,d,aa", "Give --kinds a,aa.", "lmm --kinds a,aa"),
        slow("epistasis --df 4", "Leave out --df.", "epistasis"),
        ("epistasis --test joint-effects", "Use --test allelic.", "epistasis --test allelic"),
    ],
)
@pytest.mark.slow
def test_the_advice_works(tmp_path, command, advice, mended):
    random = np.random.default_rng(0)
    copies = np.where(random.random((120, 100)) < 0.005, 1, 2 * random.integers(0, 2, (120, 100)))
    study = "--bfile", write_fileset(tmp_path / "study", copies, random.integers(1, 3, 100))
    message = refusal(*command.split(), *study, "--out", tmp_path / "x")
    assert "inbred" in message
    assert message.endswith(advice)
    run(*mended.split(), *study, "--out", tmp_path / "x")
