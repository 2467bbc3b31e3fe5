"""Sets limits on its own memory after it has started CUDA, and prints what it and its children find."""

import os
import resource
import subprocess

import simgpu

MIB = 1 << 20
SHOW = ["sh", "-c", "ulimit -S -v; ulimit -S -d"]


def limit_memory(mebibytes):
    resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB, mebibytes * MIB))


simgpu.init()

if os.fork() == 0:
    limit_memory(512)
    print("a forked worker got", len(bytearray(100 * MIB)), flush=True)
    os._exit(0)
os.wait()
subprocess.run(SHOW, preexec_fn=lambda: limit_memory(300), check=True)

for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
    resource.setrlimit(kind, (2048 * MIB, 4096 * MIB))
    for _ in range(3):
        saved = resource.getrlimit(kind)
        resource.setrlimit(kind, (1024 * MIB, saved[1]))
        resource.setrlimit(kind, saved)
    print(resource.getrlimit(kind), resource.prlimit(0, kind), flush=True)
subprocess.run(SHOW, check=True)

limit_memory(512)
try:
    os.execv("/no/such/program", ["none"])
except FileNotFoundError:
    print("after a failed exec it got", len(bytearray(100 * MIB)))
