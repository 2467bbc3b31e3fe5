"""Rows that count kernels: however a process ends, its trace holds them all or says that it may not."""

from __future__ import annotations

import signal
import tempfile
from collections.abc import Callable
from functools import partial

import processes
from host import OFFLINE, Need
from trial import DEFAULT, ONE_CPU, ONE_CPU_INJECT_ALL, Report, Row, Run, Setup, Trial, require, workload

STATUS_OF_ENDING = {"exit": 0, "_exit": 0, "sigterm": -signal.SIGTERM, "sigkill": -signal.SIGKILL}
CAUSES_OF_A_LOST_TAIL = ("records-missing", "unflushed")
BUSY_KERNELS = 2000


def ending(how: str, setup: Setup, trial: Trial) -> str:
    run = trial.start(*trial.gpuwrap(setup=setup), *workload("end", how)).ends(STATUS_OF_ENDING[how])
    return trial.report(run).require_whole(100)


def admits_loss(report: Report) -> bool:
    trace = report.first("traces")
    return trace["state"] != "complete" and trace["cause"] in CAUSES_OF_A_LOST_TAIL


def killed_between_kernels(setup: Setup, trial: Trial) -> str:
    run = trial.start(*trial.gpuwrap(setup=setup), *workload("killed_between_kernels", BUSY_KERNELS)).ends(-signal.SIGKILL)
    report = trial.report(run)
    lost = BUSY_KERNELS - report.markers
    # At a kernel each millisecond or less, this is the last half second.
    return require(lost == 0 or (0 < lost <= 500 and admits_loss(report)), report.figures(BUSY_KERNELS))


def full_queue(how: str, setup: Setup, trial: Trial, earlier_kernels: int = 0) -> str:
    launched = earlier_kernels + BUSY_KERNELS
    program = workload("full_queue", how, BUSY_KERNELS, earlier_kernels)
    run = trial.start(*trial.gpuwrap(setup=setup), *program).ends(STATUS_OF_ENDING[how])
    facts = run.facts()
    require(facts["ran_dry"] == 0, "the workload could not keep its queue from running empty")
    report = trial.report(run)
    if how == "exit":
        return report.require_whole(launched)
    figures = f"{report.figures(launched)}; {facts['finished']} had finished"
    return require(report.markers <= launched and (report.markers >= facts["finished"] or admits_loss(report)), figures)


def tight_loop(trial: Trial) -> str:
    # A launch takes about 250 bytes of CUPTI's buffers, so these fill nearly five of 10 MiB.
    launched = 200_000
    # The default bound would close the window first.
    trial.env["GPUWRAP_WINDOW_SIZE"] = "1G"
    run = trial.start(*trial.gpuwrap(), *workload("end", "exit", launched)).ends()
    return trial.report(run).require_whole(launched)


def forked(workers: int, parent_kernels: int, trial: Trial) -> str:
    run = trial.start(*trial.gpuwrap("--follow-forks"), *workload("forked", workers, parent_kernels)).ends()
    return trial.report(run).require_whole(100 * workers + parent_kernels)


def work_after_probe(trial: Trial) -> str:
    window_seconds = 3
    trial.env["GPUWRAP_START_WINDOW"] = f"{window_seconds}s"
    # No later window may catch what the first one missed.
    trial.env["GPUWRAP_STEADY_WINDOW"] = "0"
    run = trial.start(*trial.gpuwrap(), *workload("work_after_probe", window_seconds + 2)).ends()
    return trial.report(run).require_whole(100)


def run_ray(kind: str, front: list[str], trial: Trial) -> Run:
    trial.env = dict(trial.host.ray_env)
    # The paths of Ray's sockets must be short, and the row's directory may be deep.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="ray-") as temp_dir:
        try:
            run = trial.start(*OFFLINE, *front, *workload("on_ray", kind, temp_dir)).ends()
            if kind == "plugin":
                # Each worker has an nsys of its own, which may still be writing its report.
                processes.await_descendants(trial.deadline)
        finally:
            processes.end_descendants()
    return run


def on_ray(kind: str, setup: Setup, trial: Trial) -> str:
    return trial.report(run_ray(kind, trial.gpuwrap(setup=setup), trial)).require_whole(200)


def kept_by_plain_nsys(run: Run, launched: int, trial: Trial) -> str:
    # An nsys that is killed while it imports leaves an empty file.
    reports = [path.name for path in run.directory.glob("plain*.nsys-rep") if path.stat().st_size]
    if not reports:
        return f"kept 0 of {launched}, wrote no report"
    return trial.report(run, reports).figures(launched)


def plain_ending(how: str, trial: Trial) -> str:
    run = trial.start(*trial.plain_nsys(), *workload("end", how))
    run.wait()
    return kept_by_plain_nsys(run, 100, trial)


def plain_ray(kind: str, trial: Trial) -> str:
    front = [] if kind == "plugin" else trial.plain_nsys()
    return kept_by_plain_nsys(run_ray(kind, front, trial), 200, trial)


def comparison(name: str, seconds: int, check: Callable[[Trial], str], *needs: Need) -> Row:
    return Row(f"plain-nsys/{name}", seconds, check, needs, only_measures=True)


ENDINGS = [
    Row(f"ending/{how}{setup.suffix}", 7, partial(ending, how, setup))
    for setup in (DEFAULT, ONE_CPU, ONE_CPU_INJECT_ALL)
    for how in STATUS_OF_ENDING
]
BUSY = [
    Row("busy/sigkill", 10, partial(killed_between_kernels, DEFAULT)),
    Row("busy/tight-loop", 22, tight_loop),
    Row("full-queue/exit", 9, partial(full_queue, "exit", DEFAULT)),
    Row("full-queue/sigkill", 9, partial(full_queue, "sigkill", DEFAULT)),
    Row("full-queue/late-sigkill", 10, partial(full_queue, "sigkill", DEFAULT, earlier_kernels=100)),
    Row("full-queue/late-sigkill/one-cpu", 10, partial(full_queue, "sigkill", ONE_CPU, earlier_kernels=100)),
]
PROBE = [Row("window/after-probe", 13, work_after_probe)]
FORKS = [
    Row("fork/child", 7, partial(forked, 1, 0)),
    Row("fork/workers-and-parent", 10, partial(forked, 2, 100)),
]
RAY = [Row(f"ray/{kind}", 16, partial(on_ray, kind, DEFAULT), (Need.RAY,)) for kind in ("actors", "kill", "tasks")]
COMPARISONS = [
    comparison("_exit", 7, partial(plain_ending, "_exit")),
    comparison("sigkill", 7, partial(plain_ending, "sigkill")),
    comparison("ray-actors", 16, partial(plain_ray, "actors"), Need.RAY),
    comparison("ray-plugin", 16, partial(plain_ray, "plugin"), Need.RAY),
]
