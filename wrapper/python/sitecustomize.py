"""Makes this Python see its Slurm task's share of the node and tell how it fails, then loads the sitecustomize that it shadows.

Every Python in the job loads this file, so its syntax must suit every version, Python 2 included.
usercustomize runs it too, under its own name.
"""

import os
import sys


def _start():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    writes_bytecode = sys.dont_write_bytecode
    try:
        sys.dont_write_bytecode = True
        _watch_endings()
        if sys.version_info >= (3, 6) and "GPUWRAP_SHARE" in os.environ:
            import gpuwrap_share

            gpuwrap_share.install()
    except Exception as error:  # noqa: BLE001
        sys.stderr.write("gpuwrap: Python is not adjusted: " + repr(error) + "\n")
    finally:
        sys.dont_write_bytecode = writes_bytecode
        sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
        _load_shadowed()


def _watch_endings():  # type: () -> None
    try:
        if sys.version_info >= (3,) and os.environ.get("GPUWRAP_FAILURES"):
            import gpuwrap_endings

            gpuwrap_endings.install()
    except Exception:  # noqa: BLE001, S110
        pass  # the wrapper still sees the exit status


def _load_shadowed():  # type: () -> None
    """Imports the next module of this name on sys.path. It is no error if there is none."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if (getattr(error, "name", None) or __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
