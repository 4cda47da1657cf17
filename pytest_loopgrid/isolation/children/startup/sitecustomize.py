"""Python runs this at the start of a test's child process, which has this folder first on its PYTHONPATH."""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    path = [entry for entry in sys.path if entry != folder]
    sys.path[:] = [os.path.normpath(os.path.join(folder, *[os.pardir] * 4)), *path]
    try:
        __import__("pytest_loopgrid")
        sys.path[:] = path  # the parent's other packages are not this Python's
        from pytest_loopgrid.isolation.children import starts

        starts.start_child()
    except Exception as error:  # Python would print it and carry on, unguarded
        sys.path[:] = path
        _stop(error)
    if __name__ == "sitecustomize":  # the installation may have one of its own
        ours = sys.modules.pop(__name__)
        try:
            __import__(__name__)
        except ImportError:
            sys.modules[__name__] = ours


def _stop(error: Exception) -> None:
    """This Python is probably too old for the rest of the package."""
    import json
    from multiprocessing.connection import Client

    orders = json.loads(os.environ["LOOPGRID_PARENT"])
    if orders["functions"]:
        try:
            parent = Client(orders["address"])
            parent.send(
                f"the app started {sys.executable}, which cannot be guarded ({error!r}) and was stopped. "
                "Use Python 3.11 or later, or replace the function that starts it."
            )
            parent.recv()
        finally:
            os._exit(1)


_start()
