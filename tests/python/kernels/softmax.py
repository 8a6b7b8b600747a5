import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def softmax(x, out, stride, columns, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + row * stride + column, mask=inside, other=-float("inf"))  # <- load
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(out + row * stride + column, powers / tl.sum(powers, axis=0), mask=inside)


rows, columns = 7, 301
host = np.random.default_rng(2).standard_normal((rows, columns), np.float32)
x = arrays.to_device(host)  # <- x
out = arrays.empty(x.shape)
softmax[(rows,)](x, out, x.stride(0), columns, BLOCK=512)  # <- launch
powers = np.exp(host - host.max(axis=1, keepdims=True))
np.testing.assert_allclose(out.numpy(), powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
print("ok")
