"""Shows hipsan each of PyTorch's tensors, by turning its caching allocator off.

`PYTORCH_NO_HIP_MEMORY_CACHING` would do that for good, and a graph cannot be captured without the
cache. So this uses the switch behind `torch.cuda.memory.caching_allocator_enable`, and turns the
cache on again when the script first needs it. A tensor remembers which way it is to be freed.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_USERS_SWITCHES = ("PYTORCH_NO_CUDA_MEMORY_CACHING", "PYTORCH_NO_HIP_MEMORY_CACHING")


def follow(torch: ModuleType) -> None:
    if getattr(getattr(torch, "version", None), "hip", None):
        # The script can choose its own settings until it first uses the GPU.
        torch.cuda._lazy_call(lambda: _stop_caching(torch))


def _stop_caching(torch: ModuleType) -> None:
    if any(name in os.environ for name in _USERS_SWITCHES):
        return
    if torch.cuda.get_allocator_backend() != "native":
        return
    # The public function does nothing until the GPU's start is complete.
    set_caching = getattr(torch._C, "_cuda_cudaCachingAllocator_enable", None)
    if set_caching is None:
        _warn(f"this PyTorch needs {'=1 '.join(_USERS_SWITCHES)}=1 to turn its cache off")
        return
    set_caching(False)
    _resume_when_needed(torch, set_caching)


def _resume_when_needed(torch: ModuleType, set_caching: Callable[[bool], None]) -> None:
    @functools.cache
    def resume_caching() -> None:
        set_caching(True)
        _warn("PyTorch needs its caching allocator from here on, for a graph or a MemPool")

    capture_begin = torch.cuda.CUDAGraph.capture_begin

    @functools.wraps(capture_begin)
    def begin_with_cache(graph: Any, *arguments: Any, **keywords: Any) -> Any:
        resume_caching()
        # The other modes forbid `hipFree`, with which the tensors so far are freed.
        if len(arguments) < 2:
            keywords["capture_error_mode"] = "relaxed"
        return capture_begin(graph, *arguments, **keywords)

    torch.cuda.CUDAGraph.capture_begin = begin_with_cache

    if hasattr(getattr(torch, "accelerator", None), "Graph"):
        begin_on_any_device = torch.accelerator.Graph.capture_begin

        @functools.wraps(begin_on_any_device)
        def begin_on_any_device_with_cache(graph: Any) -> Any:
            resume_caching()
            graph.capture_error_mode = "relaxed"
            return begin_on_any_device(graph)

        torch.accelerator.Graph.capture_begin = begin_on_any_device_with_cache

    if hasattr(torch.cuda, "MemPool"):
        create_pool = torch.cuda.MemPool.__init__

        @functools.wraps(create_pool)
        def create_with_cache(pool: Any, *arguments: Any, **keywords: Any) -> None:
            resume_caching()
            create_pool(pool, *arguments, **keywords)

        torch.cuda.MemPool.__init__ = create_with_cache


def _warn(reason: str) -> None:
    effect = "an error that stays within PyTorch's cached memory is missed"
    print(f"=={os.getpid()}== WARNING: hipsan: {reason}; {effect}", file=sys.stderr)
