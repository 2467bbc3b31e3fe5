"""Runs the code in its last argument on a simulated node of 16 CPUs, and prints the affinity that results.

Usage: python -S wide_node.py GPUWRAP_PYTHON_DIRECTORY FIRST_AFFINITY PERMITTED_CPUS CODE
"""

import errno
import os
import sys


def span(text):
    first, last = text.split("-")
    return set(range(int(first), int(last) + 1))


affinity = span(sys.argv[2])
permitted = span(sys.argv[3])


def set_affinity(_pid, ids):
    global affinity
    granted = set(ids) & permitted
    if not granted:
        raise OSError(errno.EINVAL, "Invalid argument")
    affinity = granted


os.sched_setaffinity = set_affinity
os.sched_getaffinity = lambda _pid: set(affinity)
os.sysconf = lambda _name: 16
sys.path.insert(0, sys.argv[1])
__import__("sitecustomize")
try:
    exec(sys.argv[4], {"os": os, "pin": lambda ids: os.sched_setaffinity(0, ids)})  # noqa: S102
except OSError:
    print("refused")
else:
    print(*sorted(affinity))
