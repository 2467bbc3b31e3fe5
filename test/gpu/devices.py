"""The GPU as the workloads see it: a real one through PyTorch, or the simulated one."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable

# The kernel that the rows count. It is torch.cuda._sleep's, which nothing else here launches.
MARKER = "spin_kernel"
# Set for workloads that are to use the simulated GPU.
SIMULATED = "GPU_SUITE_SIMULATED"


class RealGPU:
    # The marker spins for a count of cycles. No row depends on the exact clock rate.
    CYCLES_PER_SECOND = 1.7e9

    def __init__(self) -> None:
        import torch

        self.cuda = torch.cuda
        self.cuda.synchronize()

    def launch(self, seconds: float) -> None:
        self.cuda._sleep(int(seconds * self.CYCLES_PER_SECOND))

    def synchronize(self) -> None:
        self.cuda.synchronize()

    def milestone(self) -> Callable[[], bool]:
        """Returns a test, which never blocks, of whether all kernels launched so far have finished."""
        event = self.cuda.Event()
        event.record()
        return event.query


class SimulatedGPU:
    LAUNCH_LATENCY = 5e-6

    def __init__(self) -> None:
        import simgpu

        simgpu.init()
        self.simgpu = simgpu
        self.busy_until = 0.0

    def launch(self, seconds: float) -> None:
        self.simgpu.launch(MARKER, seconds)
        # The clock is read after the launch, so that no kernel counts as finished too soon.
        self.busy_until = max(self.busy_until, time.monotonic() + self.LAUNCH_LATENCY) + seconds

    def synchronize(self) -> None:
        self.simgpu.synchronize()

    def milestone(self) -> Callable[[], bool]:
        reached_at = self.busy_until
        return lambda: time.monotonic() >= reached_at


@functools.cache
def gpu() -> RealGPU | SimulatedGPU:
    """Starts CUDA on first use, so that a process can fork before that."""
    if os.environ.get(SIMULATED):
        return SimulatedGPU()
    return RealGPU()


def run_markers(count: int = 100) -> None:
    """Runs short marker kernels, and waits for them."""
    device = gpu()
    for _ in range(count):
        device.launch(1e-6)
    device.synchronize()
