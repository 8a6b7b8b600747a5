import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n)  # <- load
    tl.store(out + at, total, mask=at < n)  # <- store


def main():
    n = 1000
    a, b = np.random.default_rng(1).random((2, n), np.float32)
    x = arrays.to_device(a)  # <- x
    y = arrays.to_device(b)
    out = arrays.empty(n)  # <- out
    add[(triton.cdiv(n, 256),)](x, y, out, n, BLOCK=256)  # <- launch
    np.testing.assert_array_equal(out.numpy(), a + b)
    print("ok")


main()  # <- main
