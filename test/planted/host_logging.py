"""A callback formats its whole history in each step."""

import pprint

import device


class Logger:
    def __init__(self):
        self.history = [{"step": step, "loss": 1 / (step + 1)} for step in range(2000)]

    def on_step(self):
        return pprint.pformat(self.history)  # planted: input-starved


device.init()
callbacks = [Logger()]
for _step in range(120):
    device.train_step(4)
    for callback in callbacks:
        callback.on_step()
device.synchronize()
