"""Stops in one kind of stack after another. At each stop it prints its own traceback, and waits for a byte of input."""

import ctypes
import json
import os
import sys
import threading


def announce(scene):
    frames = []
    frame = sys._getframe(1)
    while frame:
        frames.append({"file": frame.f_code.co_filename, "line": frame.f_lineno, "function": frame.f_code.co_name})
        frame = frame.f_back
    print(json.dumps({"scene": scene, "pid": os.getpid(), "tid": threading.get_native_id(), "frames": frames}), flush=True)
    return 0


def stop(scene):
    os.read(announce(scene), 1)


def generator():
    yield stop("generator")


def delegating():
    yield from generator()


async def coroutine():
    stop("coroutine")


async def awaiting():
    await coroutine()


class Built:
    def __init__(self, is_warm):
        if is_warm:
            stop("specialised __init__")

    @property
    def größe(self):
        return [self.数据() for _ in range(1)]

    def 数据(self):
        stop("py-spy")


def recurse(depth):
    return recurse(depth - 1) if depth else stop("deep")


def handling():
    try:
        raise ValueError
    except ValueError:
        max(
            1,
            2,
            key=lambda _: stop("handler") or 0,
        )


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def fork():
    if os.fork() == 0:
        stop("forked")
        os._exit(0)
    os.wait()


def main():
    list(delegating())
    next(awaiting().__await__(), None)
    for count in range(200):
        Built(count == 199)
    assert Built(False).größe
    handling()
    # Each of these is likely to be at the address of the one before.
    for count in range(4):
        exec(compile(f"def made{count}():\n{chr(10) * count}  stop('made')\nmade{count}()", f"/made/🐍{count}.py", "exec"), {"stop": stop})  # noqa: S102
    exec(compile("x = 1\n" * 300 + "\n" * 5000 + "stop('far')", "far.py", "exec"), {"stop": stop})  # noqa: S102
    in_thread(stop, "thread")
    in_thread(stop, "thread")
    if sys.argv[1:] != ["contained"]:
        in_thread(fork)
    recurse(800)
    sys.settrace(lambda *_: None)
    stop("traced")
    sys.settrace(None)
    ctypes.CDLL(None).prctl(15, b"ray::Actor")
    stop("renamed")


main()
