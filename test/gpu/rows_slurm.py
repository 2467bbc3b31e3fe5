"""Rows that submit a job with one CPU and one GPU, and end it as Slurm's users do."""

from __future__ import annotations

import contextlib
import subprocess
import time
import uuid
from collections.abc import Iterator
from functools import partial

from host import Need
from trial import GRACE_SECONDS, LeftOut, Row, Run, Trial, workload

QUEUE_SECONDS = 20
# srun's status when --immediate runs out. It is no status of the workloads'.
NOT_STARTED = 75


@contextlib.contextmanager
def job(trial: Trial, program: list[str]) -> Iterator[Run]:
    """Runs a job. Slurm's own limit ends it even if the suite is killed."""
    name = f"gpuwrap-suite-{uuid.uuid4().hex[:12]}"
    trial.env["SLURM_EXIT_IMMEDIATE"] = str(NOT_STARTED)
    options = [f"--job-name={name}", "--time=2", f"--immediate={QUEUE_SECONDS}", "--cpus-per-task=1", "--mem=4000M", "--gres=gpu:1"]
    run = trial.start("srun", *options, *trial.gpuwrap(), *program)
    try:
        yield run
        # The Epilog may still be bringing the trace when srun ends.
        while trial.start("squeue", "--noheader", f"--name={name}").ends().output():
            time.sleep(0.2)
    finally:
        subprocess.run(["scancel", f"--name={name}"], env=trial.env, capture_output=True, timeout=GRACE_SECONDS, check=False)
        if run.process.returncode == NOT_STARTED:
            raise LeftOut(f"Slurm had no GPU free within {QUEUE_SECONDS} s")


def exits(trial: Trial) -> str:
    with job(trial, workload("end", "exit")) as run:
        run.ends()
    return trial.report(run).require_whole(100)


def cancelled(flags: list[str], trial: Trial) -> str:
    with job(trial, workload("until_signalled")) as run:
        trial.start("scancel", *flags, run.facts()["job"]).ends()
        run.wait()
    return trial.report(run).require_whole(100)


JOBS = [
    Row("slurm/exit", 10, exits, (Need.SLURM,)),
    Row("slurm/scancel", 11, partial(cancelled, []), (Need.SLURM,)),
    Row("slurm/scancel-usr1", 11, partial(cancelled, ["--signal=USR1"]), (Need.SLURM,)),
]
