"""Corrects what Python and its libraries detect about the machine.

Only defaults change, so whatever a program asks for outright still wins. Each
library is adjusted as it is imported; none is imported for that purpose.
"""

import os
import sys

# Importing typing would slow the start of every process.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LEAST_RAY_HEAP = 100 * 1024 * 1024
RAY_EVENTS_FLUSH_SECONDS = 0.7


class Share:
    """GPUWRAP_SHARE, as internal/runtimes writes it."""

    def __init__(self, text: str) -> None:
        fields = dict(field.split("=", 1) for field in text.split())
        self.cpus, self.gpus = int(fields["cpus"]), int(fields["gpus"])
        self.memory, self.ray_memory = int(fields["memory"]), int(fields["ray_memory"])
        self.adjust = fields["adjust"].split(",")


def chosen_cpu_count() -> int:
    """Returns PYTHON_CPU_COUNT, which may be the user's, or 0."""
    value = os.environ.get("PYTHON_CPU_COUNT", "")
    return int(value) if value.isdecimal() else 0


def adjust_python() -> None:
    """Does what Python 3.13 does with that variable. multiprocessing and concurrent.futures ask os too."""
    count = chosen_cpu_count()

    def cpu_count() -> int:
        return count

    if count and sys.version_info < (3, 13):
        cpu_count.__module__, cpu_count.__qualname__ = "os", "cpu_count"  # for pickle
        os.cpu_count = cpu_count


def hide_thread_count(share: Share) -> None:
    """Leaves OMP_NUM_THREADS to C libraries, but takes it out of os.environ.

    torchrun, joblib, Dask and Ray divide the threads among their workers only
    if they find it unset. Otherwise N workers would each run N threads.
    """
    value = str(share.cpus)
    if os.environ.get("OMP_NUM_THREADS", value) == value:
        os.environ.pop("OMP_NUM_THREADS", None)
        os.putenv("OMP_NUM_THREADS", value)


def adjust_ray_detection(utils: "Any", share: Share) -> None:
    cpus = chosen_cpu_count() or share.cpus
    utils.get_num_cpus = lambda *args, **kwargs: cpus
    if share.ray_memory:
        utils.estimate_available_memory = lambda: share.ray_memory


def adjust_ray_heap(module: "Any", share: Share) -> None:
    """Keeps Ray from refusing an object store of the user's that leaves no heap."""
    resolve = module.ResourceAndLabelSpec._resolve_memory_resources

    def resolve_with_least_heap(spec: "Any") -> "Any":
        store = spec.object_store_memory or 0
        if spec.memory is None and 0 < share.ray_memory < store + LEAST_RAY_HEAP:
            spec.memory = LEAST_RAY_HEAP
        return resolve(spec)

    module.ResourceAndLabelSpec._resolve_memory_resources = resolve_with_least_heap


def adjust_ray_gpus(module: "Any", share: Share) -> None:
    """Ray counts whole GPUs, and so misses MIG slices. It caps the count by CUDA_VISIBLE_DEVICES itself."""
    if share.gpus:
        module.NvidiaGPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(lambda: share.gpus)


def adjust_dask(system: "Any", share: Share) -> None:
    if share.memory:
        system.MEMORY_LIMIT = min(system.MEMORY_LIMIT, share.memory)


def adjust_dask_threads(system: "Any", share: Share) -> None:
    system.CPU_COUNT = min(system.CPU_COUNT, chosen_cpu_count() or share.cpus)


def adjust_torch(torch: "Any", share: Share) -> None:
    """Builds without MKL count the node's cores, whatever the affinity."""
    if not {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} & set(os.environ) and torch.get_num_threads() > share.cpus:
        torch.set_num_threads(share.cpus)


def await_ray_events(module: "Any", _share: Share) -> None:
    """Ray kills a job's workers as its driver leaves, with their last events unwritten."""
    if "EXPORT_TASK" not in os.environ.get("RAY_enable_export_api_write_config", ""):
        return
    original = module.disconnect

    def disconnect(*args: "Any", **options: "Any") -> "Any":
        if module.global_worker.connected and module.global_worker.mode == module.SCRIPT_MODE:
            module.time.sleep(RAY_EVENTS_FLUSH_SECONDS)
        return original(*args, **options)

    module.disconnect = disconnect


ADJUSTMENTS: "dict[str, tuple[str, Callable[[Any, Share], None]]]" = {
    "ray._private.utils": ("ray", adjust_ray_detection),
    "ray._private.resource_and_label_spec": ("ray", adjust_ray_heap),
    "ray._private.accelerators.nvidia_gpu": ("ray", adjust_ray_gpus),
    "ray._private.worker": ("ray", await_ray_events),
    "distributed.system": ("dask", adjust_dask),
    "dask.system": ("dask", adjust_dask_threads),
    "torch": ("torch", adjust_torch),
}


class AdjustingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: "Any", share: Share) -> None:
        self.loader, self.share = loader, share

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.loader, name)

    def exec_module(self, module: "Any") -> None:
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        runtime, adjust = ADJUSTMENTS[name]
        try:
            adjust(module, self.share)
        except AttributeError as error:
            print(f"gpuwrap: this release of {runtime} is not fully adjusted: {error}", file=sys.stderr)


class AdjustingFinder:
    def __init__(self, share: Share) -> None:
        self.share = share
        self.names = {name for name, (runtime, _) in ADJUSTMENTS.items() if runtime in share.adjust}
        self.searching = set()  # type: set[str]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # Another import hook may ask all finders in turn, this one included.
        if name not in self.names or name in self.searching:
            return None
        self.searching.add(name)
        try:
            finders: list[Any] = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = AdjustingLoader(spec.loader, self.share)
        return spec


def install() -> None:
    try:
        share = Share(os.environ["GPUWRAP_SHARE"])
    except (KeyError, ValueError):
        return
    if "python" in share.adjust:
        adjust_python()
    if "threads" in share.adjust:
        hide_thread_count(share)
    sys.meta_path.insert(0, AdjustingFinder(share))
