"""Has psutil tell of the task's CPUs and memory, and not the node's.

The functions take the place of their namesakes in psutil. Each gets the original, and the call's arguments.
"""

import os
import sys

from gpuwrap_share import Tolerated, load, share

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Function = Callable[..., Any]

# These have adjustments of their own, which can be turned off. They also set psutil's figures against the whole node's.
LEFT_ALONE = ("ray", "dask", "distributed")
# For cgroup v1 and v2: the controller's name, its mount, the file with the limit, and what cannot be reclaimed in memory.stat.
HIERARCHIES = (
    ("memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
    ("", "/sys/fs/cgroup", "memory.max", ("anon", "shmem")),
)

cpus = load("gpuwrap_cpus")
# Programs expect a list by CPU to be as long as the count. These callers have had the node's whole list.
has_whole_list: "set[str]" = set()


def cpu_count(original: "Function", args: "Any", options: "Any") -> "Any":
    count = original(*args, **options)
    with Tolerated("psutil"):
        asker = cpus.caller(passing_on="cpu_count")
        if count and asker not in LEFT_ALONE and asker not in has_whole_list:
            # Cores are the same part of the node's as CPUs are.
            count = min(count, max(share.cpu_count * count // (original() or count), 1))
            if asker != "psutil":
                cpus.history.note("count", asker)
    return count


def by_cpu(original: "Function", args: "Any", options: "Any") -> "Any":
    """Cuts a list by CPU to the share's, for a caller that has the share's count and has not read any CPU's id."""
    figures = original(*args, **options)
    with Tolerated("psutil"):
        asker = cpus.caller()
        if isinstance(figures, list) and len(figures) > share.cpu_count and asker != "psutil":
            if cpus.history.subjects_of({asker}) == ["count"] and asker not in has_whole_list:
                allowed = cpus.task_cpus()
                start = int(share.fields.get("local_task", "0")) * share.cpu_count
                return [figures[allowed[(start + place) % len(allowed)] % len(figures)] for place in range(share.cpu_count)]
            has_whole_list.add(asker)
    return figures


def virtual_memory(original: "Function", args: "Any", options: "Any") -> "Any":
    memory = original(*args, **options)
    with Tolerated("psutil"):
        if share.memory < memory.total and cpus.caller() not in LEFT_ALONE:
            memory = within_share(memory)
            # memory_percent divides by the total that the original last saw.
            vars(sys.modules["psutil"])["_TOTAL_PHYMEM"] = memory.total
    return memory


def within_share(node: "Any") -> "Any":
    used = min(max(used_of_share(node.total), own_memory()), share.memory)
    available = min(share.memory - used, node.available)
    # The other figures are the node's caches and lists, which must not exceed the total.
    figures = {name: min(value, share.memory) for name, value in node._asdict().items()}
    figures.update(used=used, available=available, free=min(available, node.free), percent=round(100 - 100 * available / share.memory, 1))
    return node._replace(**figures)


def read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def own_memory() -> int:
    """Is all that is known where no cgroup holds the task."""
    resident, from_files = read("/proc/self/statm").split()[1:3]
    return (int(resident) - int(from_files)) * os.sysconf("SC_PAGE_SIZE")


def used_of_share(node_total: int) -> int:
    """Takes the share to be as full as the tightest limit is, which several tasks may be under."""
    limit, group, counted = min(limits(), default=(node_total, "", ()))
    if limit >= node_total:
        return 0
    stat = dict(line.split() for line in read(group + "/memory.stat").splitlines())
    return sum(int(stat.get(name, 0)) for name in counted) * share.memory // max(limit, 1)


def limits() -> "list[tuple[int, str, tuple[str, ...]]]":
    """Lists the memory limits above this process, each with its group and what to count there."""
    found: list[tuple[int, str, tuple[str, ...]]] = []
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for controller, mount, limit_file, counted in HIERARCHIES:
            parts = path.rstrip("/").split("/") if controller in controllers.split(",") else []
            for depth in range(len(parts)):
                group = mount + "/".join(parts[: depth + 1])
                limit = read(f"{group}/{limit_file}").strip()
                if limit.isdecimal():
                    found.append((int(limit), group, counted))
    return found
