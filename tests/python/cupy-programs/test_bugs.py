"""Each test makes one mistake with one array."""

import threading

import cupy as cp

store = cp.RawKernel(
    r"""
    extern "C" __global__ void store(float* data, int index) {
        /* A comment
           of two lines. */
        data[index] = 1;  // raw
    }
    """,
    "store",
)

shift = cp.ElementwiseKernel(
    "raw float32 x",
    "float32 y",
    "y = x[i + 1]",  # elementwise
    "shift",
)

# No file has this source, so the report is to show a copy.
made = cp.RawKernel(
    'extern "C" __global__ void made(T* p) { p[-1] = 1; }'.replace("T", "float"), "made"
)


def launch(kernel, *arguments):
    kernel((1,), (1,), arguments)


def test_within_the_rounded_size():
    launch(store, cp.empty(10, "f"), cp.int32(10))


def test_into_the_next_array():
    # The pool would cut both from this block.
    cp.empty(4096, "f")
    first, _second = cp.empty(128, "f"), cp.empty(128, "f")
    launch(store, first, cp.int32(128))


def test_after_the_block_could_be_reused():
    stale = cp.empty(256, "f").data.ptr
    _next = cp.empty(256, "f")
    launch(store, cp.uint64(stale), cp.int32(0))


def test_in_another_thread():
    thread = threading.Thread(target=lambda: launch(store, cp.empty(11, "f"), cp.int32(11)))
    thread.start()
    thread.join()


def test_in_an_elementwise_kernel():
    shift(cp.zeros(12, "f"), cp.empty(12, "f"))


def test_in_a_source_made_at_run_time():
    launch(made, cp.empty(13, "f"))


def test_in_a_pool_of_the_scripts():
    with cp.cuda.using_allocator(cp.cuda.MemoryPool().malloc):
        launch(store, cp.empty(14, "f"), cp.int32(14))


def test_after_a_free_to_a_pool_of_the_scripts():
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        launch(store, cp.uint64(cp.empty(15, "f").data.ptr), cp.int32(0))


def test_with_no_pool():
    with cp.cuda.using_allocator(cp.cuda.memory._malloc):
        launch(store, cp.empty(16, "f"), cp.int32(16))
