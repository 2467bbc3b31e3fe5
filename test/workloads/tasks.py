"""A Ray driver that runs as many tiny tasks as its argument says, spread over all nodes."""

import sys

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote
def tiny(number):
    return number


ray.init()
placed = [tiny.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)) for node in ray.nodes()]
count, done = int(sys.argv[1]), 0
while done < count:
    done += len(ray.get([placed[number % len(placed)].remote(number) for number in range(done, min(done + 2000, count))]))
print("ran", done)
