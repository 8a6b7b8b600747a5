import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def scaled(values, weight, column, inside):
    return values * tl.load(weight + column, mask=inside)  # <- load


@triton.jit
def layer_norm(x, weight, bias, out, columns, epsilon, BLOCK: tl.constexpr):
    start, column = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + start + column, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / columns, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred) / columns + epsilon)
    result = scaled(normal, weight, column, inside)  # <- call
    tl.store(out + start + column, result + tl.load(bias + column, mask=inside), mask=inside)


rows, columns, epsilon = 5, 400, 1e-5
random = np.random.default_rng(3)
host = random.standard_normal((rows, columns)).astype(np.float16)
w, b = random.random((2, columns), np.float32)
weight = arrays.to_device(w)  # <- weight
x, bias, out = arrays.to_device(host), arrays.to_device(b), arrays.empty(host.shape)
before = weight.numpy()  # <- before
layer_norm[(rows,)](x, weight, bias, out, columns, epsilon, BLOCK=512)  # <- launch
wide = host.astype(np.float64)
normal = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + epsilon)
np.testing.assert_allclose(out.numpy(), normal * before + b, atol=1e-5)
print("ok")
