import cupy as cp
import triton
import triton.language as tl


@triton.jit
def fill(out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, at, mask=at < n)  # <- store


with cp.cuda.Stream(non_blocking=True):
    first = cp.empty(100, cp.int32)  # <- first
    second = cp.empty(100, cp.int32)
    fill[(1,)](out=first, n=100, BLOCK=128)  # <- launch
    fill[(1,)](second, 100, BLOCK=128)
    assert second.get().tolist() == list(range(100))
print("ok")
