"""The workers have a slow line, but keep ahead of the GPU."""

import time

import device
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        time.sleep(0.04)
        return index


device.init()
for _batch in DataLoader(Images(), num_workers=2):
    device.train_step(60)
    device.item()
