"""The loss is read after each small kernel."""

import device

device.init()
total = 0.0
for _step in range(12000):
    device.add(60)
    total += device.item()  # planted: host-sync
