"""Start-up takes longer than the planted line does, and so does the wait for the GPU."""

import time

import device


def build_vocabulary():
    time.sleep(3)


def next_batch():
    time.sleep(0.012)  # planted: input-starved


build_vocabulary()
device.init()
for _step in range(120):
    next_batch()
    device.train_step(24)
    device.synchronize()
