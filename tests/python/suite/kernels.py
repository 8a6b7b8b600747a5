import ctypes
import os

library = ctypes.CDLL(os.environ["KERNELS"])


def fill(count):
    library.launchStore(count, count - 1, 0)


def overflow(count, delay=0):
    """The size of the allocation tells which call a report is about."""
    library.launchStore(count, count, delay)
