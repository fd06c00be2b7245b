"""Exhaustive genomics computations on a laptop or a cluster.

The command line and HyperSMURFClassifier are the public interface. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["HyperSMURFClassifier"]

if TYPE_CHECKING:
    from hpcgen.analyses.classifier import HyperSMURFClassifier


def __getattr__(name: str) -> object:
    """scikit-learn takes a second to import, which no command should pay."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("hpcgen.analyses.classifier"), name)
