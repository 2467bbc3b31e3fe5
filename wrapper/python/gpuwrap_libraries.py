"""Adjusts Ray, Dask, PyTorch, Lightning, DeepSpeed and psutil, each as it is imported.

Only defaults change, so whatever a program asks for explicitly still wins. Most
of these functions are private to their libraries and may change in any release,
so every patch takes any arguments, and falls back on the original.
"""

import functools
import os
import time

from gpuwrap_share import Share, Tolerated, load, tell_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Function = Callable[..., Any]

LEAST_RAY_HEAP = 100 * 1024 * 1024
RAY_EVENTS_FLUSH_SECONDS = 0.7


def patch(owner: "Any", name: str, around: "Callable[[Function, tuple[Any, ...], dict[str, Any]], Any]") -> None:
    """Sends the calls of a module's function or a class's method through around."""
    if not callable(getattr(owner, name)):
        raise TypeError(f"{name} is no longer a function")
    # getattr would unwrap a static or class method, and the patch must be one of the same kind.
    holders = getattr(owner, "__mro__", [owner])
    stored = next(vars(holder)[name] for holder in holders if name in vars(holder))
    is_decorated = isinstance(stored, (staticmethod, classmethod))
    original = stored.__func__ if is_decorated else stored
    is_python_function = isinstance(original, type(patch))
    if isinstance(owner, type) and not is_python_function:
        raise TypeError(f"{name} is no longer a plain method")

    @functools.wraps(original)
    def patched(*args: "Any", **options: "Any") -> "Any":
        return around(original, args, options)

    setattr(owner, name, type(stored)(patched) if is_decorated else patched)


def run_before(owner: "Any", name: str, prepare: "Function") -> None:
    """Shows each call's arguments to prepare, and then passes them on."""

    def around(original: "Function", args: "Any", options: "Any") -> "Any":
        with Tolerated(f"{owner.__name__}.{name}"):
            prepare(*args, **options)
        return original(*args, **options)

    patch(owner, name, around)


def run_instead(owner: "Any", name: str, answer: "Function") -> None:
    """Calls answer in the original's place.

    Arguments that answer does not accept may mean something new, so such a call goes to the original.
    """

    def around(original: "Function", args: "Any", options: "Any") -> "Any":
        with Tolerated(f"{owner.__name__}.{name}"):
            return answer(*args, **options)
        return original(*args, **options)

    patch(owner, name, around)


def run_after(owner: "Any", name: str, correct: "Function") -> None:
    """Shows the original's result to correct, followed by the call's arguments, and returns what that makes of it."""

    def around(original: "Function", args: "Any", options: "Any") -> "Any":
        result = original(*args, **options)
        with Tolerated(f"{owner.__name__}.{name}"):
            return correct(result, *args, **options)
        return result

    patch(owner, name, around)


def adjust_ray_directory(utils: "Any", _share: Share) -> None:
    """Moves Ray's default directory, if Ray could not start in it."""
    chosen: dict[str, str] = {}

    def correct(wanted: str, *_args: "Any", **_options: "Any") -> str:
        if wanted not in chosen:
            chosen[wanted] = load("gpuwrap_raydir").usable(wanted)
        return chosen[wanted]

    # The function has moved between modules, and changed its name.
    for name in ("get_ray_temp_dir", "get_default_ray_temp_dir"):
        if hasattr(utils, name):
            run_after(utils, name, correct)


def adjust_ray_detection(utils: "Any", share: Share) -> None:
    """Has Ray find the share's CPUs and memory, and not the node's."""

    def get_num_cpus(override_docker_cpu_warning: bool = False, truncate: bool = True) -> int:
        return share.cpu_count or share.cpus

    def estimate_available_memory() -> int:
        return share.ray_memory

    with Tolerated(utils.__name__):
        adjust_ray_directory(utils, share)
    # A release that has lost one of the two functions still gets the other patch.
    with Tolerated(utils.__name__):
        if share.cpu_count or share.cpus:
            run_instead(utils, "get_num_cpus", get_num_cpus)
    if share.ray_memory:
        run_instead(utils, "estimate_available_memory", estimate_available_memory)


def adjust_ray_heap(module: "Any", share: Share) -> None:
    """Keeps Ray from refusing an object store of the user's that leaves no heap."""

    def give_least_heap(spec: "Any", *_args: "Any", **_options: "Any") -> None:
        store = spec.object_store_memory or 0
        if spec.memory is None and 0 < share.ray_memory < store + LEAST_RAY_HEAP:
            spec.memory = LEAST_RAY_HEAP

    run_before(module.ResourceAndLabelSpec, "_resolve_memory_resources", give_least_heap)


def adjust_ray_gpus(module: "Any", share: Share) -> None:
    """Ray counts whole GPUs, and so misses MIG slices. It caps the count by CUDA_VISIBLE_DEVICES itself."""

    def count_gpus() -> int:
        return share.gpus

    if share.gpus:
        run_instead(module.NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", count_gpus)


def await_ray_events(module: "Any", _share: Share) -> None:
    """Delays a driver's exit. Ray kills the job's workers as the driver leaves, with their last events unwritten."""

    def wait(*_args: "Any", **_options: "Any") -> None:
        if module.global_worker.connected and module.global_worker.mode == module.SCRIPT_MODE:
            time.sleep(RAY_EVENTS_FLUSH_SECONDS)

    if "EXPORT_TASK" in os.environ.get("RAY_enable_export_api_write_config", ""):
        # Ray's thread for logs may need this during the delay, when Python no longer lets it be imported.
        __import__("concurrent.futures.thread")
        run_before(module, "disconnect", wait)


def adjust_dask_memory(system: "Any", share: Share) -> None:
    if share.memory:
        system.MEMORY_LIMIT = min(system.MEMORY_LIMIT, share.memory)


def adjust_dask_threads(system: "Any", share: Share) -> None:
    if share.cpu_count or share.cpus:
        system.CPU_COUNT = min(system.CPU_COUNT, share.cpu_count or share.cpus)


def adjust_torch_threads(torch: "Any", share: Share) -> None:
    """Builds without MKL count the node's cores, whatever the affinity."""
    user_has_chosen = "OMP_NUM_THREADS" in os.environ or "MKL_NUM_THREADS" in os.environ
    if not user_has_chosen and 0 < share.cpus < torch.get_num_threads():
        torch.set_num_threads(share.cpus)


def adjust_lightning_threads(module: "Any", share: Share) -> None:
    """Finding no OMP_NUM_THREADS, Lightning divides the affinity, which an unbound task shares with others."""

    def correct(threads: int, num_processes: int = 1) -> int:
        # Lightning counts the node's processes, also where srun has made a task of each.
        own_processes = max(num_processes // max(int(share.fields.get("node_tasks", "1")), 1), 1)
        return min(threads, max(share.cpus // own_processes, 1))

    # Releases before 2.1 leave the threads alone.
    if share.cpus and hasattr(module, "_suggested_max_num_threads"):
        run_after(module, "_suggested_max_num_threads", correct)


def adjust_deepspeed_exports(module: "Any", _share: Share) -> None:
    """Keeps this task's share from the other nodes. DeepSpeed sends them all that starts with PYTHON, and through srun everything."""

    def withhold(runner: "Any", environment: "Any", *_args: "Any", **_options: "Any") -> None:
        ours = os.environ.get("GPUWRAP_SET", "").split("&")
        for variables in (runner.exports, environment):
            variables.pop("GPUWRAP_SHARE", None)
            for name in ("PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT"):
                if f"{name}={variables.get(name)}" in ours:
                    del variables[name]

    for runner in module.MultiNodeRunner.__subclasses__():
        run_before(runner, "get_cmd", withhold)


def is_traced() -> bool:
    return bool(os.environ.get("GPUWRAP_SESSION"))


def warn_of_missing_kernels() -> None:
    # The pid is in the subject, so that a forked worker warns too.
    message = "torch.profiler will see no kernels, because nsys traces this process; run gpuwrap with --profile=off"
    tell_once(f"profiler {os.getpid()}", message)


def watch_torch_profiler(module: "Any", _share: Share) -> None:
    """Warns as the profiler prepares. That is before it records, so the patch appears in no profile."""

    def check(profile: "Any", *_args: "Any", **_options: "Any") -> None:
        # By default, the activities are all those that the build and the machine support.
        if module.ProfilerActivity.CUDA in profile.activities:
            warn_of_missing_kernels()

    if is_traced():
        run_before(module.profile, "prepare_trace", check)


def watch_autograd_profiler(module: "Any", _share: Share) -> None:
    def check(profile: "Any", *_args: "Any", **_options: "Any") -> None:
        # Older releases have only use_cuda. PyTorch clears both where there is no GPU.
        if getattr(profile, "use_device", None) == "cuda" or getattr(profile, "use_cuda", False):
            warn_of_missing_kernels()

    if is_traced():
        run_before(module.profile, "_prepare_trace", check)


def adjust_psutil(psutil: "Any", share: Share) -> None:
    """psutil counts, and sets the affinity, by its own code and not through os."""
    if share.cpu_count:
        patch(psutil.Process, "cpu_affinity", load("gpuwrap_cpus").cpu_affinity)
        patch(psutil, "cpu_count", load("gpuwrap_psutil").cpu_count)
        for name in ("cpu_percent", "cpu_times", "cpu_times_percent", "cpu_freq"):
            if hasattr(psutil, name):
                patch(psutil, name, load("gpuwrap_psutil").by_cpu)
    if share.memory:
        patch(psutil, "virtual_memory", load("gpuwrap_psutil").virtual_memory)
