"""joblib's workers simulate an environment for each step."""

import time

import device
from joblib import Parallel, delayed


def roll_out(seed):
    time.sleep(0.04)  # planted: input-starved
    return seed


device.init()
with Parallel(n_jobs=2) as parallel:
    for _step in range(70):
        episodes = parallel(delayed(roll_out)(seed) for seed in range(2))
        device.train_step()
device.synchronize()
