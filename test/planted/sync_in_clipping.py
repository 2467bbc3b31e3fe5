"""Gradient clipping reads each parameter's norm."""

import device


class Clipper:
    def norms(self):
        for _parameter in range(60):
            device.add(40)
            yield device.item()  # planted: host-sync

    def clip(self):
        return sum(self.norms())


device.init()
clipper = Clipper()
for _step in range(200):
    device.train_step(1)
    clipper.clip()
