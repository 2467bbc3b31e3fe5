"""A thread pool reads each batch's files."""

import time
from concurrent.futures import ThreadPoolExecutor

import device


def read_file(name):
    time.sleep(0.02)  # planted: input-starved
    return name


device.init()
with ThreadPoolExecutor(2) as readers:
    for _step in range(80):
        batch = list(readers.map(read_file, range(4)))
        device.train_step()
device.synchronize()
