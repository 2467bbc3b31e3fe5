"""Each step runs a program, and waits for it."""

import subprocess

import device


def check_disk():
    subprocess.run(["sleep", "0.03"], check=True)  # planted: input-starved


device.init()
for _step in range(100):
    device.train_step()
    check_disk()
device.synchronize()
