"""A training loop on the simulated GPU: 50 steps of 8 kernels, each after a wait for its data.

An argument says how it ends: exit (the default), _exit, raise, wait, or a signal's name.
"""

import os
import random
import signal
import sys
import time

import simgpu

STEPS = 50
LAYERS = 4

simgpu.init()
for _ in range(STEPS):
    # The wait varies, as a loader's does. Two tasks that kept the same beat would look as if one followed the other.
    time.sleep(random.uniform(0.01, 0.03))
    simgpu.copy(4 << 20)
    for _ in range(LAYERS):
        simgpu.launch(seconds=0.002)
        simgpu.launch("vectorized_elementwise_kernel", seconds=0.0002)
    simgpu.synchronize()
print("launched", 2 * LAYERS * STEPS, "kernels", flush=True)

ending = sys.argv[1] if len(sys.argv) > 1 else "exit"
if ending == "_exit":
    os._exit(3)
if ending == "raise":
    raise RuntimeError("the loss is NaN")
if ending != "exit":
    # A process that is killed keeps what it did up to a second before.
    time.sleep(1)
    print("idle", flush=True)
    if ending == "wait":
        signal.pause()
    os.kill(os.getpid(), signal.Signals[ending])
