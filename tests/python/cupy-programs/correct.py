"""CuPy's own kernels and ROCm's libraries, against NumPy, and the pools as a script sees them."""

import cupy as cp
import numpy as np

host = np.random.default_rng(1).random((37, 21), dtype="f")
array = cp.asarray(host)


def same(compute):
    np.testing.assert_allclose(compute(cp, array).get(), compute(np, host), rtol=1e-4)


same(lambda xp, a: a[1::2, ::-3] * 2)
# Only a header of CuPy's names the type `half`.
same(lambda xp, a: a.astype("e"))
same(lambda xp, a: a.sum(axis=0))
same(lambda xp, a: xp.sort(a.ravel()))
same(lambda xp, a: a @ a.T)
drawn = cp.random.RandomState(1).rand(999, dtype="f").get()
assert 0.4 < drawn.mean() < 0.6

pool = cp.get_default_memory_pool()
assert isinstance(pool, cp.cuda.MemoryPool)
assert cp.cuda.get_allocator() == pool.malloc
before = pool.used_bytes()
kept = cp.empty(10, "f")
assert pool.used_bytes() == before + 512

own = cp.cuda.MemoryPool()
with cp.cuda.using_allocator(own.malloc):
    first = cp.empty(10, "f").data.ptr
    again = cp.empty(100, "f")
    assert again.data.ptr == first
    again.set(np.ones(100, "f"))

# The stream is still busy with the array when that is freed.
stream = cp.cuda.Stream(non_blocking=True)
with stream:
    source = cp.asarray(np.ones(1 << 18, "f"))
    result = source * 2
del source
stream.synchronize()
assert result.get().min() == 2

# The graph's temporary array goes back to the pool, and is handed out again between the replays.
with stream:
    stream.begin_capture(cp.cuda.runtime.streamCaptureModeGlobal)
    result = array * 2 * 2
    graph = stream.end_capture()
    for _ in range(2):
        graph.launch()
        cp.empty(10, "f")
    np.testing.assert_array_equal(result.get(), host * 4)
print("ok")
