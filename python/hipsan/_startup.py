"""What happens as an interpreter starts under `hipsan run`."""

import atexit
import importlib
import sys
from types import ModuleType

from hipsan import _interpreter
from hipsan._imports import Action, after_failed_import, after_import, before_import


def activate() -> None:
    """Runs in every Python process, so it imports little, and leaves the rest to `_imports`."""
    _interpreter.prefer_newer_cxx_library()
    atexit.register(_interpreter.announce_end)
    before_import("cupy", _lazily("_cupy_kernels", "provide_hipcc"))
    after_failed_import("cupy", _explain_missing_rocm)
    after_import("cupy.cuda.compiler", _lazily("_cupy_kernels", "add_lines"))
    after_import("cupy.cuda.memory", _lazily("_cupy_pools", "follow"))
    after_import("torch", _lazily("_torch", "follow"))
    after_import("triton", _lazily("_triton", "adapt"))


def _explain_missing_rocm(error: ImportError) -> None:
    library, is_missing, _ = str(error.__cause__ or error).partition(": cannot open shared object")
    if is_missing and library.startswith(("libamdhip", "libhip", "libroc")):
        advice = "`hipsan setup --libraries` fetches ROCm 7 and its math libraries"
        print(f"hipsan: CuPy needs {library}; {advice}", file=sys.stderr)


def _lazily(module: str, function: str) -> Action:
    def act(imported: ModuleType) -> None:
        getattr(importlib.import_module(f"hipsan.{module}"), function)(imported)

    return act
