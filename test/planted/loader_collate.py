"""The dataset is quick, and the collate function is not. The workers start anew in each epoch."""

import time

import device
import torch
from torch.utils.data import DataLoader


def pad(samples):
    longest = max(samples)
    time.sleep(0.08)  # planted: input-starved
    return torch.zeros(len(samples), longest + 1)


device.init()
loader = DataLoader(range(80), batch_size=4, num_workers=2, collate_fn=pad)
for _epoch in range(4):
    for _batch in loader:
        device.train_step()
device.synchronize()
