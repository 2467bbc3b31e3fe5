"""A pool's threads compute under the GIL, while other threads only sleep."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import device


def upload_metrics():
    while True:
        time.sleep(10)


def decode(_sample):
    return sum(i * i for i in range(200_000))  # planted: input-starved


device.init()
for _ in range(6):
    threading.Thread(target=upload_metrics, daemon=True).start()
with ThreadPoolExecutor(4) as pool:
    for _step in range(40):
        list(pool.map(decode, range(4)))
        device.train_step()
device.synchronize()
