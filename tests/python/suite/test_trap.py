from kernels import fill, library, overflow


def test_bad_first():
    overflow(1)


def test_bad_trap():
    library.launchTrap()


def test_last():
    fill(1)
