import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr):
    row = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    column = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        across = start + tl.arange(0, TILE)[None, :]
        down = start + tl.arange(0, TILE)[:, None]
        left = tl.load(a + row * k + across, mask=(row < m) & (across < k), other=0.0)
        right = tl.load(b + down * n + column, mask=(down < k) & (column < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + row * n + column, total, mask=(row < m) & (column < n))  # <- store


m, n, k = 50, 48, 80
random = np.random.default_rng(4)
left, right = (random.standard_normal(shape).astype(np.float16) for shape in [(m, k), (k, n)])
a, b = arrays.to_device(left), arrays.to_device(right)
c = arrays.empty((m, n))  # <- c
matmul[triton.cdiv(m, 32), triton.cdiv(n, 32)](a, b, c, m, n, k, TILE=32)  # <- launch
np.testing.assert_allclose(c.numpy(), left.astype(float) @ right.astype(float), atol=1e-3)
print("ok")
