"""Sets up the corrections to what Python and its libraries detect about the machine.

Every Python in the job compiles this file as it starts, so it holds the hooks
alone. The corrections are loaded when a program first needs them. Each library
is adjusted as it is imported; none is imported for that purpose.
"""

import os
import sys

# Importing typing would slow the start of every process.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))

# For each module: its runtime's name in --no-adjust, and the function of gpuwrap_libraries that adjusts it.
ADJUSTMENTS = {
    "ray._private.utils": ("ray", "adjust_ray_detection"),
    "ray._common.utils": ("ray", "adjust_ray_directory"),
    "ray._private.resource_and_label_spec": ("ray", "adjust_ray_heap"),
    "ray._private.accelerators.nvidia_gpu": ("ray", "adjust_ray_gpus"),
    "ray._private.worker": ("ray", "await_ray_events"),
    "distributed.system": ("dask", "adjust_dask_memory"),
    "dask.system": ("dask", "adjust_dask_threads"),
    "torch": ("torch", "adjust_torch_threads"),
    "torch.profiler.profiler": ("torch", "watch_torch_profiler"),
    "torch.autograd.profiler": ("torch", "watch_autograd_profiler"),
    "lightning.fabric.utilities.distributed": ("torch", "adjust_lightning_threads"),
    "lightning_fabric.utilities.distributed": ("torch", "adjust_lightning_threads"),
    "deepspeed.launcher.multinode_runner": ("python", "adjust_deepspeed_exports"),
    "psutil": ("python", "adjust_psutil"),
}


class Share:
    """GPUWRAP_SHARE, as internal/task/limits writes it, and the CPUs as this process found them."""

    def __init__(self, text: str) -> None:
        self.fields = dict(field.split("=", 1) for field in text.split())
        self.cpus = int(self.fields["cpus"])
        self.gpus = int(self.fields["gpus"])
        self.memory = int(self.fields["memory"])
        self.ray_memory = int(self.fields["ray_memory"])
        self.adjust = self.fields["adjust"].split(",")
        # PYTHON_CPU_COUNT may be the user's own, and so differ from cpus. cpu_count is 0 if it is not set.
        count = os.environ.get("PYTHON_CPU_COUNT", "")
        self.cpu_count = int(count) if count.isdecimal() else 0
        self.first_affinity = os.sched_getaffinity(0)


share: Share
told: "set[str]" = set()


def tell_once(subject: str, message: str) -> None:
    """Prints the first message on each subject."""
    if subject in told:
        return
    told.add(subject)
    try:
        sys.stderr.write(f"gpuwrap: {message}\n")
        sys.stderr.flush()
    except Exception:  # noqa: BLE001, S110
        pass  # the program may have closed or replaced its stderr


class Tolerated:
    """A context that turns any error in gpuwrap's code into one line on stderr, so that the program goes on."""

    def __init__(self, subject: str) -> None:
        self.subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: object, _traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        tell_once(self.subject, f"{self.subject} is not fully adjusted: {error!r}")
        return True


def load(name: str) -> "Any":
    """Imports a neighbouring file. Their directory has left sys.path by now, and must get no bytecode."""
    if name not in sys.modules:
        path = os.path.join(HERE, name + ".py")
        module = type(sys)(name)
        module.__file__ = path
        with open(path, "rb") as source:
            exec(compile(source.read(), path, "exec"), vars(module))  # noqa: S102
        sys.modules.setdefault(name, module)
    return sys.modules[name]


class StandIn:
    """Hands a function of os over to its namesake in gpuwrap_cpus.

    Like the built-in, and unlike a plain function, it does not become a method when a class stores it.
    """

    def __init__(self, name: str) -> None:
        self.__wrapped__ = getattr(os, name)
        self.__doc__ = self.__wrapped__.__doc__
        self.__module__ = "os"
        self.__name__ = name
        self.__qualname__ = name

    def __reduce__(self) -> str:
        """Has pickle store it by name, as it does the built-in."""
        return self.__name__

    def __call__(self, *args: "Any", **options: "Any") -> "Any":
        adjusted = None
        with Tolerated("os"):
            adjusted = getattr(load("gpuwrap_cpus"), self.__name__)
        if adjusted is None:
            return self.__wrapped__(*args, **options)
        return adjusted(self.__wrapped__, args, options)


def hide_thread_count() -> None:
    """Leaves OMP_NUM_THREADS to C libraries, but takes it out of os.environ.

    torchrun, joblib, Dask and Ray divide the threads among their workers only
    if they find it unset. Otherwise N workers would each run N threads.
    """
    value = str(share.cpus)
    if os.environ.get("OMP_NUM_THREADS", value) == value:
        os.environ.pop("OMP_NUM_THREADS", None)
        os.putenv("OMP_NUM_THREADS", value)


class AdjustingLoader:
    """Stands in for a module's loader, and adjusts the module once the real loader has run it."""

    def __init__(self, name: str, loader: "Any") -> None:
        self._name = name
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        # copy and pickle ask a new instance for attributes before it has _loader, where self._loader would recurse.
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any", *args: "Any", **options: "Any") -> None:
        with Tolerated(self._name):
            module.__loader__ = self._loader
            module.__spec__.loader = self._loader
        self._loader.exec_module(module, *args, **options)
        with Tolerated(self._name):
            _, function = ADJUSTMENTS[self._name]
            getattr(load("gpuwrap_libraries"), function)(module, share)


class AdjustingFinder:
    """An import hook that gives each module in ADJUSTMENTS an AdjustingLoader."""

    def __init__(self) -> None:
        self.names = {name for name, (runtime, _) in ADJUSTMENTS.items() if runtime in share.adjust}
        self.searching: set[str] = set()

    def find_spec(self, name: str, *args: "Any", **options: "Any") -> "Any":
        # Another import hook may ask all finders in turn, this one included.
        if name not in self.names or name in self.searching:
            return None
        self.searching.add(name)
        try:
            with Tolerated(name):
                finders: list[Any] = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
                specs = (finder.find_spec(name, *args, **options) for finder in finders)
                spec = next(filter(None, specs), None)
                if spec is not None and hasattr(spec.loader, "exec_module"):
                    spec.loader = AdjustingLoader(name, spec.loader)
                return spec
            return None
        finally:
            self.searching.discard(name)


def install() -> None:
    """Sets up the hooks that GPUWRAP_SHARE asks for."""
    global share
    if "GPUWRAP_SHARE" not in os.environ:
        return
    with Tolerated("Python"):
        share = Share(os.environ["GPUWRAP_SHARE"])
        sys.meta_path.insert(0, AdjustingFinder())
        if "threads" in share.adjust:
            hide_thread_count()
        if "python" in share.adjust and share.cpu_count:
            # multiprocessing and concurrent.futures ask os too.
            for name in ("cpu_count", "process_cpu_count", "sched_getaffinity", "sched_setaffinity"):
                if hasattr(os, name):
                    setattr(os, name, StandIn(name))
