"""The node's sampler over the real NVML, which no stub can say the cost of."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path

from host import Need
from trial import Failed, Row, Trial, require, workload

LOAD_SECONDS = 20
MAX_GPUS = 8


def cpu_seconds(pids: list[int]) -> float:
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def peak_mebibytes(pids: list[int]) -> float:
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def sampler_and_helper(state: Path) -> list[int]:
    try:
        sampler = json.loads((state / "sampler/lock").read_text())["pid"]
        lists = Path(f"/proc/{sampler}/task").glob("*/children")
        return [sampler, *(int(child) for children in lists for child in children.read_text().split())]
    except (OSError, ValueError) as error:
        raise Failed(f"the Prolog has started no sampler: {error}") from None


def node_sampler(trial: Trial) -> str:
    """Runs the hooks as the calling user, on directories of their own, around a job that holds every GPU."""
    places = {name: trial.directory / name for name in ("state_dir", "spool_dir", "record_dir")}
    site = trial.directory / "site.toml"
    site.write_text("".join(f"{name} = {json.dumps(str(path))}\n" for name, path in places.items()))
    # The hooks refuse what a group can write.
    site.chmod(0o600)
    trial.directory.chmod(0o700)
    count = min(len(trial.start("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").ends().output().split()), MAX_GPUS)
    job = {"ID": 1, "UID": os.getuid(), "GID": os.getgid(), "GPUS": ",".join(map(str, range(count)))}
    hook = ["env", "SLURMD_NODENAME=node", *(f"SLURM_JOB_{name}={value}" for name, value in job.items()), trial.host.gpuwrap, "hook"]

    trial.start(*hook, "prolog", f"--config={site}").ends()
    load = trial.start(*workload("steady_load", LOAD_SECONDS))
    # Starting NVML is no part of the running cost.
    time.sleep(4)
    pids = sampler_and_helper(places["state_dir"])
    began = time.monotonic()
    cpu_before = cpu_seconds(pids)
    load.ends()
    percent = 100 * (cpu_seconds(pids) - cpu_before) / (time.monotonic() - began)
    memory = peak_mebibytes(pids)
    line = json.loads(trial.start(*hook, "epilog", f"--config={site}").ends().output("stderr").splitlines()[-1])
    peak_load = max(use["peak_load_percent"] or 0 for use in line["gpu_usage"])
    figures = f"{count} GPUs: {percent:.2f}% of a core, {memory:.0f} MiB, peak load {peak_load:.0f}%"
    return require(percent < 0.5 and memory < 40 and peak_load > 50, figures)


SAMPLER = [Row("gpu/node-sampler", 25, node_sampler, (Need.HARDWARE,))]
