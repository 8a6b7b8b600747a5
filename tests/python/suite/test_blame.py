"""The tests whose names have `bad` in them are to fail, and only those."""

import subprocess
import sys
import unittest

import pytest
from kernels import fill, library, overflow


def test_before_any_kernel():
    pass


@pytest.mark.parametrize("count", [1, 2])
def test_bad_on_one_line(count):
    overflow(count)


def test_after_a_finding():
    fill(3)


def test_bad_long_after_its_end():
    overflow(3, delay=200_000)


def test_suppressed():
    library.launchKnownBad()


@pytest.fixture
def overflows_in_setup():
    overflow(4)


@pytest.fixture
def overflows_in_teardown():
    yield
    overflow(5)


def test_bad_setup(overflows_in_setup):
    pass


def test_bad_teardown(overflows_in_teardown):
    pass


def test_bad_and_wrong():
    overflow(6)
    assert "its own" == "failure"


@pytest.mark.xfail
def test_bad_though_expected_to_fail():
    overflow(7)
    raise ValueError


def test_bad_then_skipped():
    overflow(8)
    pytest.skip()


def test_bad_child():
    script = "import kernels; kernels.overflow(9)"
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)


class TestOldStyle(unittest.TestCase):
    def test_bad_method(self):
        overflow(10)


def test_bad_launch():
    library.launchTooWide()


def test_last():
    fill(3)
