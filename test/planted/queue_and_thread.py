"""A thread fills a queue too slowly, beside a monitor that sleeps all the time."""

import queue
import threading
import time

import device

batches = queue.Queue(4)


def monitor():
    while True:
        time.sleep(60)


def produce():
    for index in range(100):
        time.sleep(0.035)  # planted: input-starved
        batches.put(index)
    batches.put(None)


threading.Thread(target=monitor, daemon=True).start()
threading.Thread(target=produce).start()
device.init()
while batches.get() is not None:
    device.train_step()
device.synchronize()
