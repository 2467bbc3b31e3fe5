"""Forked workers wait for slow storage."""

import time

import device
import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 320

    def __getitem__(self, index):
        label = index % 10
        time.sleep(0.02)  # planted: input-starved
        return torch.zeros(3, 8, 8), label


loader = DataLoader(Images(), batch_size=4, num_workers=2)
device.init()
for _images, _labels in loader:
    device.train_step()
device.synchronize()
