"""The programs that the GPU suite traces.

    workloads.py NAME [ARGUMENT...]

Each launches a known number of marker kernels, or tells the suite what it measured.
"""

from __future__ import annotations

import collections
import ctypes
import json
import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from devices import gpu, run_markers

FACTS_FILE = "facts.json"
OWN_FILES = 128
OWN_CONTENT = "my own data\n"
# gpuwrap promises the records of a process that is killed this long after its work.
PROMISED_SECONDS = 1


def tell(**facts: object) -> None:
    """Leaves facts for the suite, by rename because it may be watching."""
    draft = Path(FACTS_FILE + ".new")
    draft.write_text(json.dumps(facts))
    draft.rename(FACTS_FILE)


def end(how: str, count: str = "100") -> None:
    run_markers(int(count))
    if how == "_exit":
        os._exit(0)
    if how != "exit":
        time.sleep(PROMISED_SECONDS)
        os.kill(os.getpid(), signal.Signals[how.upper()])


def killed_between_kernels(count: str) -> None:
    """Runs at most one kernel each millisecond, and dies straight after the last."""
    for _ in range(int(count)):
        run_markers(1)
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGKILL)


def full_queue(how: str, count: str, earlier_count: str) -> None:
    """Keeps half a second of kernels queued, so that CUPTI always holds unfinished records."""
    batch_size = 10
    batches_ahead = 50
    device = gpu()
    if int(earlier_count):
        # With earlier work in it, a trace that lacks the queue's kernels no longer looks empty.
        run_markers(int(earlier_count))
        time.sleep(PROMISED_SECONDS)
    pending: collections.deque[Callable[[], bool]] = collections.deque()
    ran_dry = 0
    for _ in range(int(count) // batch_size):
        if len(pending) == batches_ahead:
            has_finished = pending.popleft()
            while not has_finished():
                time.sleep(0.001)
            ran_dry += pending[-1]()
        for _ in range(batch_size):
            device.launch(0.001)
        pending.append(device.milestone())
    unfinished = batch_size * sum(not has_finished() for has_finished in pending)
    tell(finished=int(earlier_count) + int(count) - unfinished, ran_dry=ran_dry)
    if how == "sigkill":
        os.kill(os.getpid(), signal.SIGKILL)
    device.synchronize()


def forked(workers: str, parent_kernels: str) -> None:
    children = [multiprocessing.get_context("fork").Process(target=run_markers) for _ in range(int(workers))]
    for child in children:
        child.start()
    for child in children:
        child.join()
    if int(parent_kernels):
        run_markers(int(parent_kernels))


def on_ray(kind: str, temp_dir: str) -> None:
    """Runs 100 markers in each of two tasks or actors."""
    import ray

    ray.init(num_cpus=2, num_gpus=1, include_dashboard=False, object_store_memory=100 << 20,
             _node_ip_address="127.0.0.1", _temp_dir=temp_dir)
    options: dict[str, object] = {"num_cpus": 0, "num_gpus": 0.5}
    if kind == "plugin":
        options["runtime_env"] = {"nsight": {"t": "cuda", "o": os.path.abspath("plain-%p")}}

    class Actor:
        def work(self) -> None:
            run_markers()

    if kind == "tasks":
        ray.get([ray.remote(**options)(run_markers).remote() for _ in range(2)])
        return
    actors = [ray.remote(**options)(Actor).remote() for _ in range(2)]
    ray.get([actor.work.remote() for actor in actors])
    time.sleep(PROMISED_SECONDS)
    if kind == "kill":
        for actor in actors:
            ray.kill(actor)
    # With their handles still held, the actors end with the cluster and do not get to exit.
    ray.shutdown()


def until_signalled() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
    run_markers()
    time.sleep(PROMISED_SECONDS)
    tell(job=os.environ["SLURM_JOB_ID"])
    signal.pause()


def footprint() -> None:
    entered_before_cuda = "libToolsInjection" in Path("/proc/self/maps").read_text()
    run_markers()
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    tell(
        resident_mib=resident_pages * resource.getpagesize() / (1 << 20),
        directives=os.environ.get("NSYS_CONFIG_DIRECTIVES", ""),
        entered_before_cuda=entered_before_cuda,
    )


def close_descriptors() -> None:
    """Closes every descriptor, as a daemon does, and gives their numbers to files of its own."""
    run_markers()
    os.closerange(3, max(int(name) for name in os.listdir("/proc/self/fd")) + 1)
    for number in range(OWN_FILES):
        descriptor = os.open(f"own-{number}", os.O_RDWR | os.O_CREAT, 0o600)
        os.write(descriptor, OWN_CONTENT.encode())
    # The files stay open through several flushes, and through nsys's work at exit.
    time.sleep(PROMISED_SECONDS)


def probe() -> None:
    """Only asks whether there is a GPU, as launchers and torch.cuda.is_available do."""
    ctypes.CDLL("libcuda.so.1").cuInit(0)


def work_after_probe(idle_seconds: str) -> None:
    subprocess.run([sys.executable, __file__, "probe"], check=True)
    time.sleep(float(idle_seconds))
    run_markers()


def data_loader(epochs: str) -> None:
    """Forks four workers in each epoch, from a process that has started CUDA."""
    import torch

    run_markers()
    data = torch.utils.data.TensorDataset(torch.randn(256, 64))
    for _ in range(int(epochs)):
        for _ in torch.utils.data.DataLoader(data, batch_size=32, num_workers=4, multiprocessing_context="fork"):
            run_markers(1)


def train(idle_seconds: str = "0") -> None:
    """Tells a transformer's median step. It idles first, once the GPU has had work."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(32, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    time.sleep(float(idle_seconds))
    steps = []
    for _ in range(120):
        began = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        steps.append(time.perf_counter() - began)
    tell(step_ms=1000 * statistics.median(steps[30:]))


def steady_load(seconds: str) -> None:
    import torch

    matrix = torch.rand(8192, 8192, device="cuda", dtype=torch.half)
    until = time.monotonic() + float(seconds)
    while time.monotonic() < until:
        (matrix @ matrix).sum().item()


PROGRAMS: dict[str, Callable[..., None]] = {
    program.__name__: program
    for program in (end, killed_between_kernels, full_queue, forked, on_ray, until_signalled, footprint, close_descriptors,
                    probe, work_after_probe, data_loader, train, steady_load)
}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
