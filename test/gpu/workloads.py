"""Programs for the GPU suite. Each launches a known number of marker kernels."""

import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable

import torch


def launch(count: int = 100) -> None:
    """Launches the marker, a kernel that nothing else here uses."""
    for _ in range(count):
        torch.cuda._sleep(1000)
    torch.cuda.synchronize()


def underscore_exit() -> None:
    launch()
    os._exit(0)


def die_by(number: int) -> None:
    launch()
    time.sleep(1)
    os.kill(os.getpid(), number)


def killed_busy() -> None:
    for _ in range(4000):
        launch(1)
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGKILL)


def forked(workers: int, parent_too: bool) -> None:
    children = [multiprocessing.get_context("fork").Process(target=launch) for _ in range(workers)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    if parent_too:
        launch()


def on_ray(kind: str) -> None:
    import ray

    ray.init(num_cpus=2, num_gpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    options: dict[str, object] = {"num_gpus": 0.5}
    if kind == "plugin":
        options["runtime_env"] = {"nsight": {"t": "cuda", "o": os.path.abspath("plain-%p")}}

    class Actor:
        def work(self) -> None:
            launch()

    if kind == "tasks":
        ray.get([ray.remote(**options)(launch).remote() for _ in range(2)])
        return
    actors = [ray.remote(**options)(Actor).remote() for _ in range(2)]
    ray.get([actor.work.remote() for actor in actors])
    time.sleep(1)
    if kind == "kill":
        for actor in actors:
            ray.kill(actor)


def until_signalled() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
    launch()
    open("ready", "w").close()
    time.sleep(60)


def data_loader() -> None:
    launch()
    data = torch.utils.data.TensorDataset(torch.randn(256, 64))
    for _ in range(3):
        for (batch,) in torch.utils.data.DataLoader(data, batch_size=32, num_workers=4, multiprocessing_context="fork"):
            batch.cuda().sum().item()


def train() -> None:
    """Prints the median step in milliseconds, after waiting for argv[2] seconds."""
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(32, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    time.sleep(float(sys.argv[2]))
    steps = []
    for _ in range(150):
        began = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        steps.append(time.perf_counter() - began)
    print("step", 1000 * statistics.median(steps[30:]))


PROGRAMS: dict[str, Callable[[], None]] = {
    "exit": launch,
    "_exit": underscore_exit,
    "sigkill": lambda: die_by(signal.SIGKILL),
    "sigterm": lambda: die_by(signal.SIGTERM),
    "sigkill-busy": killed_busy,
    "ray-tasks": lambda: on_ray("tasks"),
    "ray-actors": lambda: on_ray("actors"),
    "ray-kill": lambda: on_ray("kill"),
    "ray-plugin": lambda: on_ray("plugin"),
    "forked-child": lambda: forked(1, False),
    "forked-workers": lambda: forked(2, True),
    "signalled": until_signalled,
    "data-loader": data_loader,
    "train": train,
}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]]()
