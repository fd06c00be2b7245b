"""Every command as a function of its keywords: the one way in, for the command line and Python.

A keyword's value is text as it was typed, or a Python value. All ranks make the same call. Each
function imports its analysis only when it is called, so that --help is instant.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.analyses.kinship.options import KinshipOptions
from hpcgen.analyses.lmm.options import LmmOptions
from hpcgen.analyses.pca.options import PcaOptions
from hpcgen.analyses.predict.options import PredictOptions
from hpcgen.analyses.similarity.options import ModuleOptions, SimilarityOptions
from hpcgen.analyses.simulate.options import GenotypeOptions, ImbalancedOptions, MatrixOptions
from hpcgen.analyses.smurf import options as smurf_options
from hpcgen.api.console import showing_log
from hpcgen.data.options import (
    Adjustment,
    Filters,
    InputFormats,
    SeveralTraits,
    StudyInputs,
    TraitOptions,
)
from hpcgen.io.options import ReadingOptions
from hpcgen.options import options_of, parse_options
from hpcgen.run.options import Launch, RunOptions

if TYPE_CHECKING:
    from hpcgen.analyses.traits.turns import MakeAnalysis
    from hpcgen.io.parsmurf import Config
    from hpcgen.run.analysis import Analysis
    from hpcgen.run.context import RunContext
    from hpcgen.run.results import Outcome

T = TypeVar("T")

Keywords = Mapping[str, Any]

_OF_ANY_DATA = InputFormats, ReadingOptions, Filters, RunOptions
_OF_A_TRAIT = TraitOptions, SeveralTraits, Adjustment
OPTIONS = {
    "epistasis": options_of(*_OF_ANY_DATA, *_OF_A_TRAIT, EpistasisOptions),
    "similarity": options_of(*_OF_ANY_DATA, SimilarityOptions, ModuleOptions),
    "kinship": options_of(*_OF_ANY_DATA, KinshipOptions),
    "lmm": options_of(*_OF_ANY_DATA, *_OF_A_TRAIT, LmmOptions),
    "predict": options_of(*_OF_ANY_DATA, *_OF_A_TRAIT, PredictOptions),
    "pca": options_of(*_OF_ANY_DATA, PcaOptions),
}
INSPECT_OPTIONS = options_of(InputFormats, ReadingOptions, TraitOptions)
INSPECT_OPTIONS["covar"] = options_of(Adjustment)["covar"]
del INSPECT_OPTIONS["pheno_name"]


def run(
    launch: Launch, keywords: Keywords, make_analysis: Callable[[RunContext], Analysis]
) -> Outcome:
    """Run any analysis, with the RunOptions that are among the keywords."""
    with _starting(launch, keywords) as context:
        from hpcgen.run.driver import run_analysis

        return run_analysis(make_analysis(context))


def epistasis(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, EpistasisOptions)
    from hpcgen.analyses.epistasis.analysis import Epistasis

    return _run_on_traits(launch, keywords, Epistasis, inputs, options)


def similarity(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, SimilarityOptions, more_formats=["comet"])
    clustering = _on_all_ranks(launch, lambda: parse_options(ModuleOptions, keywords))
    from hpcgen.analyses.similarity.analysis import Similarity

    return run(launch, keywords, lambda context: Similarity(context, inputs, options, clustering))


def kinship(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, KinshipOptions)
    from hpcgen.analyses.kinship.analysis import Kinship

    # --kinds is also an option of mixed models, so StudyInputs has parsed it into its adjustment.
    # Here it belongs to the analysis alone, and so the adjustment is cleared.
    return run(
        launch,
        keywords,
        lambda context: Kinship(context, replace(inputs, adjustment=Adjustment()), options),
    )


def lmm(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, LmmOptions)
    from hpcgen.analyses.lmm.analysis import Lmm

    return _run_on_traits(launch, keywords, Lmm, inputs, options)


def predict(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, PredictOptions)
    from hpcgen.analyses.predict.analysis import Predict

    return _run_on_traits(launch, keywords, Predict, inputs, options)


def pca(launch: Launch, keywords: Keywords) -> Outcome:
    inputs, options = _parse_study(launch, keywords, PcaOptions)
    from hpcgen.analyses.pca.analysis import Pca

    return run(launch, keywords, lambda context: Pca(context, inputs, options))


def read_smurf_config(launch: Launch, path: Path) -> Config:
    from hpcgen.io.parsmurf import read_config

    return launch.comm.from_root(lambda: read_config(path))


def smurf(launch: Launch, mode: str, keywords: Keywords, config: Config | None = None) -> Outcome:
    """Run cv, train, predict or tune. A configuration of parSMURF's supplies absent keywords."""
    keywords = dict(keywords)
    out_file = None
    if config:
        keywords = smurf_options.with_configuration(mode, keywords, config.options)
        if keywords.get("out") is None:
            keywords["out"] = config.out_file
            out_file = None if mode == "train" else config.out_file
    if keywords.get("out") is None and mode == "train" and keywords.get("model"):
        keywords["out"] = Path(keywords["model"]).with_suffix("")

    examples, options = _on_all_ranks(launch, lambda: smurf_options.parse(mode, keywords))
    from hpcgen.analyses.smurf.analysis import Smurf

    return run(
        launch,
        keywords,
        lambda context: Smurf(context, examples, replace(options, mode=mode, out_file=out_file)),
    )


def convert(launch: Launch, keywords: Keywords) -> Outcome:
    inputs = _on_all_ranks(launch, lambda: StudyInputs.parse(keywords))
    with _starting(launch, keywords, runs_jobs=False) as context:
        from hpcgen.analyses.convert import convert

        return convert(context, inputs)


def gather(launch: Launch, prefixes: Sequence[Path], keywords: Keywords) -> Outcome:
    clustering = _on_all_ranks(launch, lambda: parse_options(ModuleOptions, keywords))
    with _starting(launch, keywords, runs_jobs=False) as context:
        from hpcgen.analyses.gather import gather

        return gather(context, prefixes, clustering)


def simulate_genotypes(launch: Launch, keywords: Keywords) -> Outcome:
    options = parse_options(GenotypeOptions, keywords)
    with _starting(launch, keywords, runs_jobs=False) as context:
        from hpcgen.analyses.simulate import writing

        return writing.simulate_genotypes(context, options)


def simulate_matrix(launch: Launch, keywords: Keywords) -> Outcome:
    options = parse_options(MatrixOptions, keywords)
    with _starting(launch, keywords, runs_jobs=False) as context:
        from hpcgen.analyses.simulate import writing

        return writing.simulate_matrix(context, options)


def simulate_imbalanced(launch: Launch, keywords: Keywords) -> Outcome:
    options = parse_options(ImbalancedOptions, keywords)
    with _starting(launch, keywords, runs_jobs=False) as context:
        from hpcgen.analyses.simulate import writing

        return writing.simulate_imbalanced(context, options)


def report(launch: Launch, prefix: Path, keywords: Keywords) -> None:
    """Write a report. It takes no lock, and leaves the analysis's summary and log as they are."""
    out = None if keywords.get("out") is None else _parse_run(launch, keywords, False).out

    def write() -> None:
        from hpcgen.analyses.report import report

        report(prefix, out, commit=launch.stopper.see_it_through)

    with showing_log(launch.comm.is_root, bool(keywords.get("quiet"))):
        launch.comm.on_root(write)


def inspect(launch: Launch, keywords: Keywords) -> dict[str, Any]:
    """Return what the readers recognise in some files."""
    inputs = _on_all_ranks(launch, lambda: StudyInputs.parse(keywords))
    from hpcgen.analyses.inspection import inspect

    with showing_log(launch.comm.is_root, is_quiet=True):
        return launch.comm.from_root(lambda: inspect(inputs))


def doctor(launch: Launch) -> list[str]:
    """Return on the root the lines that describe this launch."""
    from hpcgen.analyses.doctor import doctor

    lines = doctor(launch.comm)
    launch.comm.everywhere(launch.stopper.check)
    return lines


def _run_on_traits(
    launch: Launch, keywords: Keywords, make: MakeAnalysis, inputs: StudyInputs, options: Any
) -> Outcome:
    """Run an analysis of one trait, or of each of several."""
    from hpcgen.analyses.traits.turns import Turn

    wanted = _on_all_ranks(launch, lambda: parse_options(SeveralTraits, keywords))
    if wanted.all_traits or "," in (wanted.pheno_name or ""):
        from hpcgen.analyses.traits import choosing, running

        if launch.comm.from_root(lambda: choosing.are_several(inputs.trait, wanted.all_traits)):
            with _starting(launch, keywords) as context:
                return running.run_traits(context, make, inputs, options)
    return run(launch, keywords, lambda context: make(context, inputs, options, Turn()))


def _on_all_ranks(launch: Launch, parse: Callable[[], T]) -> T:
    """Parse some options, and raise on all ranks even if only one has a wrong path or --memory."""
    return launch.comm.everywhere(parse)


def _parse_study(
    launch: Launch, keywords: Keywords, options_class: type[T], more_formats: Sequence[str] = ()
) -> tuple[StudyInputs, T]:
    def parse() -> tuple[StudyInputs, T]:
        options = parse_options(options_class, keywords)
        return StudyInputs.parse(keywords, more_formats), options

    return _on_all_ranks(launch, parse)


def _parse_run(launch: Launch, keywords: Keywords, runs_jobs: bool) -> RunOptions:
    """Parse RunOptions. A command that runs no jobs ignores $HPCGEN_TIME_LIMIT and the like."""
    return _on_all_ranks(launch, lambda: parse_options(RunOptions, keywords, runs_jobs))


@contextlib.contextmanager
def _starting(launch: Launch, keywords: Keywords, runs_jobs: bool = True) -> Iterator[RunContext]:
    """Parse the RunOptions and yield the run's context, while its log is shown on the console."""
    options = _parse_run(launch, keywords, runs_jobs)
    from hpcgen.run.context import RunContext

    with showing_log(launch.comm.is_root, options.quiet):
        yield RunContext(launch, options)
