"""All ranks run the same line, and one has much more to do there."""

import time

import device
import torch.distributed as dist


def tokenize(length):
    time.sleep(length / 1e5)  # planted: straggler rank 3


dist.init_process_group("gloo")
device.init()
for _step in range(60):
    tokenize(5000 if dist.get_rank() == 3 else 200)
    device.train_step(20)
    device.synchronize()
    dist.barrier()
dist.destroy_process_group()
