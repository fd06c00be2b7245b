"""A file for each --test, which holds its class Test. Importing this package is instant."""

import importlib
import pkgutil
from typing import Any

NAMES = sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def find(name: str) -> Any:
    """A subclass of interaction.InteractionTest."""
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").Test
