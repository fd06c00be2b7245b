"""A kinship with no IDs is compared with the genotypes, and duplicated samples are named."""

from types import SimpleNamespace

import numpy as np
import pytest

from hpcgen.data import relatedness
from hpcgen.data.options import Filters
from hpcgen.data.qc import QualityControl
from hpcgen.errors import InputError
from hpcgen.io import plink
from hpcgen.io.relationships import Relationship
from tests import relatives
from tests.relatives import centred_kinship
from tests.support import random_study, refusal, run, same_bytes

N = 120
COPIES, TRAIT, _ = relatives.families(1200, 20, 6, seed=1, missing=0.02)
KINSHIP = centred_kinship(COPIES)
SHUFFLED = np.random.default_rng(0).permutation(N)


def checked(folder, copies):
    genotypes = plink.read(relatives.write_study(folder, copies, TRAIT))
    source = SimpleNamespace(path=folder, sample_info=genotypes, genotypes=lambda: genotypes)
    qc = QualityControl(source, Filters())
    qc.choose_variants()
    return qc


def check(folder, copies, matrix, kind="a"):
    relationship = Relationship(folder / "k", None, np.arange(N), None, False, folder / "k.id")
    relatedness.check_order(checked(folder, copies), relationship, matrix, [kind])


def in_order(order):
    return KINSHIP[np.ix_(order, order)]


@pytest.mark.parametrize(
    ("matrix", "kind"),
    [
        pytest.param(KINSHIP, "a", id="the same markers"),
        pytest.param(centred_kinship(COPIES[600:]), "a", id="other markers"),
        pytest.param(np.kron(np.eye(20), np.ones((6, 6))) + np.eye(N), "a", id="pedigree"),
        pytest.param(1 - abs(COPIES[:, None] - COPIES[..., None]).mean(axis=0) / 2, "a", id="IBS"),
        pytest.param(np.eye(N), "a", id="identity"),
        pytest.param(KINSHIP**2, "aa", id="epistasis"),
        pytest.param(centred_kinship(1 * (COPIES == 1)), "d", id="dominance"),
    ],
)
def test_a_matrix_in_the_right_order_passes(tmp_path, matrix, kind):
    check(tmp_path, COPIES[:600], matrix, kind)


def test_unrelated_samples_cannot_contradict_a_matrix(tmp_path):
    check(tmp_path, random_study(600, N, seed=1)[0], KINSHIP)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (in_order(SHUFFLED), "another order, or it is an inverse"),
        (np.linalg.inv(KINSHIP + 0.01 * np.eye(N)), "another order, or it is an inverse"),
        (in_order(np.arange(N)[::-1]), "reversed"),  # which keeps the families together
        (in_order(np.argsort([f"s{i}" for i in range(N)])), "sorted by ID"),
        (in_order([6, *range(1, 6), 0, *range(7, N)]), "the rows of 's0', 's6'"),
    ],
)
def test_a_matrix_in_another_order_is_refused(tmp_path, matrix, message):
    with pytest.raises(InputError, match=message):
        check(tmp_path, COPIES, matrix)


def test_the_advised_file_of_ids_gives_the_right_result(tmp_path):
    relatives.write_study(tmp_path, COPIES[:300], TRAIT)
    np.savetxt(tmp_path / "right.txt", KINSHIP)
    np.savetxt(tmp_path / "k.txt", in_order(SHUFFLED))
    command = "lmm", "--bfile", "study", "--kinship"
    assert "each row in k.id" in refusal(*command, "k.txt", "--out", "x", cwd=tmp_path)
    (tmp_path / "k.id").write_text("".join(f"s{i}\n" for i in SHUFFLED))
    run(*command, "k.txt", "--out", "x", cwd=tmp_path)
    run(*command, "right.txt", "--out", "right", cwd=tmp_path)
    assert same_bytes(tmp_path / "x", tmp_path / "right")


@pytest.mark.parametrize("trait", [TRAIT, 1.0 * (TRAIT > 0)], ids=["measured", "binary"])
def test_duplicates_in_both_genotypes_and_trait_are_named(tmp_path, caplog, trait):
    copies, trait = COPIES.copy(), trait.copy()
    relatedness.warn_of_duplicates(checked(tmp_path, copies), np.arange(len(trait)), trait)
    assert not caplog.text

    copies[:, [50, 70, 90]] = copies[:, [3, 3, 20]]
    copies[::10, 50] = -1
    copies[::100, 70] = 1
    trait[[50, 70, 90]] = trait[3], trait[3], 1 - trait[20]  # the last is a twin
    relatedness.warn_of_duplicates(checked(tmp_path, copies), np.arange(len(trait)), trait)
    assert "trait: 's50' of 's3', 's70' of 's3'. " in caplog.text
