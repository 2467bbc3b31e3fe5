"""A Ray driver that visits every node. Its argument is an exit status, "wait", or "plugin"."""

import os
import socket
import subprocess
import sys
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
class Visitor:
    def visit(self, name):
        subprocess.run(["probe", "range", name, "1"], check=True)
        return socket.gethostname()


ray.init()
mode = sys.argv[1]
hosts = []
for node in ray.nodes():
    visitor = Visitor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
    hosts.append(ray.get(visitor.visit.remote("actor")))
    ray.kill(visitor)
if mode == "plugin":
    ray.get(Visitor.options(runtime_env={"nsight": {"t": "nvtx", "s": "none"}}).remote().visit.remote("plugin"))
found = ray.cluster_resources()
print("driver:", *sorted(hosts), "cpus", int(found["CPU"]), "gpus", int(found.get("GPU", 0)), flush=True)
while mode == "wait" and not os.path.exists("go"):
    time.sleep(0.1)
sys.exit(int(mode) if mode.isdigit() else 0)
