"""Stands in for a ROCm build of PyTorch, which the Python Package Index does not have."""

from types import SimpleNamespace

version = SimpleNamespace(hip="7.0")
_C = SimpleNamespace(_cuda_cudaCachingAllocator_enable=lambda value: print("caching", value))


class _Cuda:
    def __init__(self):
        self.backend = "native"
        self._queued = []

    def _lazy_call(self, action):
        self._queued.append(action)

    def init(self):
        for action in self._queued:
            action()

    def get_allocator_backend(self):
        return self.backend

    class CUDAGraph:
        def capture_begin(self, pool=None, capture_error_mode="global"):
            print("capture", capture_error_mode)

    class MemPool:
        def __init__(self):
            print("pool")


class _Graph:
    capture_error_mode = "default"

    def capture_begin(self):
        print("capture", self.capture_error_mode)


cuda = _Cuda()
accelerator = SimpleNamespace(Graph=_Graph)
