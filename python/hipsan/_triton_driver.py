"""Triton's driver for HIP, with what it would ask of PyTorch taken from HIP itself."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from hipsan import _hip


class _Event:
    """For `triton.testing.do_bench`."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._seconds = 0.0

    def record(self) -> None:
        _hip.synchronize()
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end._seconds - self._seconds) * 1000


class _DeviceInterface:
    Event = _Event
    synchronize = staticmethod(_hip.synchronize)


def _run_once(launch: Callable[[], object], quantiles: Sequence[float], **_: object) -> list[float]:
    """Checks a configuration of the autotuner. All tie, so every run goes on with the first."""
    launch()
    return [0.0] * len(quantiles)


class _WithoutTorch:
    def get_current_device(self) -> int:
        return _hip.current_device()

    def set_current_device(self, device: int) -> None:
        _hip.set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        cupy = sys.modules.get("cupy")
        return int(cupy.cuda.get_current_stream().ptr) if cupy else 0

    def get_device_interface(self) -> _DeviceInterface:
        return _DeviceInterface()

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        pass


def needing_no_torch(own: Any, others: Sequence[Any]) -> type:
    """A class in place of Triton's `own`, which it gives way to where PyTorch for ROCm works."""
    module = sys.modules[own.__module__]

    class Driver(_WithoutTorch, own):  # type: ignore[misc]
        def __new__(cls) -> Any:
            return own() if own.is_active() else super().__new__(cls)

        def __init__(self) -> None:
            self.utils = module.HIPUtils()
            self.launcher_cls = module.HIPLauncher

        @staticmethod
        def is_active() -> bool:
            return own.is_active() or not any(other.is_active() for other in others)

    # Triton wants exactly one active driver, and the machine may have an NVIDIA GPU.
    if os.environ.get("HIPSAN_DEVICE") == "emulator":
        for other in others:
            other.is_active = staticmethod(lambda: False)
    return Driver
