"""Waits for a byte of input again and again on one line, and answers each. The first argument chooses the kind of loop."""

import os
import sys
import threading
import time

shared = 0


def meddle():
    global shared
    while True:
        for _ in range(3):
            shared += 1
            sys._current_frames()
        time.sleep(0.001)
        os.write(2, b".")


def in_function():
    for _ in range(100):
        os.read(os.write(1, b".") - 1, 1)


if sys.argv[1] != "while":
    threading.Thread(target=meddle, daemon=True).start()
if sys.argv[1] == "function":
    in_function()
if sys.argv[1] == "for":
    for _ in range(100):
        os.read(os.write(1, b".") - 1, 1)
while True:
    shared += len(os.read(os.write(1, b".") - 1, 1))
