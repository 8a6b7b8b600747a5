"""What hipsan's runtime and HIP need of the interpreter as it starts and ends."""

from __future__ import annotations

import os
import sys


def _release(library: str) -> int:
    """The last number of a C++ library's real name, or 0."""
    number = os.path.realpath(library).rpartition(".so.6.0.")[2]
    return int(number) if number.isdecimal() else 0


def prefer_newer_cxx_library() -> None:
    """conda's Python searches its own folder first, and HIP may not load after what is there."""
    ours = os.environ.get("HIPSAN_LIBSTDCXX", "")
    if ours and 0 < _release(f"{sys.base_prefix}/lib/libstdc++.so.6") < _release(ours):
        import ctypes

        ctypes.CDLL(ours)


def announce_end() -> None:
    """Daemon threads are about to lose their frames, which the runtime may be reading."""
    if len(sys._current_frames()) > 1:
        import ctypes

        getattr(ctypes.CDLL(None), "hipsan_python_is_ending", lambda: None)()
