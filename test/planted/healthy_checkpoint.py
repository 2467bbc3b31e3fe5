"""One long checkpoint, and an exception that is handled."""

import time

import device


def save_checkpoint():
    time.sleep(1)


try:
    open("no-such-checkpoint").close()
except FileNotFoundError:
    device.init()
for step in range(60):
    device.train_step(60)
    device.item()
    if step == 30:
        save_checkpoint()
