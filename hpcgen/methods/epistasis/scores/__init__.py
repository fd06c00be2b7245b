"""The tests that --test can name. Each has a file here, which holds its class Test.

Importing this package is instant, since it imports none of them.
"""

import importlib
import pkgutil
from typing import Any

NAMES = sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def find(name: str) -> Any:
    """Return the subclass of interaction.InteractionTest for one of NAMES."""
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").Test
