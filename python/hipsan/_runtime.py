"""The functions of `hipsan.h`, from the runtime that `hipsan run` has loaded into the process."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path
from typing import Any


class Runtime:
    def __init__(self, library: ctypes.CDLL) -> None:
        address, size, text = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
        signatures: dict[str, tuple[Any, ...]] = {
            "hipsan_mark_allocated": (None, address, size, size),
            "hipsan_mark_freed": (None, address, address),
            "hipsan_unmark": (None, address, size),
            "hipsan_finding_count": (size,),
            "hipsan_set_label": (None, text),
            "hipsan_settle": (ctypes.c_int, ctypes.c_uint),
            "hipsan_set_transcript": (None, text),
        }
        for name, (result, *arguments) in signatures.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        self._library = library

    def mark_allocated(self, block: int, size: int, capacity: int) -> None:
        self._library.hipsan_mark_allocated(block, size, capacity)

    def mark_freed(self, block: int, stream: int) -> None:
        self._library.hipsan_mark_freed(block, stream)

    def unmark(self, start: int, size: int) -> None:
        """Gives these bytes back to the allocation that they lie in."""
        self._library.hipsan_unmark(start, size)

    def finding_count(self) -> int:
        return int(self._library.hipsan_finding_count())

    def settle(self, seconds: float) -> bool:
        """Waits for all devices, and says whether they became idle in this time."""
        return bool(self._library.hipsan_settle(round(min(max(seconds, 0), 1e6) * 1000)))

    def will_free(self, block: int) -> None:
        """Its `hipFree` is not the script's, so that wait must hide none of the script's races."""
        self._library.hipsan_python_will_free(ctypes.c_void_p(block))

    def set_label(self, label: str | None) -> None:
        """For this process, and the children that it starts from now on."""
        self._library.hipsan_set_label(_export("HIPSAN_LABEL", label))

    def set_transcript(self, path: Path | None) -> None:
        """Has the same processes append their reports and warnings to this file too."""
        name = None if path is None else str(path)
        self._library.hipsan_set_transcript(_export("HIPSAN_TRANSCRIPT", name))


def _export(variable: str, value: str | None) -> bytes | None:
    if value is None:
        os.environ.pop(variable, None)
        return None
    encoded = value.encode(errors="surrogateescape").replace(b"\0", b"\\0")
    os.environb[variable.encode()] = encoded
    return encoded


@functools.cache
def find() -> Runtime | None:
    """`None` outside `hipsan run`."""
    if not os.environ.get("HIPSAN_RUN_DIR"):
        return None
    try:
        return Runtime(ctypes.CDLL(None))
    except AttributeError:
        return None
