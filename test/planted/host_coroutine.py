"""A coroutine blocks the event loop."""

import asyncio
import time

import device


async def request():
    time.sleep(0.03)  # noqa: ASYNC251  # planted: input-starved


async def serve():
    for _ in range(100):
        await request()
        device.train_step()


device.init()
asyncio.run(serve())
device.synchronize()
