"""A context manager frees its workspace, after the host has waited longer elsewhere."""

import contextlib

import device


@contextlib.contextmanager
def workspace():
    yield
    device.empty_cache()  # planted: alloc-churn


device.init()
for _step in range(200):
    with workspace():
        device.train_step(12)
        device.synchronize()
