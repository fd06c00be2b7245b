"""Exhaustive genomics computations on a laptop or a cluster.

The command line and the names in __all__ are the public interface. Every submodule is private.
"""

from hpcgen.errors import HpcgenError, InputError, StoppedEarly, UsageError

__version__ = "0.2.0"
__all__ = [
    "HpcgenError",
    "HyperSMURFClassifier",
    "InputError",
    "KinshipResult",
    "Page",
    "Result",
    "StoppedEarly",
    "UsageError",
    "epistasis",
    "kinship",
    "lmm",
    "pca",
    "predict",
    "report",
    "similarity",
]

# Importing this from typing would delay the moment at which __main__.py blocks the stop signals.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpcgen.api.classifier import HyperSMURFClassifier
    from hpcgen.api.functions.epistasis import epistasis
    from hpcgen.api.functions.kinship import kinship
    from hpcgen.api.functions.lmm import lmm
    from hpcgen.api.functions.pca import pca
    from hpcgen.api.functions.predict import predict
    from hpcgen.api.functions.report import report
    from hpcgen.api.functions.similarity import similarity
    from hpcgen.api.types import KinshipResult, Page, Result

_HOMES = {
    "HyperSMURFClassifier": "api.classifier",
    **{
        name: f"api.functions.{name}"
        for name in ("epistasis", "kinship", "lmm", "pca", "predict", "report", "similarity")
    },
    **dict.fromkeys(("KinshipResult", "Page", "Result"), "api.types"),
}


def __getattr__(name: str) -> object:
    """Import a public name on first use, since pandas and scikit-learn take a second to load."""
    import importlib

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
