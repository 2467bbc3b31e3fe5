"""Notices when this Python, or a process that multiprocessing starts from it, ends badly.

Every Python 3 in the job compiles this file as it starts, so it holds the hooks alone, in a syntax that suits them all.
No hook prints anything, or leaves a frame in a traceback. gpuwrap_notes is loaded once there is something to tell.
"""

import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# The program may change its environment and its directory.
ADDRESS = os.environ.get("GPUWRAP_FAILURES", "")
NOTES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gpuwrap_notes.py")
STARTED = time.time()

notes = {}  # type: dict[str, Any]


def tell(function, *args):  # type: (str, object) -> None
    """Calls a function of gpuwrap_notes, which is not imported, so that it gets no bytecode."""
    try:
        if function not in notes:
            notes.update(__name__="gpuwrap_notes", __file__=NOTES, ADDRESS=ADDRESS, STARTED=STARTED)
            with open(NOTES, "rb") as source:
                exec(compile(source.read(), NOTES, "exec"), notes)  # noqa: S102
        notes[function](*args)
    except Exception:  # noqa: BLE001, S110
        pass  # the wrapper still sees the exit status


def tell_uncaught():  # type: () -> None
    """Python keeps an uncaught exception in sys.last_value, whichever hook prints it."""
    if hasattr(sys, "last_value"):
        tell("note_uncaught")


def watch_uncaught():  # type: () -> None
    # This runs even if the program replaces the hook, but only once its other threads have ended.
    atexit.register(tell_uncaught)
    original = sys.excepthook
    if original is not sys.__excepthook__:
        return

    def excepthook(*args):  # type: (Any) -> None
        tell_uncaught()
        original(*args)

    # Libraries compare the two to learn whether the program has a hook of its own.
    sys.excepthook = sys.__excepthook__ = excepthook


def watch_exit():  # type: () -> None
    """No hook sees SystemExit, so sys.exit has to tell of its caller.

    A function would show in the exception's traceback. In a class, __new__ has returned when Python calls __init__.
    """

    def notice(kind, *args, **_options):  # type: (Any, Any, Any) -> object
        status = args[0] if len(args) == 1 else None
        if status is not None and (not isinstance(status, int) or status):
            tell("note_exit", status, sys._getframe().f_back)
        return object.__new__(kind)

    # unittest.mock takes the first parameter of __init__ for self, and so must be shown one more.
    leave = __import__("_functools").partial(sys.exit)
    leave.__wrapped__ = lambda self, status=None: None
    members = {"__new__": notice, "__init__": staticmethod(leave), "__module__": "sys", "__doc__": sys.exit.__doc__, "__wrapped__": sys.exit}
    sys.exit = type("exit", (), members)


def watch_child():  # type: () -> None
    """multiprocessing catches its child's exception, and then reads the process's name, to print it above the traceback."""
    base = getattr(sys.modules.get("multiprocessing.process"), "BaseProcess", None)  # type: Any
    name = getattr(base, "name", None)
    original = getattr(name, "fget", None)  # type: Any
    if not isinstance(name, property) or getattr(original, "__module__", None) == __name__:
        return

    def get_name(process):  # type: (Any) -> Any
        caller = sys._getframe().f_back
        if caller and caller.f_code.co_name == "_bootstrap":
            tell("note_child", caller)
        return original(process)

    base.name = name.getter(get_name)


def install():  # type: () -> None
    watch_uncaught()
    watch_exit()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=watch_child)
    if "--multiprocessing-fork" in getattr(sys, "argv", ()):
        # A spawned child is about to import this itself.
        __import__("multiprocessing.process")
        watch_child()
