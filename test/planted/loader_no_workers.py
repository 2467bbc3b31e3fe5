"""The main process augments its own data, in NumPy."""

import device
import numpy as np
from torch.utils.data import DataLoader, Dataset


class Augment:
    def __call__(self, image):
        flipped = image[::-1]
        return np.median(flipped, axis=0)  # planted: input-starved


class Scans(Dataset):
    transform = Augment()
    image = np.random.default_rng(0).random((700, 700))

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return self.transform(self.image)


device.init()
for _batch in DataLoader(Scans(), batch_size=4):
    device.train_step(4)
device.synchronize()
