"""All ranks have the same work, and their all-reduce runs beside it."""

import device
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
device.init()
gradients = torch.zeros(100)
for _step in range(30):
    device.train_step(120)
    dist.all_reduce(gradients)
    device.synchronize()
dist.destroy_process_group()
