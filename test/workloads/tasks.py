"""A Ray driver that runs as many tiny tasks as its argument says, spread over all nodes."""

import sys

import ray


@ray.remote(scheduling_strategy="SPREAD")
def tiny(number):
    return number


ray.init()
count, done = int(sys.argv[1]), 0
while done < count:
    done += len(ray.get([tiny.remote(number) for number in range(done, min(done + 2000, count))]))
print("ran", done)
