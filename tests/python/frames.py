"""Calls HIP wrongly from many kinds of Python frame. It needs no package."""

import ctypes
import os
import sys
import threading

# As NumPy would.
ctypes.CDLL("libstdc++.so.6")
# Only the first releases the GIL during a call.
RELEASING, HOLDING = ctypes.CDLL("libamdhip64.so"), ctypes.PyDLL("libamdhip64.so")


class Block:
    def __init__(self, hip):
        self.address = ctypes.c_void_p()
        hip.hipMalloc(ctypes.byref(self.address), ctypes.c_size_t(10))  # <- allocate


def größe(hip):
    for _ in range(100):
        yield Block(hip)  # <- yield


def free_twice(hip):
    # Enough rounds for the interpreter to specialise the calls.
    *_, block = größe(hip)  # <- generate
    hip.hipFree(block.address)  # <- free
    hip.hipFree(block.address)  # <- again


def churn(hip):
    while True:
        hip.hipFree(Block(hip).address)


def pause_after_the_interpreter():
    """Lets the daemons leave HIP, which crashes if its destructors run during a call."""
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(500_000), None)


def main(scenario):
    if scenario == "fork" and os.fork():
        os.wait()
    elif scenario == "thread":
        threading.Thread(target=lambda: free_twice(RELEASING)).start()  # <- thread
    else:
        if scenario == "daemons":
            for hip in [RELEASING, HOLDING, RELEASING]:
                threading.Thread(target=churn, args=[hip], daemon=True).start()
        free_twice(HOLDING if scenario == "holding" else RELEASING)  # <- main
        if scenario == "daemons":
            pause_after_the_interpreter()


main(sys.argv[1])  # <- module
