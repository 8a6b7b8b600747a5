import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit
def spread(packed, pictures, stride, n, BLOCK: tl.constexpr):
    picture, at = tl.program_id(0), tl.arange(0, BLOCK)
    pixels = tl.load(packed + picture * n + at, mask=at < n)
    tl.store(pictures + picture.to(tl.int64) * stride + at, pixels, mask=at < n)


@triton.jit
def histogram(pictures, counts, sums, stride, n, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * stride
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    pixels = tl.load(pictures + start + at, mask=at < n, other=255).to(tl.int32)  # <- load
    tl.atomic_add(counts + pixels // 16, 1, mask=at < n)  # <- count
    tl.atomic_add(sums + pixels // 16, pixels.to(tl.float32), mask=at < n)


# The last picture starts at 2 GiB. What lies between the pictures is never touched.
stride, n, bins = 1 << 30, 1000, 10
host = np.random.default_rng(6).integers(0, 16 * bins, (3, n), np.uint8)
pictures = arrays.empty(2 * stride + n, np.uint8)  # <- pictures
spread[(3,)](arrays.to_device(host), pictures, stride, n, BLOCK=1024)
counts = arrays.zeros(bins, np.int32)  # <- counts
sums = arrays.zeros(bins)
histogram[3, triton.cdiv(n, 256)](pictures, counts, sums, stride, n, BLOCK=256)  # <- launch
pixels = host.ravel()
np.testing.assert_array_equal(counts.numpy(), np.bincount(pixels // 16))
np.testing.assert_array_equal(sums.numpy(), np.bincount(pixels // 16, pixels))
print("ok")
