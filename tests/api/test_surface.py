"""The public names, options and columns. They are released: this may gain some, and lose none."""

import inspect
import re
import typing

import numpy as np
import pytest

import hpcgen
from hpcgen.cli.main import hpcgen as program
from tests.support import random_study

INPUT = "genotypes map samples-in codes ignore keep-filtered "
INPUT += "bfile pfile file tfile vcf h5 matrix keep remove extract exclude"
INPUT += " chr autosomes mind geno hwe maf"
TRAIT = "pheno pheno-name missing-phenotype trait"
MODEL = "covar covar-name categorical numeric condition kinship kinds"
MODEL += " solver pcs all-traits"
RUN = "out quiet threads memory device seed dry-run time-limit restart"
DATA = f"data label id ignore label-file config {RUN}"
FORESTS = "parts fp ratio k trees mtry importances"
FOLDS = "folds fold fold-file group cytobands chrom pos split-copies split-neighbours"
OPTIONS = {
    "epistasis": f"{INPUT} {TRAIT} {MODEL} {RUN} order p-max epi1 top set1 set2 pairs replicate "
    "min-distance max-r2 min-cell plink-output epi2 je-cellmin screen-p permutations clump-kb "
    "clump-r2 clump-top phase mixed estimator df test nominal",
    "similarity": f"{INPUT} {RUN} comet shape metric way threshold top histogram multiplier "
    "parameter quantile precision no-prune grid phase absolute min-overlap modules resolution",
    "kinship": f"{INPUT} {RUN} dominance-matrix kinds estimator raw format",
    "lmm": f"{INPUT} {TRAIT} {MODEL} {RUN} estimator loco no-scan df test nominal",
    "predict": f"{INPUT} {TRAIT} {MODEL} {RUN} estimator folds fold",
    "pca": f"{INPUT} {RUN} components",
    "smurf cv": f"{DATA} {FORESTS} {FOLDS}",
    "smurf train": f"{DATA} {FORESTS} {FOLDS} model",
    "smurf predict": f"{DATA} model",
    "smurf tune": f"{DATA} {FORESTS} {FOLDS} model search optimizer evaluations",
    "report": "out quiet",
    "gather": "out quiet modules resolution seed",
    "convert": f"{INPUT} {TRAIT} out quiet",
    "simulate genotypes": "samples variants maf-range missing prevalence effect order main-effect "
    "seed out quiet",
    "simulate matrix": "vectors fields planted noise seed out quiet",
    "simulate imbalanced": "rows features positives informative shift seed out quiet",
    "doctor": "",
    "inspect": f"{INPUT.partition(' keep ')[0]} pheno missing-phenotype trait covar json",
    "serve": "root port host prefix data-dir scheduler submit-options launcher jobs "
    "quota keep-days",
}


def test_the_names():
    assert dir(hpcgen) == sorted(
        "epistasis similarity kinship lmm predict pca Result KinshipResult HyperSMURFClassifier "
        "report Page HpcgenError InputError UsageError StoppedEarly __version__".split()
    )
    assert all(getattr(hpcgen, name).__doc__ for name in hpcgen.__all__)


@pytest.mark.parametrize("name", OPTIONS)
def test_the_options_and_their_help(name):
    command = program
    for word in name.split():
        command = command.commands[word]
    found = {flag[2:] for option in command.params for flag in option.opts if flag[0] == "-"}
    assert found == set(OPTIONS[name].split())
    for option in command.params:  # a help says what the option is, and then any default
        if option.opts[0].startswith("--"):
            assert re.fullmatch(r"[^\[]{10,}( \[[^\]]+\])?\.( \[required.*\])?", option.help), (
                option
            )
    *_, label, example = command.get_help(command.context_class(command)).splitlines()
    assert (label, f"hpcgen {name}" in example) == ("Example:", True)


@pytest.mark.parametrize("name", ["epistasis", "similarity", "kinship", "lmm", "predict", "pca"])
def test_each_option_is_a_typed_keyword(name):
    *named, rest = inspect.signature(getattr(hpcgen, name)).parameters.values()
    keywords = {parameter.name for parameter in named} | typing.get_args(rest.annotation)[
        0
    ].__optional_keys__
    assert keywords == {*OPTIONS[name].replace("-", "_").split(), "data", "comm"} - {"epi1"}


@pytest.mark.slow
def test_the_columns():
    def columns(table):
        return " ".join(table)

    copies, status = random_study(6, 200, seed=1)
    variants = " ".join(f"CHR{k} POS{k} ID{k} A1_{k} A2_{k} FREQ_{k}" for k in (1, 2))
    for options, statistics in (
        ({}, "BETA SE OR STAT DF P LOG10P R2 P_NOMINAL"),
        ({"covar": np.arange(200)}, "BETA SE OR STAT DF P LOG10P R2 P_RAW P_NOMINAL"),
        ({"test": "linear", "permutations": 19}, "BETA SE STAT DF P LOG10P R2 P_FWER P_NOMINAL"),
        ({"test": "boost"}, "STAT DF P LOG10P R2 P_NOMINAL"),
        ({"test": "mi"}, "STAT R2"),
        ({"test": "k2"}, "STAT LOGBF R2"),
    ):
        found = hpcgen.epistasis(copies, status, top=3, **options)
        assert columns(found.table) == f"{variants} N MIN_CELL {statistics}"
    ends = " ".join(f"CHR{k} START{k} END{k} ID{k} POS{k}" for k in (1, 2))
    verdicts = "VERDICT P_CONDITIONAL CONDITIONED_ON P_RANK"
    assert columns(found.clumps) == f"CLUMP N_HITS {ends} ROW STAT LOGBF {verdicts}"
    assert found.clumps[verdicts.split()].isna().all(axis=None)
    assert found.summary.keys() >= {
        *"version command ranks device n_tests n_results seconds".split()
    }
    found = hpcgen.lmm(copies, status, solver="dense")
    assert columns(found.table) == "CHR POS ID A1 A2 FREQ N BETA SE STAT P LOG10P P_NOMINAL"
    assert columns(found.variance) == "COMPONENT VARIANCE SE SHARE AT_BOUNDARY SHARE_SE"
    assert columns(hpcgen.similarity(copies, metric="ccc").table) == "ID1 ID2 ALLELE1 ALLELE2 VALUE"
