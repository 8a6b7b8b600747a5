"""Arrays on the device, for Triton kernels in a program that has neither PyTorch nor CuPy."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hipsan import _hip

__all__ = ["DeviceArray", "empty", "to_device", "zeros"]


class DeviceArray:
    """An array in C order, in an allocation of exactly its size. Methods are named as PyTorch's."""

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike) -> None:
        self.shape = tuple(int(length) for length in np.atleast_1d(shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if min(self.shape, default=0) < 0 or self.dtype.hasobject:
            raise ValueError(f"there is no device array of {self.dtype} with shape {self.shape}")
        self.nbytes = self.numel() * self.dtype.itemsize
        self._address = _hip.allocate(self.nbytes)
        self._free = weakref.finalize(self, _hip.free, self._address)

    def data_ptr(self) -> int:
        return self._address

    def ptr_range(self) -> int:
        """Triton uses buffer instructions for less than 2 GiB, as it does for such a tensor."""
        return self.nbytes

    def numel(self) -> int:
        return math.prod(self.shape)

    def stride(self, dimension: int) -> int:
        """In elements."""
        return math.prod(self.shape[range(len(self.shape))[dimension] + 1 :])

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, made once the kernels on the default stream have ended."""
        host = np.empty(self.shape, self.dtype)
        _hip.copy(host.ctypes.data, self._address, self.nbytes)
        return host

    def zero_(self) -> DeviceArray:
        _hip.clear(self._address, self.nbytes)
        return self

    def copy_(self, source: DeviceArray) -> DeviceArray:
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {source} to {self}")
        _hip.copy(self._address, source._address, self.nbytes)
        return self

    def clone(self) -> DeviceArray:
        return DeviceArray(self.shape, self.dtype).copy_(self)

    def free(self) -> None:
        """Frees the memory now, rather than with the last reference."""
        self._free()

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype})"


def empty(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> DeviceArray:
    return DeviceArray(shape, dtype)


def zeros(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> DeviceArray:
    return DeviceArray(shape, dtype).zero_()


def to_device(values: ArrayLike) -> DeviceArray:
    host = np.asarray(values, order="C")
    array = DeviceArray(host.shape, host.dtype)
    _hip.copy(array.data_ptr(), host.ctypes.data, array.nbytes)
    return array
