"""The cache is emptied in each step."""

import device

device.init()
for _step in range(250):
    device.train_step()
    device.empty_cache()  # planted: alloc-churn
device.synchronize()
