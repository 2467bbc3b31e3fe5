"""Submits train.main with submitit, with gpuwrap around each task."""

import shlex
import sys

import submitit
import train


def submit(nodes: int = 2, gpus: int = 4, cpus_per_gpu: int = 8, mem_gb: int = 256) -> str:
    # submitit writes "srun PYTHON -m submitit…", so the wrapper goes in as a part of PYTHON.
    python = "gpuwrap --torch-distributed -- " + shlex.quote(sys.executable)
    executor = submitit.AutoExecutor(folder="submitit-logs", cluster="slurm", slurm_python=python)
    executor.update_parameters(
        nodes=nodes,
        tasks_per_node=gpus,
        slurm_gres=f"gpu:{gpus}",
        cpus_per_task=cpus_per_gpu,
        mem_gb=mem_gb,
        timeout_min=60,
    )
    return str(executor.submit(train.main).job_id)


if __name__ == "__main__":
    print(submit(*map(int, sys.argv[1:])))
