"""Finds what this machine has, and prepares the environment in which the rows run."""

from __future__ import annotations

import ctypes
import enum
import functools
import glob
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from devices import SIMULATED

SUITE_DIR = Path(__file__).resolve().parent
OFFLINE = [sys.executable, str(SUITE_DIR / "offline.py")]
NSYS_PLACES = [
    "/opt/nvidia/nsight-systems*/*/bin/nsys",
    "/usr/local/cuda*/bin/nsys",
    "/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys",
]
# Libraries whose versions must match, so that they come from the bundle together or not at all.
ELFUTILS = ("libdw.so.1", "libelf.so.1")


class Need(enum.Enum):
    """What a row may need besides nsys and a GPU of either kind."""

    HARDWARE = enum.auto()
    PYTORCH = enum.auto()
    RAY = enum.auto()
    SLURM = enum.auto()


class Unfit(Exception):
    """No row can run on this machine."""


def find_nsys(chosen: str | None, simulation: Path | None) -> str:
    if chosen:
        candidates = [chosen]
    elif simulation:
        candidates = sorted(glob.glob(f"{simulation}/*/nsys"))
    else:
        candidates = [os.environ.get("GPUWRAP_NSYS", ""), "nsys"]
        for place in NSYS_PLACES:
            candidates += sorted(glob.glob(place), reverse=True)
    for candidate in candidates:
        path = shutil.which(candidate)
        if path:
            return os.path.abspath(path)
    raise Unfit(f"cannot run nsys {chosen}" if chosen else "nsys was not found; name it with --nsys")


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def extend_path(env: dict[str, str], variable: str, directory: Path) -> None:
    env[variable] = os.pathsep.join(filter(None, [str(directory), env.get(variable)]))


class Host:
    def __init__(self, prefix: Path, nsys: str | None, simulation: Path | None, use_slurm: bool, scratch: Path) -> None:
        self.prefix = prefix
        self.gpuwrap = str(prefix / "bin/gpuwrap")
        if not os.access(self.gpuwrap, os.X_OK):
            raise Unfit(f"{self.gpuwrap} is not there")
        self.nsys = find_nsys(nsys, simulation)
        self.simulation = simulation
        self.use_slurm = use_slurm
        self.scratch = scratch
        self.env = self._environment()
        self.ray_env = self._ray_environment()

    def _environment(self) -> dict[str, str]:
        # The rows test gpuwrap's defaults, which the user's own settings would change.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("GPUWRAP_", "NSYS_CONFIG_", "RAY_"))}
        env["XDG_CONFIG_HOME"] = str(self.scratch / "config")
        env["XDG_STATE_HOME"] = str(self.scratch / "state")
        env["GPUWRAP_NSYS"] = self.nsys
        # Ray's Nsight plugin finds both programs by name.
        extend_path(env, "PATH", Path(self.nsys).parent)
        extend_path(env, "PATH", Path(sys.executable).parent)
        if not all(loads(library) for library in ELFUTILS):
            extend_path(env, "LD_LIBRARY_PATH", self._lend_importer_libraries())
        if self.simulation:
            env[SIMULATED] = "1"
            # NVML sees no GPU here, so the default profile would not trace.
            env["GPUWRAP_PROFILE"] = "trace"
            extend_path(env, "LD_LIBRARY_PATH", self.simulation / "lib")
            extend_path(env, "PYTHONPATH", self.simulation / "python")
        return env

    def _lend_importer_libraries(self) -> Path:
        """Links to the bundle's libraries. The workloads see them too, so none hides a compression library of the host's."""
        links = self.scratch / "importer-libraries"
        links.mkdir()
        for library in self.prefix.glob("importer-libraries/*.so.*"):
            if library.name in ELFUTILS or not loads(library.name):
                (links / library.name).symlink_to(library)
        return links

    def _ray_environment(self) -> dict[str, str] | None:
        env = {**self.env, "RAY_USAGE_STATS_ENABLED": "0"}
        if importlib.util.find_spec("ray"):
            return env
        python = f"python{sys.version_info.major}.{sys.version_info.minor}"
        bundled = self.prefix / f"ray-{python}/lib"
        if not bundled.is_dir():
            return None
        extend_path(env, "PYTHONPATH", bundled / python / "site-packages")
        # Otherwise whatever loads the host's older C++ library first would keep Ray from loading.
        extend_path(env, "LD_LIBRARY_PATH", bundled)
        return env

    def _ask(self, argv: list[str], env: dict[str, str], seconds: int = 30) -> str:
        """Returns a short command's output, or raises Unfit with its complaint."""
        try:
            answer = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unfit(str(error)) from error
        if answer.returncode != 0:
            raise Unfit(answer.stderr.strip().rpartition("\n")[2] or f"{argv[0]} ended with status {answer.returncode}")
        return answer.stdout.strip()

    def describe(self) -> list[str]:
        """Returns the table's heading. It raises Unfit if there is no GPU to test."""
        if self.simulation:
            if not (self.simulation / "python/simgpu.py").exists():
                raise Unfit(f"{self.simulation} is not what test/simgpu/build.sh prints")
            device = "a SIMULATED GPU: evidence about gpuwrap and nsys, and none about CUPTI or hardware"
        else:
            question = "import torch; print(torch.cuda.get_device_name(), 'with PyTorch', torch.__version__)"
            try:
                # The first start of PyTorch reads gigabytes from a cold disk.
                device = self._ask([sys.executable, "-c", question], self.env, seconds=120)
            except Unfit as error:
                raise Unfit(f"it needs a GPU, and a {sys.executable} that has PyTorch with CUDA: {error}") from error
        versions = [self._ask([program, "--version"], self.env) for program in (self.gpuwrap, self.nsys)]
        return [f"GPU suite on {device}", "; ".join([*versions, f"CPUs: {len(os.sched_getaffinity(0))}"])]

    def lacks(self, need: Need) -> str:
        """Returns why a row with this need is left out, or nothing."""
        if need is Need.HARDWARE and self.simulation:
            return "needs a real GPU"
        if need is Need.PYTORCH and not importlib.util.find_spec("torch"):
            return "needs PyTorch"
        if need is Need.RAY:
            return self._ray_obstacle
        if need is Need.SLURM and not self.use_slurm:
            return "submits a job, so it needs --slurm"
        if need is Need.SLURM and "SLURM_JOB_ID" in self.env:
            return "cancels a job of its own, so it cannot run inside one"
        return ""

    @functools.cached_property
    def _ray_obstacle(self) -> str:
        if self.ray_env is None:
            return "needs Ray, or Python 3.12 for the bundle's"
        try:
            self._ask([*OFFLINE, sys.executable, "-c", "import ray"], self.ray_env)
        except Unfit as error:
            return f"Ray cannot run offline here: {error}"
        return ""
