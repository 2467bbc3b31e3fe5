"""Of two slow lines, the slower runs while the GPU works, and costs nothing."""

import time

import device

device.init()
for _step in range(80):
    device.train_step(40)
    time.sleep(0.034)
    device.synchronize()
    time.sleep(0.015)  # planted: input-starved
