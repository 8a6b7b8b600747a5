import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def attention(q, k, v, out, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Causal, with a softmax that is brought up to date at each tile of keys."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    query = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    queries = tl.load(q + head + query * WIDTH, mask=query < length, other=0.0)
    largest = tl.full((TILE, 1), -float("inf"), tl.float32)
    total = tl.zeros((TILE, 1), tl.float32)
    result = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        key = start + tl.arange(0, TILE)
        at, inside = head + key[:, None] * WIDTH, key[:, None] < length
        keys = tl.load(k + at, mask=inside, other=0.0)  # <- keys
        values = tl.load(v + at, mask=inside, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(key[None, :] <= query, scores, -float("inf"))
        larger = tl.maximum(largest, tl.max(scores, axis=1, keep_dims=True))
        weights, fade = tl.exp(scores - larger), tl.exp(largest - larger)
        total = total * fade + tl.sum(weights, axis=1, keep_dims=True)
        result = result * fade + tl.dot(weights.to(tl.float16), values)
        largest = larger
    tl.store(out + head + query * WIDTH, result / total, mask=query < length)


heads, length, width = 2, 75, 32
host = np.random.default_rng(5).standard_normal((3, heads, length, width)).astype(np.float16)
q, v, out = arrays.to_device(host[0]), arrays.to_device(host[2]), arrays.empty(host[0].shape)
k = arrays.to_device(host[1])  # <- k
scale, grid = width**-0.5, (triton.cdiv(length, 32), heads)
attention[grid](q, k, v, out, length, scale, WIDTH=width, TILE=32)  # <- launch
queries, keys, values = host.astype(float)
weights = np.tril(np.exp(queries @ keys.transpose(0, 2, 1) * scale))
np.testing.assert_allclose(out.numpy(), weights @ values / weights.sum(2, keepdims=True), atol=3e-3)
print("ok")
