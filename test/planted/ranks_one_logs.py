"""One rank writes a log in each step, and the others wait at the all-reduce."""

import time

import device
import torch
import torch.distributed as dist


def write_log():
    time.sleep(0.04)  # planted: straggler rank 2


dist.init_process_group("gloo")
device.init()
gradients = torch.zeros(100)
for _step in range(60):
    device.train_step(20)
    device.synchronize()
    if dist.get_rank() == 2:
        write_log()
    dist.all_reduce(gradients)
dist.destroy_process_group()
