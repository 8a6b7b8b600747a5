"""Shows hipsan each array in CuPy's memory pools.

A memory hook marks each block as it is handed out and taken back, so a pool keeps its accounts, its
limit and its allocator. A pool that the script has made is otherwise left alone. The default pool
also gives each freed block back to HIP: then no two arrays touch, and a stale pointer leads into
hipsan's quarantine and not to the next array.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hipsan import _runtime

# A free waits this long for the devices, which may be waiting for the freeing thread.
_PATIENCE_SECONDS = 10
_RELAXED_CAPTURE_MODE = 2


class _Thread(threading.local):
    has_hook = False
    # The garbage collector may free an array while this thread holds a pool's lock.
    is_in_pool = False
    may_release = False
    other_capture_mode = 0


_thread = _Thread()


def follow(memory: ModuleType) -> None:
    """Call it with `cupy.cuda.memory`, before anything has taken `MemoryPool` from there."""
    from cupy.cuda.memory_hook import MemoryHook
    from cupy_backends.cuda.api import runtime as hip

    runtime = _runtime.find()
    if runtime is None or not hip.is_hip:
        return
    hook = type("Hook", (_Marks, MemoryHook), {})(runtime, hip.__file__)
    pool = memory.MemoryPool

    def guarded(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            # A hook belongs to one thread, and a block that is handed out unseen would stay freed.
            if not _thread.has_hook:
                _thread.has_hook = True
                hook.__enter__()
            was_in_pool, _thread.is_in_pool = _thread.is_in_pool, True
            try:
                return method(*arguments, **keywords)
            finally:
                _thread.is_in_pool = was_in_pool

        return call

    # CuPy's classes cannot be changed, so a subclass takes this one's place. Compiled modules
    # that import it demand the same size and table of methods.
    inherited = ("__module__", "__doc__", "__pyx_vtable__")
    members = {name: getattr(pool, name) for name in inherited if hasattr(pool, name)}
    members["__slots__"] = ()
    for name in ("malloc", "free_all_blocks", "n_free_blocks"):
        members[name] = guarded(getattr(pool, name))
    vars(memory)["MemoryPool"] = type("MemoryPool", (pool,), members)


class _Marks:
    """The methods of the memory hook."""

    name = "hipsan"

    def __init__(self, runtime: _runtime.Runtime, hip_library: str) -> None:
        self._runtime = runtime
        self._hip = ctypes.CDLL(hip_library)
        self._is_finalizing = sys.is_finalizing
        # A graph goes on using the blocks that were freed during its capture, so the blocks of
        # these streams stay unmarked and in the pool.
        self._captured_streams: set[int] = set()

    def _current_stream(self) -> tuple[int, bool]:
        """Its handle, and whether it is being captured."""
        stream = sys.modules["cupy"].cuda.get_current_stream()
        try:
            is_capturing = bool(stream.ptr and stream.is_capturing())
        except RuntimeError:
            is_capturing = True
        if is_capturing:
            self._captured_streams.add(stream.ptr)
        return stream.ptr, is_capturing

    # A script may count on a warm pool during a capture whose mode forbids `hipMalloc`.
    def alloc_preprocess(self, **_: int) -> None:
        _thread.other_capture_mode = _RELAXED_CAPTURE_MODE
        self._swap_capture_mode()

    def alloc_postprocess(self, **_: int) -> None:
        self._swap_capture_mode()

    def _swap_capture_mode(self) -> None:
        mode = ctypes.c_int(_thread.other_capture_mode)
        self._hip.hipThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        _thread.other_capture_mode = mode.value

    def malloc_postprocess(self, *, mem_ptr: int, size: int, mem_size: int, **_: int) -> None:
        if not mem_ptr:
            return
        stream, _is_capturing = self._current_stream()
        if stream in self._captured_streams:
            self._runtime.unmark(mem_ptr, mem_size)
        else:
            self._runtime.mark_allocated(mem_ptr, size, mem_size)

    def free_preprocess(self, *, mem_ptr: int, mem_size: int, **_: int) -> None:
        _thread.may_release = False
        if self._is_finalizing():
            return
        stream, is_capturing = self._current_stream()
        if is_capturing:
            self._runtime.unmark(mem_ptr, mem_size)
        # The hook is not told which streams have used the block, so it waits for all.
        elif self._runtime.settle(_PATIENCE_SECONDS):
            self._runtime.mark_freed(mem_ptr, stream)
            _thread.may_release = not self._captured_streams and not _thread.is_in_pool

    def free_postprocess(self, *, mem_ptr: int, **_: int) -> None:
        if _thread.may_release:
            self._runtime.will_free(mem_ptr)
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
