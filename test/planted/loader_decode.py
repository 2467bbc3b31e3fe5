"""Forked workers compute, two calls below the dataset."""

import zlib

import device
import torch
from torch.utils.data import DataLoader, Dataset

RAW = bytes(i * i % 251 for i in range(1 << 20))


def decode(index):
    packed = zlib.compress(RAW * 4, 6)  # planted: input-starved
    return len(packed) + index


def load_sample(index):
    return torch.tensor([decode(index)])


class Clips(Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return load_sample(index)


def main():
    device.init()
    for _batch in DataLoader(Clips(), batch_size=4, num_workers=2):
        device.train_step()
    device.synchronize()


main()
