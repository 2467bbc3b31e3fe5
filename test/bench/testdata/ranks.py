"""Eight ranks with four loader workers each, with stacks as deep as PyTorch's.

They sleep for most of the time, so that a small machine can run them. Each wakes
between any two samples, so every sample has to read a new stack.
"""

import os
import random
import sys
import threading
import time

# Thirty functions, each of which calls the next from one of two lines.
LAYER = """
def layer{0}(path, pause):
    if path >> {0} & 1:
        return layer{1}(path, pause)
    return layer{1}(path, pause)
"""
layers = {"layer30": lambda _, pause: time.sleep(pause)}
exec(compile("".join(LAYER.format(i, i + 1) for i in range(30)), "model.py", "exec"), layers)  # noqa: S102


def work(pause, depth=10):
    if depth:
        return work(pause, depth - 1)
    while time.monotonic() < END:
        layers["layer0"](random.getrandbits(8) << 22, pause)
    return None


def in_children(count, run):
    children = []
    for index in range(count):
        pid = os.fork()
        if pid == 0:
            run(index)
            os._exit(0)
        children.append(pid)
    return children


def rank(index):
    os.environ["RANK"] = str(index)
    workers = in_children(4, lambda _: work(0.05))
    threading.Thread(target=work, args=(0.1,), daemon=True).start()
    work(0.01)
    for pid in workers:
        os.waitpid(pid, 0)


END = time.monotonic() + float(sys.argv[1])
for child in in_children(8, rank):
    os.waitpid(child, 0)
