"""Spawned workers, which have none of their parent's frames."""

import time

import device
from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __len__(self):
        return 160

    def fetch(self, index):
        time.sleep(0.05)  # planted: input-starved
        return index

    def __getitem__(self, index):
        return self.fetch(index)


if __name__ == "__main__":
    device.init()
    for _batch in DataLoader(Remote(), batch_size=2, num_workers=2, multiprocessing_context="spawn"):
        device.train_step()
    device.synchronize()
