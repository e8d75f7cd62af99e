"""The packages that only modes and layouts need."""

import importlib
from typing import Any

from vicinal.errors import VicinalError


def needed(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise VicinalError(f"{purpose} need {package}; run `pip install {package}`") from error
