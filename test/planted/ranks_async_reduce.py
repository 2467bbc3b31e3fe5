"""One rank is late, and the others wait for it in a call that has no Python frame."""

import time

import device
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
device.init()
gradients = torch.zeros(100)
for _step in range(40):
    device.train_step(20)
    device.synchronize()
    if dist.get_rank() == 3:
        time.sleep(0.06)  # planted: straggler rank 3
    work = dist.all_reduce(gradients, async_op=True)
    work.wait()
dist.destroy_process_group()
