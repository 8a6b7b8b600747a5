"""A finding that belongs to no test, and a kernel that outlasts several."""

import pytest
from kernels import library, overflow

overflow(1)


@pytest.fixture(scope="module", autouse=True)
def waiting_kernel():
    library.launchWaiter()
    yield
    library.releaseWaiter()


def test_one():
    pass


def test_two():
    pass
