"""Sets its CPU affinity in the way that the argument names, and prints the CPUs that it ends up on."""

import multiprocessing
import os
import subprocess
import sys


def where():
    """Reads the affinity without os.sched_getaffinity, whose use gpuwrap takes as a hint."""
    with open("/proc/self/status") as status:
        return next(line.split()[1] for line in status if line.startswith("Cpus_allowed_list"))


def pin(ids):
    try:
        os.sched_setaffinity(0, ids)
    except OSError:
        return "refused"
    return where()


def whole_range():
    return pin(range(os.cpu_count()))


def multiprocessing_count():
    return pin(list(range(multiprocessing.cpu_count())))


def pin_worker(index):
    return pin({index % multiprocessing.cpu_count()})


def forked_workers():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return " ".join(set(pool.map(pin_worker, range(4))))


def spawned_workers():
    ids = [{index % os.cpu_count()} for index in range(4)]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return " ".join(set(pool.map(pin, ids)))


def pool_initializer():
    with multiprocessing.get_context("spawn").Pool(1, os.sched_setaffinity, (0, range(os.cpu_count()))) as pool:
        return pool.apply(where)


def child_of_pinned_parent():
    pin({max(os.sched_getaffinity(0))})
    return subprocess.check_output([sys.executable, __file__, "whole_range"], text=True).strip()


def through_psutil():
    import psutil

    psutil.Process().cpu_affinity(list(range(os.cpu_count())))
    return where()


def real_id():
    os.cpu_count()
    return pin({min(os.sched_getaffinity(0))})


def real_id_through_psutil():
    import psutil

    os.cpu_count()
    process = psutil.Process()
    process.cpu_affinity(cpus=process.cpu_affinity()[:1])
    return where()


def explicit_id():
    # The pool counts the CPUs, for its own ends.
    from concurrent.futures import ThreadPoolExecutor

    ThreadPoolExecutor()
    return pin({0})


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
