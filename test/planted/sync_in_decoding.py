"""A decoder tests each token, under a decorator of PyTorch's."""

import device
import torch


@torch.no_grad()
def generate():
    for _token in range(100):
        device.add(30)
        device.add(30)
        if device.item() > 1:  # planted: host-sync
            break


device.init()
for _prompt in range(120):
    generate()
