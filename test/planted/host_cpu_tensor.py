"""A metric is computed on the CPU, inside a module."""

import device
import torch


class Spectrum(torch.nn.Module):
    def forward(self, features):
        centred = features - features.mean()
        return torch.linalg.svdvals(centred)  # planted: input-starved


metric = torch.nn.Sequential(torch.nn.Identity(), Spectrum())
features = torch.rand(500, 500)
device.init()
for _step in range(150):
    device.train_step(4)
    metric(features)
device.synchronize()
