"""An optimizer updates each parameter with a kernel of its own."""

import device


def update(parameters):
    for _parameter in range(parameters):
        device.add()  # planted: launch-bound


device.init()
for _step in range(100):
    device.train_step(0.2)
    update(1000)
device.synchronize()
