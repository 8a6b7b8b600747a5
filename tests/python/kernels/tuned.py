import numpy as np
import triton
import triton.language as tl

from hipsan import arrays

SMALL, LARGE = triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})


@triton.autotune([SMALL, LARGE], key=["n"], restore_value=["x"], cache_results=True)
@triton.jit
def double(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)  # <- store


def launch(x):
    double[lambda chosen: (triton.cdiv(192, chosen["BLOCK"]),)](x, 192)  # <- launch


x = arrays.to_device(np.arange(192))  # <- x
launch(x)
np.testing.assert_array_equal(x.numpy(), 2 * np.arange(192))
assert triton.testing.do_bench(lambda: launch(x), warmup=1, rep=1) > 0
print("ok")
