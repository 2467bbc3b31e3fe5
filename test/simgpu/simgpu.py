"""Lets a Python program start the real CUDA driver library, and run simulated work under real nsys.

Where nsys does not trace the process, the work only takes its time.
"""

import ctypes
import os
import time

GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32"

_cupti: "ctypes.CDLL | None" = None
_names: "dict[str, bytes]" = {}  # nsys reads a kernel's name only at the next flush
_untraced_until = 0.0


def init() -> None:
    """The driver loads the profiler's injection library, and only then finds that there is no GPU."""
    global _cupti
    # nsys would otherwise ask the GPU for its raw clock.
    os.environ["NSYS_CUDA_GPU_TIME_CONVERSION"] = "cupti"
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    with open("/proc/self/maps") as maps:
        loaded = {line.split()[-1] for line in maps if "/libcupti" in line}
    for path in loaded:
        library = ctypes.CDLL(path)
        if hasattr(library, "sim_context"):
            _cupti = library
            library.sim_context()


def _lasting(name: str) -> bytes:
    return _names.setdefault(name, name.encode())


def kernel(name: str = GEMM, seconds: float = 0) -> None:
    """Runs one kernel to its end."""
    if _cupti:
        _cupti.sim_kernel(_lasting(name), int(seconds * 1e6))
    elif seconds:
        time.sleep(seconds)


def launch(name: str = GEMM, seconds: float = 0, stream: int = 0) -> None:
    """Queues a kernel, and returns at once."""
    global _untraced_until
    if _cupti:
        _cupti.sim_launch(_lasting(name), int(seconds * 1e6), stream)
    else:
        _untraced_until = max(_untraced_until, time.monotonic()) + seconds


def copy(size: int, to_device: bool = True, stream: int = 0) -> None:
    """Queues a copy of this many bytes."""
    if _cupti:
        _cupti.sim_copy(ctypes.c_uint64(size), to_device, stream)


def synchronize() -> None:
    """Waits for all that is queued."""
    if _cupti:
        _cupti.sim_synchronize()
    else:
        time.sleep(max(_untraced_until - time.monotonic(), 0))


def free(seconds: float) -> None:
    """Frees memory, which waits for all that is queued and then takes this long."""
    if _cupti:
        _cupti.sim_free(int(seconds * 1e6))
    else:
        synchronize()
        time.sleep(seconds)
