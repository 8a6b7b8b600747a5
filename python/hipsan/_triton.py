"""Adapts Triton, as a program imports it, to a run under hipsan."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import hashlib
import os
import shutil
import sys
from typing import Any

from hipsan import _triton_driver


def adapt(triton: Any) -> None:
    """Takes the imported package. Whatever this release of it lacks is left out."""
    backends = getattr(sys.modules.get("triton.backends"), "backends", {})
    if "amd" not in backends:
        return
    amd = backends["amd"]
    others = [backend.driver for backend in backends.values() if backend is not amd]
    driver = _triton_driver.needing_no_torch(amd.driver, others)
    backends["amd"] = dataclasses.replace(amd, driver=driver)
    _provide_linker(amd.compiler)
    _judge_sizes_without_torch(amd.compiler)

    jit = sys.modules["triton.runtime.jit"]
    _key_by_file(getattr(jit, "JITCallable", jit.JITFunction))
    _accept_cupy_arrays(triton.JITFunction)
    _tune_in_every_run(sys.modules["triton.runtime.autotuner"].Autotuner)
    _launch_on_freed_memory(sys.modules[amd.driver.__module__].HIPLauncher)


def _provide_linker(compiler: Any) -> None:
    """Before 3.5 Triton needs ROCm's lld. The one of the emulator's LLVM does as well."""
    if not hasattr(compiler, "path_to_rocm_lld"):
        return
    original = compiler.path_to_rocm_lld

    def find() -> Any:
        try:
            return original()
        except Exception:
            beside = os.path.join(os.path.dirname(os.environ.get("HIPSAN_LIBLLVM", "")), "../bin")
            found = shutil.which("ld.lld", path=beside) or shutil.which("ld.lld-22")
            if not found:
                raise
            return found

    compiler.path_to_rocm_lld = staticmethod(find)


def _judge_sizes_without_torch(compiler: Any) -> None:
    """Triton 3.6, for one, imports PyTorch to ask whether buffer instructions reach a tensor."""
    if not hasattr(compiler, "is_within_2gb"):
        return
    original = compiler.is_within_2gb

    def is_within_2gb(tensor: Any) -> bool:
        if "torch" in sys.modules:
            return bool(original(tensor))
        return hasattr(tensor, "ptr_range") and bool(tensor.ptr_range() < 2**31)

    compiler.is_within_2gb = staticmethod(is_within_2gb)


def _key_by_file(function_type: Any) -> None:
    """Triton's cache goes by text and line, so a copied kernel would name the wrong file."""
    original = function_type.cache_key.fget

    def cache_key(function: Any) -> str:
        file = os.path.abspath(function.fn.__code__.co_filename)
        return hashlib.sha256(os.fsencode(original(function) + file)).hexdigest()

    function_type.cache_key = property(cache_key)


def _tune_in_every_run(autotuner_type: Any) -> None:
    """A choice from the disk would leave all other configurations unchecked."""
    autotuner_type.cache_results = property(lambda _: False, lambda _, __: None)


class _CupyArray:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)

    def data_ptr(self) -> int:
        return int(self._array.data.ptr)

    def ptr_range(self) -> int:
        return int(self._array.data.mem.size)


def _accept_cupy_arrays(function_type: Any) -> None:
    original = function_type.run

    def adapted(value: Any) -> Any:
        is_array = isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))
        return _CupyArray(value) if is_array and not hasattr(value, "data_ptr") else value

    @functools.wraps(original)
    def run(function: Any, /, *arguments: Any, **named: Any) -> Any:
        named = {name: adapted(value) for name, value in named.items()}
        return original(function, *map(adapted, arguments), **named)

    function_type.run = run


def _launch_on_freed_memory(launcher_type: Any) -> None:
    """Triton takes a freed tensor for one on the CPU, and refuses it. It takes any bare address.

    So the launch is made with that, for a report of who freed the memory and which line uses it.
    """
    original = launcher_type.__call__

    @functools.wraps(original)
    def launch(launcher: Any, /, *arguments: Any, **named: Any) -> Any:
        try:
            return original(launcher, *arguments, **named)
        except ValueError as error:
            if "cannot be accessed from Triton" in str(error):
                bare = tuple(map(_address_if_freed, arguments))
                if any(new is not old for new, old in zip(bare, arguments)):
                    original(launcher, *bare, **named)
                    error.args = ("a tensor of this launch has been freed",)
            raise

    launcher_type.__call__ = launch


def _address_if_freed(value: Any) -> Any:
    if not hasattr(value, "data_ptr"):
        return value
    is_freed = ctypes.CDLL(None).hipsan_python_is_freed(ctypes.c_void_p(value.data_ptr()))
    return value.data_ptr() if is_freed else value
