"""A tree network launches a tiny kernel at each node, and does some arithmetic between."""

import device


def encode(depth):
    if depth == 0:
        return sum(range(200))
    device.add()  # planted: launch-bound
    return encode(depth - 1) + encode(depth - 1)


device.init()
for _tree in range(100):
    encode(10)
device.synchronize()
