"""Prints what each runtime named in the arguments takes for its own, as one line of NAME=VALUE."""

import os
import subprocess
import sys

MIB = 1 << 20


def blas_threads():
    import numpy  # noqa: F401
    import threadpoolctl

    return max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())


def python():
    import multiprocessing

    with multiprocessing.Pool() as pool:
        return {"cpu_count": os.cpu_count(), "pool": pool._processes}


def numpy():
    return {"blas": blas_threads()}


def joblib():
    import joblib

    return {"joblib": joblib.effective_n_jobs(-1)}


def dask():
    from distributed import LocalCluster

    with LocalCluster(processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp") as cluster:
        workers = cluster.workers.values()
        memory = sum(worker.memory_manager.memory_limit for worker in workers)
        return {"dask_threads": sum(worker.state.nthreads for worker in workers), "dask_mib": memory // MIB}


def torch():
    import torch

    counted = subprocess.check_output(["torchrun", "--nproc-per-node=cpu", "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0",
                                       "--no-python", "echo", "worker"], text=True)
    return {"torch": torch.get_num_threads(), "torchrun": counted.count("worker")}


def ray(**chosen):
    import ray

    ray.init(include_dashboard=False, **chosen)
    found = ray.cluster_resources()
    memory = round((found["memory"] + found["object_store_memory"]) / MIB)
    return {"ray_cpus": int(found["CPU"]), "ray_gpus": int(found.get("GPU", 0)), "ray_mib": memory,
            "ray_store_mib": round(found["object_store_memory"] / MIB)}


def ray_chosen():
    return ray(num_cpus=2, num_gpus=0, object_store_memory=2000 * MIB)


if __name__ == "__main__":
    seen = {}
    for name in sys.argv[1:]:
        seen.update(globals()[name]())
    print("sees", *(f"{name}={value}" for name, value in seen.items()))
