"""Gives programs the task's CPU count, without breaking those that pin themselves to range(os.cpu_count()).

Without gpuwrap, every number below os.cpu_count() is a CPU's id. Once the count is
the task's share, such a number is only a position in that share, and must be turned
into an id. Positions and real ids look alike, so they are told apart by what the
program has asked for before: the count, or its affinity.
"""

import errno
import os
import sys

from gpuwrap_share import Tolerated, share

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Function = Callable[..., Any]
    Args = tuple[Any, ...]
    Options = dict[str, Any]

# The caller's name for all code that is not an installed package.
PROGRAM = "__main__"


class QueryHistory:
    """Who in this process and its ancestors has asked for the count, and who for the affinity.

    Children inherit it through GPUWRAP_SHARE, since a parent often works out the ids that its workers use.
    """

    def __init__(self) -> None:
        self.count = share.cpu_count
        # Each entry is "count:CALLER" or "ids:CALLER". The latest comes last.
        self.asked = [entry for entry in share.fields.get("asked", "").split(",") if entry]
        self.ids_read: set[int] = set()

    def note(self, subject: str, asker: str) -> None:
        """Records a query. The subject is "count" or "ids"."""
        entry = f"{subject}:{asker}"
        if self.asked[-1:] == [entry]:
            return
        self.asked = [earlier for earlier in self.asked if earlier != entry] + [entry]
        # Adding a variable, unlike changing one, can crash a thread that is in getenv.
        if "GPUWRAP_SHARE" in os.environ:
            fields = dict(share.fields, asked=",".join(self.asked))
            os.environ["GPUWRAP_SHARE"] = " ".join(f"{name}={value}" for name, value in fields.items())

    def subjects_of(self, askers: "set[str]") -> "list[str]":
        """Returns what these callers have asked for, the latest last."""
        entries = [entry.partition(":") for entry in self.asked]
        return [subject for subject, _, asker in entries if asker in askers]

    def anyone_counted(self) -> bool:
        return any(entry.startswith("count:") for entry in self.asked)


def task_cpus() -> "list[int]":
    """Returns the affinity that the task started with, since a parent may have pinned this process since."""
    cpus: set[int] = set()
    for span in filter(None, share.fields.get("affinity", "").split(",")):
        first, _, last = span.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    # An srun without gpuwrap hands the variable to a task that has other CPUs.
    return sorted(cpus if cpus.issuperset(share.first_affinity) else share.first_affinity)


def caller(passing_on: str = "") -> str:
    """Names the installed package that is calling, or PROGRAM. Functions named passing_on are skipped.

    Many libraries ask about CPUs to size their own pools. That says nothing about the ids that other code passes.
    """
    frame: Any = sys._getframe()
    while frame.f_back and (module_of(frame).startswith("gpuwrap_") or frame.f_code.co_name == passing_on):
        frame = frame.f_back
    path = frame.f_globals.get("__file__") or ""
    in_standard_library = path.startswith(os.path.dirname(os.__file__) + "/")
    installed = in_standard_library or "/site-packages/" in path or "/dist-packages/" in path
    package = module_of(frame).partition(".")[0]
    return package if installed and package.isidentifier() else PROGRAM


def module_of(frame: "Any") -> str:
    return str(frame.f_globals.get("__name__"))


def are_positions(ids: "Any") -> bool:
    """Tells whether numbers that are all below the count were worked out from it."""
    is_whole_range = set(ids) == set(range(history.count))
    if is_whole_range and isinstance(ids, range):
        return history.anyone_counted()
    subjects = history.subjects_of({PROGRAM, caller()})
    if "count" not in subjects:
        return False
    if ids and "ids" in subjects and history.ids_read.union(task_cpus()).issuperset(ids):
        # Taking the whole range for real ids would crowd all unbound tasks onto the same CPUs.
        return is_whole_range and subjects[-1] == "count"
    return True


def cpus_at(positions: "set[int]") -> "list[int]":
    """Returns the CPUs that positions in the share stand for."""
    count = history.count
    allowed = task_cpus()
    # The whole range means "anywhere". An empty one is what range(1, count) becomes for one CPU.
    if len(positions) in (0, count):
        return allowed
    # Unbound tasks have the same affinity, so each takes a different part of it.
    start = int(share.fields.get("local_task", "0")) * count
    own = [allowed[(start + position) % len(allowed)] for position in range(count)]
    # A position that is also the id of an own CPU keeps it, so that it means the same CPU either way.
    # The other positions share the task's remaining CPUs.
    displaced = sorted(set(range(count)) - set(own))
    spare = [cpu for cpu in own if cpu >= count] or own
    moves = {position: spare[index % len(spare)] for index, position in enumerate(displaced)}
    return [moves.get(position, position) for position in positions]


def pin(set_affinity: "Callable[[Any], Any]", ids: "Any") -> "Any":
    """Calls set_affinity with the CPUs that ids stand for.

    Likely positions are translated first. Other ids are passed as they are, and translated only if the kernel refuses them.
    """
    # An iterator can be read only once.
    if hasattr(ids, "__next__"):
        ids = list(ids)
    translated = None
    likely_positions = False
    with Tolerated("os"):
        if could_be_positions(ids):
            translated = cpus_at({int(cpu) for cpu in ids})
            likely_positions = are_positions(ids if isinstance(ids, range) else list(ids))
    if likely_positions:
        try:
            return set_affinity(translated)
        except (OSError, ValueError):
            translated = None  # the program's own call decides the outcome
    try:
        return set_affinity(ids)
    except (OSError, ValueError) as error:
        # psutil turns the kernel's EINVAL into a ValueError.
        refused = isinstance(error, ValueError) or error.errno == errno.EINVAL
        # The count may have come through a library, or from a parent that asked after starting its pool.
        may_have_counted = history.anyone_counted() or "multiprocessing" in sys.modules
        if translated is None or not refused or not may_have_counted:
            raise
    return set_affinity(translated)


def could_be_positions(ids: "Any") -> bool:
    # The user may have set a count that covers the whole node. Every number below it is then a real id.
    if history.count >= os.sysconf("SC_NPROCESSORS_ONLN") or not hasattr(ids, "__iter__"):
        return False
    return all(hasattr(cpu, "__index__") and 0 <= cpu < history.count for cpu in ids)


# The functions below take the place of their namesakes in os and psutil. Each gets the original, and the call's arguments.


def cpu_count(original: "Function", args: "Args", options: "Options") -> "Any":
    count = original(*args, **options)
    if args or options:
        return count
    with Tolerated("os"):
        # From 3.13 Python reads PYTHON_CPU_COUNT itself.
        if sys.version_info < (3, 13):
            count = share.cpu_count
        history.count = count
        # multiprocessing and joblib each have a cpu_count that asks on behalf of its own caller.
        history.note("count", caller(passing_on="cpu_count"))
    return count


process_cpu_count = cpu_count


def sched_getaffinity(original: "Function", args: "Args", options: "Options") -> "Any":
    ids = original(*args, **options)
    with Tolerated("os"):
        history.ids_read.update(ids)
        history.note("ids", caller())
    return ids


def sched_setaffinity(original: "Function", args: "Args", options: "Options") -> "Any":
    if len(args) != 2 or options:
        return original(*args, **options)
    return pin(lambda ids: original(args[0], ids), args[1])


def cpu_affinity(original: "Function", args: "Args", options: "Options") -> "Any":
    """Adjusts psutil's method, which reads the affinity if it is given no CPUs."""
    given = [*args[1:], *options.values()]
    if not args or len(given) > 1 or set(options) - {"cpus"}:
        return original(*args, **options)
    if not given or given[0] is None:
        return sched_getaffinity(original, args, options)
    # To psutil, an empty list means all CPUs.
    if isinstance(given[0], list) and not given[0]:
        return original(*args, **options)
    return pin(lambda ids: original(args[0], ids), given[0])


history = QueryHistory()
