"""A softmax with a bug that its own test misses. It needs no GPU, no ROCm and no PyTorch:

examples/triton/run
"""

import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    start, column = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    inside = column < columns
    # The load lacks `mask=inside`. The next line hides that, but the last row is read too far.
    values = tl.load(x + start + column)
    values = tl.where(inside, values, -float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(out + start + column, powers / tl.sum(powers), mask=inside)


rows, columns = 4, 100
host = np.random.default_rng(0).random((rows, columns), np.float32)
x = arrays.to_device(host)
out = arrays.empty(x.shape)
softmax[(rows,)](x, out, columns, BLOCK=triton.next_power_of_2(columns))
np.testing.assert_allclose(out.numpy(), np.exp(host) / np.exp(host).sum(1, keepdims=True), 1e-5)
print("The result is right.")
