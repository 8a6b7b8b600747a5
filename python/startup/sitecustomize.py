"""Starts hipsan's package, and then the `sitecustomize` that this file hides.

`hipsan run` puts both first on PYTHONPATH. Any Python may read this file, 2.7 too.
"""

import os
import sys


def _run_hidden_module():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == here]
    for at, _ in reversed(ours):
        del sys.path[at]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        for at, entry in ours:
            sys.path.insert(at, entry)


try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        from hipsan._startup import activate

        activate()
finally:
    _run_hidden_module()
