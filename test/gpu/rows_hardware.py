"""Rows that no simulation can stand in for: the cost of tracing, NVML's samples and the GPU's counters."""

from __future__ import annotations

import csv
import json

from host import Need
from trial import Failed, LeftOut, Row, Run, Trial, require, workload

# For each field of nvidia-smi: gpuwrap's metric, and how many of its units make one of nvidia-smi's.
SAMPLED_FIELDS = {
    "utilization.gpu": ("utilization", 1),
    "memory.used": ("memory_bytes", 1 << 20),
    "power.draw": ("power_watts", 1),
    "temperature.gpu": ("temperature_celsius", 1),
}


def doctor(trial: Trial) -> str:
    run = trial.start(trial.host.gpuwrap, "doctor", "--json", "--trace")
    # Its status also speaks of Slurm and the hooks, which this host need not have.
    run.wait()
    checks = {check["id"]: check for check in json.loads(run.output())["checks"]}
    return require(checks["trace"]["status"] == "ok", checks["trace"]["detail"])


def train(trial: Trial, front: list[str], idle_seconds: int = 0) -> Run:
    return trial.start(*front, *workload("train", idle_seconds)).ends()


def traced_step_ms(trial: Trial, idle_seconds: int = 0) -> float:
    run = train(trial, trial.gpuwrap(), idle_seconds)
    # A run that nsys had not entered would look cheap.
    verdict = trial.report(run).verdict
    require(verdict == "complete", f"the trace is {verdict or 'not there'}")
    return run.facts()["step_ms"]


def step_in_window(trial: Trial) -> str:
    plain_ms = float("inf")
    wrapped_ms = float("inf")
    # Runs differ by more than the margin, so each side has up to three and its best one counts.
    for _ in range(3):
        plain_ms = min(plain_ms, train(trial, trial.plain_nsys()).facts()["step_ms"])
        wrapped_ms = min(wrapped_ms, traced_step_ms(trial))
        if wrapped_ms <= 1.01 * plain_ms:
            break
    return require(wrapped_ms <= 1.01 * plain_ms, f"plain nsys {plain_ms:.2f} ms, gpuwrap {wrapped_ms:.2f} ms (at most 1% more)")


def step_after_window(trial: Trial) -> str:
    bare_ms = train(trial, []).facts()["step_ms"]
    trial.env["GPUWRAP_START_WINDOW"] = "1s"
    trial.env["GPUWRAP_STEADY_WINDOW"] = "0"
    after_ms = traced_step_ms(trial, idle_seconds=5)
    return f"no profiler {bare_ms:.2f} ms, gpuwrap {after_ms:.2f} ms ({after_ms / bare_ms - 1:+.1%})"


def kernels_of_training(trial: Trial) -> str:
    trace = trial.report(train(trial, trial.gpuwrap())).first("traces")
    require(trace["state"] == "complete", f"the trace is {trace['state']}: {trace.get('explanation')}")
    stats = [trial.host.nsys, "stats", "--quiet", "--report=cuda_gpu_kern_sum", "--format=csv", "--sqlite=stats.sqlite", trace["path"]]
    table = trial.start(*stats).ends().output().strip().splitlines()
    theirs = sum(int(row["Instances"]) for row in csv.DictReader(table))
    return require(0 < theirs == trace["kernels"], f"nsys stats {theirs}, gpuwrap {trace['kernels']}")


def peak_of(samples: list[dict[str, str]], field: str) -> float | None:
    """Returns nothing for a field that this GPU does not have, which nvidia-smi gives as [N/A]."""
    return max((float(sample[field]) for sample in samples if not sample[field].startswith("[")), default=None)


def sampling(trial: Trial) -> str:
    fields = ["uuid", *SAMPLED_FIELDS]
    smi = trial.start("nvidia-smi", "--query-gpu=" + ",".join(fields), "--format=csv,noheader,nounits", "--loop=1")
    run = trial.start(*trial.gpuwrap("--profile=off"), *workload("steady_load", 10)).ends()
    smi.stop()
    report = trial.report(run)
    report.first("gpus")
    gpu = max(report.fields["gpus"], key=lambda gpu: gpu["stats"].get("utilization", {}).get("peak", 0))
    # The last line may have been cut short.
    lines = smi.output().splitlines()[:-1]
    samples = [sample for sample in csv.DictReader(lines, fields, skipinitialspace=True) if sample["uuid"] == gpu["uuid"]]
    require(bool(samples), f"nvidia-smi gave no sample of {gpu['uuid']}")
    figures = []
    agree = True
    for field, (metric, scale) in SAMPLED_FIELDS.items():
        theirs = peak_of(samples, field)
        if theirs is None:
            continue
        ours = gpu["stats"].get(metric, {}).get("peak", 0) / scale
        figures.append(f"{field} {ours:.0f}/{theirs:.0f}")
        agree = agree and abs(ours - theirs) <= 0.1 * theirs
    # Only Hopper and later GPUs report their tensor activity.
    tensor = gpu["stats"].get("tensor_activity")
    figures.append(f"tensor activity {tensor['peak']:.0f}%" if tensor else "no tensor activity reported")
    return require(agree and (not tensor or tensor["peak"] > 30), "peaks of gpuwrap/nvidia-smi: " + ", ".join(figures))


def counters(trial: Trial) -> str:
    report = trial.report(train(trial, trial.gpuwrap("--profile=counters")))
    use = report.first("tasks").get("counters", {})
    if use.get("obstacle") == "no-permission":
        raise LeftOut("the driver keeps the counters from this user")
    require(use.get("collected", False), f"not collected: {use or report.verdict}")
    gpus = report.first("traces")["gpus"]
    if not gpus:
        raise Failed(f"the trace holds no GPU work: {report.verdict}")
    means = gpus[0].get("counters", {})
    return require(means.get("sm_active", 0) > 0, ", ".join(f"{name} {mean:.0f}%" for name, mean in means.items()) or "no counters")


DOCTOR = [Row("doctor/trace", 6, doctor, (Need.HARDWARE,))]
MEASUREMENTS = [
    Row("gpu/counters", 11, counters, (Need.HARDWARE,)),
    Row("gpu/sampling", 14, sampling, (Need.HARDWARE,)),
    Row("training/kernels", 13, kernels_of_training, (Need.HARDWARE,)),
    Row("training/step-in-window", 20, step_in_window, (Need.HARDWARE,)),
    Row("training/step-after-window", 20, step_after_window, (Need.HARDWARE,), only_measures=True),
]
