"""Runs gpuwrap beside plain nsys on a real GPU. It needs PyTorch and nsys, but no Go.

    suite.py BUILD-DIR [SECTION...]

Rows that need Ray or Slurm are left out where those are missing.
"""

import csv
import glob
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from typing import Any

GPUWRAP = os.path.abspath(sys.argv[1] + "/bin/gpuwrap")
WORKLOAD = [sys.executable, os.path.join(os.path.dirname(os.path.abspath(__file__)), "workloads.py")]
BUNDLED = glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys")
NSYS = os.environ.get("GPUWRAP_NSYS") or shutil.which("nsys") or max(BUNDLED, default="nsys")
PLAIN = [NSYS, "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--output=plain"]
WRAPPED = [GPUWRAP, "--nsys", NSYS, "--output=job"]
failures: list[str] = []


def verdict(name: str, figures: str, good: bool) -> None:
    print(f"{name:<28}{figures:<64}{'ok' if good else 'FAILED'}", flush=True)
    if not good:
        failures.append(name)


def fresh_directory() -> None:
    os.chdir(tempfile.mkdtemp(dir=os.environ["XDG_STATE_HOME"]))


def run(argv: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, capture_output=True, text=True, timeout=180, check=False)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, -1, "", "it hung")


def report(*paths: str) -> Any:
    output = run([GPUWRAP, "report", "--json", "--nsys", NSYS, *paths]).stdout if paths else ""
    return json.loads(output or '{"top_kernels": [], "traces": [], "totals": {"kernels": 0}}')


def markers(*paths: str) -> int:
    return sum(kernel["count"] for kernel in report(*paths)["top_kernels"] if "spin_kernel" in kernel["name"])


def compare(name: str, launched: int, least: int) -> None:
    plain, wrapped = markers(*glob.glob("plain*.nsys-rep")), markers("job")
    verdict(name, f"launched {launched}, plain nsys {plain}, gpuwrap {wrapped}", least <= wrapped <= launched)


def endings() -> None:
    rows = [("exit", 100), ("_exit", 100), ("sigkill", 100), ("sigterm", 100), ("sigkill-busy", 4000)]
    rows += [("forked-child", 100), ("forked-workers", 300)]
    if importlib.util.find_spec("ray"):
        rows += [("ray-tasks", 200), ("ray-actors", 200), ("ray-kill", 200), ("ray-plugin", 200)]
    else:
        print("left out: the Ray rows")
    for name, launched in rows:
        fresh_directory()
        forks = name.startswith("forked")
        run(([] if name == "ray-plugin" else PLAIN + ["--trace-fork-before-exec=true"] * forks) + WORKLOAD + [name])
        # gpuwrap takes the plugin's place.
        run(WRAPPED + ["--follow-forks"] * forks + ["--"] + WORKLOAD + [name.replace("plugin", "actors")])
        # The busy program launches at most a kernel each millisecond, and may lose half a second.
        compare(name, launched, launched - 500 * (name == "sigkill-busy"))


def slurm() -> None:
    if not shutil.which("srun"):
        print("left out: the Slurm rows")
        return
    for flags in ([], ["--signal=USR1"]):
        fresh_directory()
        for prefix in (PLAIN, WRAPPED + ["--"]):
            name = f"gpuwrap-suite-{os.getpid()}"
            job = subprocess.Popen(["srun", "--quiet", "--gres=gpu:1", "--job-name", name, *prefix, *WORKLOAD, "signalled"])
            while not os.path.exists("ready") and job.poll() is None:
                time.sleep(0.2)
            time.sleep(1)
            run(["scancel", "--name", name, *flags])
            job.wait()
            run(["rm", "-f", "ready"])
        compare(" ".join(["scancel", *flags]), 100, 100)


def data_loader() -> None:
    whole = 0
    for _ in range(50):
        fresh_directory()
        whole += run(WRAPPED + ["--"] + WORKLOAD + ["data-loader"]).returncode == 0 and markers("job") == 100
    verdict("forking DataLoader", f"{whole} of 50 runs ended, with a whole trace", whole == 50)


def step_time(prefix: list[str], wait: int = 0) -> float:
    """Returns the best of three runs' median steps."""
    times = []
    for _ in range(3):
        fresh_directory()
        match = re.search(r"^step (\S+)", run(prefix + WORKLOAD + ["train", str(wait)]).stdout, re.MULTILINE)
        times.append(float(match[1]) if match else float("nan"))
    return min(times)


def training() -> None:
    bare, plain = step_time([]), step_time(PLAIN)
    after, during = step_time(WRAPPED + ["--duration=8s", "--"], wait=12), step_time(WRAPPED + ["--"])
    verdict("step while tracing", f"plain nsys {plain:.2f} ms, gpuwrap {during:.2f} ms", during <= 1.01 * plain)
    print(f"against no profiler ({bare:.2f} ms): {during / bare - 1:+.1%} in a window, {after / bare - 1:+.1%} after one")
    ours = report("job")
    path = ours["traces"][0]["path"]
    table = run([NSYS, "stats", "--quiet", "--report=cuda_gpu_kern_sum", "--format=csv", "--sqlite=stats.sqlite", path])
    theirs = sum(int(row["Instances"]) for row in csv.DictReader(table.stdout.strip().splitlines()))
    counted = ours["traces"][0]["kernels"]
    verdict("kernels of a training loop", f"nsys stats {theirs}, gpuwrap {counted}", 0 < theirs == counted)


def sampling() -> None:
    """Compares the samples with nvidia-smi's, under a steady load."""
    fresh_directory()
    fields = {"utilization.gpu": ("utilization", 1), "memory.used": ("memory_bytes", 1 << 20), "power.draw": ("power_watts", 1),
              "temperature.gpu": ("temperature_celsius", 1)}
    query = ["nvidia-smi", "--id=0", "--query-gpu=" + ",".join(fields), "--format=csv,noheader,nounits", "--loop=1"]
    load = "import time, torch\nx, end = torch.rand(8192, 8192).half().cuda(), time.time() + 20\nwhile time.time() < end: (x @ x).sum().item()"
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as smi:
        run([*WRAPPED, "--profile=off", "--", sys.executable, "-c", load])
        smi.terminate()
        rows = [[float(value) for value in row] for row in csv.reader(smi.communicate()[0].splitlines()[:-1])]
    stats = report("job")["gpus"][0]["stats"]
    for column, (metric, scale) in enumerate(fields.values()):
        theirs, ours = max(row[column] for row in rows), stats[metric]["peak"] / scale
        verdict("peak " + metric, f"nvidia-smi {theirs:.0f}, gpuwrap {ours:.0f}", abs(ours - theirs) <= 0.1 * theirs)
    tensor = stats.get("tensor_activity", {}).get("peak", 0)
    verdict("tensor activity", f"gpuwrap {tensor:.0f}%", tensor > 30)


def counters_and_doctor() -> None:
    fresh_directory()
    run([*WRAPPED, "--profile=counters", "--", *WORKLOAD, "train"])
    counters = report("job")["traces"][0]["gpus"][0].get("counters", {})
    verdict("counters", str(counters), counters.get("sm_active", 0) > 0)
    checks = json.loads(run([GPUWRAP, "doctor", "--json", "--trace", "--nsys", NSYS]).stdout)["checks"]
    verdict("doctor --trace", checks[-1]["detail"], checks[-1]["status"] == "ok")


SECTIONS = {"endings": endings, "slurm": slurm, "data-loader": data_loader, "training": training, "sampling": sampling,
            "counters": counters_and_doctor}

if __name__ == "__main__":
    if run([sys.executable, "-c", "import torch; torch.zeros(1).cuda()"]).returncode != 0:
        sys.exit("the GPU suite needs a GPU, and PyTorch with CUDA")
    # Under the working directory, which Slurm's nodes can see too.
    with tempfile.TemporaryDirectory(dir=".", prefix=".gpu-suite-") as scratch:
        os.environ.update(XDG_STATE_HOME=os.path.abspath(scratch), RAY_USAGE_STATS_ENABLED="0")
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.path.dirname(NSYS), os.environ["PATH"]])
        start = os.getcwd()
        for section in sys.argv[2:] or SECTIONS:
            SECTIONS[section]()
        os.chdir(start)
    sys.exit(f"failed: {', '.join(failures)}" if failures else 0)
