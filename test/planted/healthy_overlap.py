"""The host is slow, but the GPU has work queued all the while."""

import time

import device

device.init()
for _step in range(60):
    device.train_step(60)
    time.sleep(0.04)
device.synchronize()
