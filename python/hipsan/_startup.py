"""What happens as an interpreter starts under `hipsan run`."""

import importlib
from types import ModuleType

from hipsan._imports import Action, after_import, before_import


def activate() -> None:
    """Runs in every Python process, so it imports little, and leaves the rest to `_imports`."""
    before_import("cupy", _lazily("_cupy_kernels", "provide_hipcc"))
    after_import("cupy.cuda.compiler", _lazily("_cupy_kernels", "add_lines"))
    after_import("cupy.cuda.memory", _lazily("_cupy_pools", "follow"))
    after_import("torch", _lazily("_torch", "follow"))


def _lazily(module: str, function: str) -> Action:
    def act(imported: ModuleType) -> None:
        getattr(importlib.import_module(f"hipsan.{module}"), function)(imported)

    return act
