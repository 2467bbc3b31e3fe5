"""Under DistributedDataParallel, one rank's loader reads a slow shard."""

import time

import device
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset


class Shard(Dataset):
    def __init__(self, is_slow):
        self.is_slow = is_slow

    def __len__(self):
        return 60

    def __getitem__(self, index):
        if self.is_slow:
            time.sleep(0.07)  # planted: straggler rank 1
        return torch.zeros(4)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
device.init()
for batch in DataLoader(Shard(dist.get_rank() == 1), num_workers=1):
    device.train_step(20)
    device.synchronize()
    model(batch).sum().backward()
dist.destroy_process_group()
