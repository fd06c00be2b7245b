"""23 and 24 are X and Y only if the calls or the sexes say so, and a Roman X is ten."""

import numpy as np
import pytest

from hpcgen.data.sex_chromosomes import interpret
from hpcgen.io import plink
from tests.support import ending, random_study, refusal, result, run, summary, write_fileset

N = 120
IS_MALE = np.arange(N) % 2 == 0
NUMBERS = list(map(str, range(1, 27)))
ROMANS = "I II III IV V VI VII VIII IX X XI XII".split()


def write(folder, copies, names, is_male=None):
    """The variants are shared evenly among the named chromosomes."""
    prefix = write_fileset(folder / "study", copies, np.zeros(N))
    chromosomes = np.repeat(names, len(copies) // len(names))
    bim = (f"{name} v{i} 0 {i + 1} A G\n" for i, name in enumerate(chromosomes))
    ending(prefix, ".bim").write_text("".join(bim))
    sexes = np.zeros(N, int) if is_male is None else 2 - is_male
    fam = (f"f{i} s{i} 0 0 {sex} {np.sin(i)}\n" for i, sex in enumerate(sexes))
    ending(prefix, ".fam").write_text("".join(fam))
    return prefix


def outbred(n_chromosomes, n_each=30):
    """Return copies of shape (chromosomes, variants, samples)."""
    copies = random_study(n_chromosomes * n_each, N, seed=1, missing=0.01, maf=(0.2, 0.5))[0]
    return copies.reshape(n_chromosomes, n_each, N)


def haploid(copies):
    return np.where(copies == 1, 2 * np.random.default_rng(0).integers(0, 2, copies.shape), copies)


def human(n_each=30, is_male=IS_MALE):
    copies = outbred(26, n_each)
    copies[22] = np.where(is_male, haploid(copies[22]), copies[22])
    copies[23] = np.where(is_male, haploid(copies[23]), -1)
    copies[25] = haploid(copies[25])
    return copies


def backcross():
    """Return a cross in which about a third of the offspring are homozygous on any chromosome."""
    random = np.random.default_rng(2)
    switches = random.random((26, 30, N)) < 0.015
    switches[:, 0] = random.random((26, N)) < 0.5
    return switches.cumsum(axis=1) % 2


@pytest.mark.parametrize(
    ("copies", "names", "is_male", "expected"),
    [
        pytest.param(human(), NUMBERS, IS_MALE, "23 24", id="human"),
        pytest.param(human(), NUMBERS, None, "23 24", id="no sexes"),
        pytest.param(human(2), NUMBERS, IS_MALE, "23 24", id="few variants"),
        pytest.param(human(is_male=np.ones(N, bool)), NUMBERS, None, "23 24", id="all males"),
        pytest.param(human()[22:23], ["23"], IS_MALE, "23", id="X alone"),
        pytest.param(haploid(human()), NUMBERS, IS_MALE, "23 24", id="inbred with Y"),
        pytest.param(outbred(26), NUMBERS, None, "", id="cotton"),
        pytest.param(outbred(24), NUMBERS[:24], IS_MALE, "", id="fish"),
        pytest.param(haploid(outbred(26)), NUMBERS, IS_MALE, "", id="inbred"),
        pytest.param(backcross(), NUMBERS, IS_MALE, "", id="backcross"),
        pytest.param(outbred(25), [*NUMBERS[:24], "X"], None, "X", id="buffalo"),
        pytest.param(outbred(12), ROMANS, None, "", id="yeast"),
        pytest.param(outbred(6), [*ROMANS[:5], "X"], None, "", id="hermaphrodite worms"),
        pytest.param(human()[17:23], [*ROMANS[:5], "X"], IS_MALE, "X", id="male worms"),
    ],
)
@pytest.mark.parametrize("in_outline", [False, True])
def test_which_are_x_and_y(tmp_path, copies, names, is_male, expected, in_outline):
    prefix = write(tmp_path, copies.reshape(-1, N), names, is_male)
    genotypes = plink.read(prefix, in_outline=in_outline)
    is_sex_linked = interpret(genotypes, None).on(["X", "Y"])
    assert sorted(set(genotypes.variants.chromosome[is_sex_linked].tolist())) == expected.split()


def test_x_is_asked_for_where_nothing_shows_it(tmp_path):
    write(tmp_path, outbred(24, 3).reshape(-1, N), NUMBERS[:24])
    command = "convert", "--bfile", "study", "--chr", "1,X", "--out", "x"
    assert "give --autosomes 22" in refusal(*command, cwd=tmp_path)
    run(*command, "--autosomes", 22, cwd=tmp_path)
    assert summary(tmp_path / "x")["n_variants"] == 6


@pytest.mark.parametrize(("names", "kept"), [(ROMANS, "X"), (NUMBERS, "23")])
def test_a_converted_part_keeps_the_meaning_of_its_chromosome(tmp_path, names, kept):
    write(tmp_path, outbred(len(names), 10).reshape(-1, N), names)
    run("convert", "--bfile", "study", "--chr", kept, "--out", "part", cwd=tmp_path)
    run("epistasis", "--h5", "part.h5", "--p-max", 1, "--nominal", "--out", "x", cwd=tmp_path)
    assert len(result(tmp_path / "x")) == 45
