"""The few functions of HIP that the package calls itself."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path

LIBRARY = "libamdhip64.so"


def _candidates() -> list[str]:
    """A process must not get a second HIP, so one that is loaded or chosen comes first."""
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    loaded = [line[line.index("/") :] for line in lines if f"/{LIBRARY}" in line]
    chosen = os.environ.get("TRITON_LIBHIP_PATH")
    roots = [root for root in (os.environ.get("ROCM_PATH"), "/opt/rocm") if root]
    installed = [f"{root}/{lib}/{LIBRARY}" for root in roots for lib in ("lib", "lib64")]
    return loaded[:1] or ([chosen] if chosen else [LIBRARY, *installed])


@functools.cache
def _library() -> ctypes.CDLL:
    errors = []
    for path in _candidates():
        try:
            library = ctypes.CDLL(path)
        except OSError as error:
            errors.append(error)
        else:
            library.hipGetErrorString.restype = ctypes.c_char_p
            return library
    raise RuntimeError(f"{errors[0]}; run `hipsan setup`, and start Python with `hipsan run`")


def _call(name: str, *arguments: object) -> None:
    library = _library()
    status = getattr(library, name)(*arguments)
    if status != 0:
        library.hipGetLastError()
        raise RuntimeError(f"{name}: {library.hipGetErrorString(status).decode()}")


def current_device() -> int:
    device = ctypes.c_int()
    _call("hipGetDevice", ctypes.byref(device))
    return device.value


def set_device(device: int) -> None:
    _call("hipSetDevice", device)


def synchronize() -> None:
    _call("hipDeviceSynchronize")


def allocate(size: int) -> int:
    address = ctypes.c_void_p()
    _call("hipMalloc", ctypes.byref(address), ctypes.c_size_t(size))
    return address.value or 0


def free(address: int) -> None:
    _call("hipFree", ctypes.c_void_p(address))


def clear(address: int, size: int) -> None:
    _call("hipMemset", ctypes.c_void_p(address), 0, ctypes.c_size_t(size))


def copy(target: int, source: int, size: int) -> None:
    """Either may be on the host."""
    by_address = 4
    pointers = ctypes.c_void_p(target), ctypes.c_void_p(source)
    _call("hipMemcpy", *pointers, ctypes.c_size_t(size), by_address)
