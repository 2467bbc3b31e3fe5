"""Ends what a row has left running. nsys and Ray start sessions of their own, so a process group would miss them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in the GPU's driver outlives SIGKILL, and must not hold up the table.
END_TIMEOUT_SECONDS = 3


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            after_name = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if after_name and int(after_name[1]) == os.getpid():
                found.append(int(process.name))
    return found


def await_descendants(deadline: float) -> None:
    while children() and time.monotonic() < deadline:
        os.waitpid(-1, os.WNOHANG)
        time.sleep(0.05)


def end_descendants() -> None:
    """Kills one generation at a time, as each is adopted. Until a child is reaped, its id cannot be another's."""
    give_up_at = time.monotonic() + END_TIMEOUT_SECONDS
    while time.monotonic() < give_up_at:
        remaining = children()
        if not remaining:
            return
        for pid in remaining:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, os.WNOHANG)
        time.sleep(0.01)
