"""An iterable dataset parses JSON in a generator."""

import json

import device
from torch.utils.data import DataLoader, IterableDataset

SHARD = json.dumps([{"text": "word " * 5, "id": i} for i in range(60000)])


class Corpus(IterableDataset):
    def __iter__(self):
        for _ in range(100):
            records = json.loads(SHARD)  # planted: input-starved
            yield len(records)


device.init()
for _batch in DataLoader(Corpus(), batch_size=1, num_workers=1):
    device.train_step(4)
device.synchronize()
