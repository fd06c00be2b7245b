"""The public docstrings: their examples run, and they list the real keywords and columns."""

import dataclasses
import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen import HyperSMURFClassifier
from hpcgen.api.commands import OPTIONS
from hpcgen.methods.epistasis import scores
from hpcgen.options import OneOf
from tests.support import random_study, write_fileset

FUNCTIONS = [
    hpcgen.epistasis,
    hpcgen.similarity,
    hpcgen.kinship,
    hpcgen.lmm,
    hpcgen.pca,
    hpcgen.predict,
]
RESULT_TYPES = [hpcgen.Result, hpcgen.KinshipResult]
METHODS = [
    HyperSMURFClassifier.fit,
    HyperSMURFClassifier.predict_proba,
    HyperSMURFClassifier.predict,
]


def two_traits(n_samples):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_samples, 2)), columns=["A", "B"])


def name_of(documented):
    return documented.__name__


def section(documented, title):
    """Return the text under one heading of a numpydoc docstring."""
    _, *titles_and_texts = re.split(r"^(.+)\n-{3,}\n", inspect.getdoc(documented), flags=re.M)
    return titles_and_texts[titles_and_texts.index(title) + 1]


def entries(documented, *titles):
    """Return by name the type and description of each `name : type` under some headings."""
    text = "".join(section(documented, title) for title in titles)
    found = re.findall(r"^(\w+) : (.+)\n((?:\n*    .+\n?)+)", text, flags=re.M)
    by_name = {name: (type_, description) for name, type_, description in found}
    assert len(by_name) == len(found), "A name is documented twice."
    return by_name


def documented_columns(function):
    """Return the type of each (table, column) that a function's docstring lists."""
    _, *pieces = re.split(r"``result\.(\w+)``", section(function, "Returns"))
    columns = {}
    for table, text in zip(pieces[::2], pieces[1::2], strict=True):
        for names, type_ in re.findall(r"^    (\S.*) : (\w+)$", text, flags=re.M):
            for name in names.split(", "):
                columns[table, name] = type_
    return columns


def real_columns(results):
    """Return the type of each (table, column) that any of the results has."""
    type_names = {"i": "int", "f": "float", "O": "str"}
    columns = {}
    for result in results:
        for table, frame in vars(result).items():
            if isinstance(frame, pd.DataFrame):
                for name, dtype in frame.dtypes.items():
                    columns[table, name] = type_names[dtype.kind]
    return columns


@pytest.mark.parametrize(
    "documented", [*FUNCTIONS, *RESULT_TYPES, HyperSMURFClassifier, *METHODS], ids=name_of
)
def test_the_examples_print_what_they_show(documented):
    text = section(documented, "Examples")
    examples = doctest.DocTestParser().get_doctest(text, {}, name_of(documented), None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(examples)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_every_keyword_is_documented_and_no_other(function):
    documented = entries(function, "Parameters", "Other Parameters")
    assert set(documented) == {*OPTIONS[function.__name__], "data", "comm"}


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_every_keyword_but_the_required_one_says_its_default_or_that_it_is_optional(function):
    parameters = inspect.signature(function).parameters
    for name, (type_, _) in entries(function, "Parameters", "Other Parameters").items():
        default = parameters[name].default if name in parameters else None
        if default is None:
            assert re.search(r", (optional|default \S+)$", type_), name
        elif default is not inspect.Parameter.empty:
            assert type_.replace('"', "'").endswith(f", default {default!r}"), name


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_every_choice_of_a_keyword_is_documented(function):
    documented = entries(function, "Parameters", "Other Parameters")
    if function in (hpcgen.lmm, hpcgen.epistasis, hpcgen.predict):  # which refer to kinship()
        documented["estimator"] = entries(hpcgen.kinship, "Parameters")["estimator"]
    for name, option in OPTIONS[function.__name__].items():
        if isinstance(option.parse, OneOf):
            text = " ".join(documented[name]).replace('"', "'")
            assert [choice for choice in option.parse.choices if repr(choice) not in text] == []


@pytest.mark.parametrize("result_type", RESULT_TYPES, ids=name_of)
def test_every_attribute_of_a_result_is_documented(result_type):
    names = [field.name for field in dataclasses.fields(result_type) if field.name[0] != "_"]
    assert list(entries(result_type, "Attributes")) == names


@pytest.mark.parametrize("documented", [HyperSMURFClassifier, *METHODS], ids=name_of)
def test_every_parameter_of_the_classifier_is_documented_with_its_default(documented):
    parameters = dict(inspect.signature(documented).parameters)
    parameters.pop("self", None)
    described = entries(documented, "Parameters")
    assert list(described) == list(parameters)
    for name, (type_, _) in described.items():
        if parameters[name].default is not inspect.Parameter.empty:
            assert type_.endswith(f", default {parameters[name].default}")


def test_every_fitted_attribute_of_the_classifier_is_documented():
    features = pd.DataFrame({"score": np.arange(20.0)})
    model = HyperSMURFClassifier(parts=1).fit(features, features["score"] > 15)
    fitted = {name for name in vars(model) if name.endswith("_")}
    assert set(entries(model, "Attributes")) == fitted


@pytest.mark.slow
def test_the_columns_of_epistasis():
    copies, status = random_study(6, 400, seed=1, maf=(0.4, 0.5))
    variations = [{"test": name} for name in scores.NAMES]
    variations += [{"order": 4}, {"df": 4}, {"permutations": 19}, {"covar": np.arange(400)}]
    results = [hpcgen.epistasis(copies, status, top=3, **keywords) for keywords in variations]
    copies, status = random_study(100, 60, seed=1)
    results.append(hpcgen.epistasis(copies, status, top=3, mixed=True, solver="iterative"))
    results.append(hpcgen.epistasis(copies, two_traits(60), top=3, all_traits=True))
    assert documented_columns(hpcgen.epistasis) == real_columns(results)


@pytest.mark.slow
def test_the_columns_of_similarity():
    copies, _ = random_study(6, 50, seed=1)
    inputs = {"ps": copies, "ccc": copies, "duo": copies > 0}
    results = [
        hpcgen.similarity(values, metric=metric, way=way, top=9, histogram=True, modules=True)
        for metric, values in inputs.items()
        for way in (2, 3)
    ]
    assert documented_columns(hpcgen.similarity) == real_columns(results)


def test_the_columns_of_kinship():
    copies, _ = random_study(30, 10, seed=1)
    assert documented_columns(hpcgen.kinship) == real_columns([hpcgen.kinship(copies)])


@pytest.mark.slow
def test_the_columns_of_lmm(tmp_path):
    # With over a hundred variants, the fileset has the two chromosomes that `loco` needs.
    write_fileset(tmp_path / "study", *random_study(220, 60, seed=1))
    results = [hpcgen.lmm(tmp_path / "study"), hpcgen.lmm(tmp_path / "study", loco=True, df=2)]
    results.append(hpcgen.lmm(tmp_path / "study", two_traits(60), all_traits=True))
    assert documented_columns(hpcgen.lmm) == real_columns(results)


@pytest.mark.slow
def test_the_columns_of_predict():
    copies, _ = random_study(150, 60, seed=1)
    found = hpcgen.predict(
        copies, two_traits(60), all_traits=True, kinds="a,d,aa,ad,da,dd", folds=2
    )
    assert documented_columns(hpcgen.predict) == real_columns([found])
