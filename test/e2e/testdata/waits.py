"""Waits, or works, in the way that each argument names. With several arguments, it starts a rank for each."""

import asyncio
import concurrent.futures
import ctypes
import hashlib
import http.server
import multiprocessing
import os
import queue
import socket
import subprocess
import sys
import threading
import time


def sleeps():
    time.sleep(600)


def sleeps_again_and_again():
    while True:
        time.sleep(0.02)


def polls():
    while not os.path.exists("never"):
        time.sleep(0.01)


def spins():
    while not os.path.exists("never"):
        pass


def spins_in_c():
    lock = ctypes.c_int(0)
    libc = ctypes.CDLL(None)
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    libc.pthread_spin_lock(ctypes.byref(lock))


def locks():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def reads():
    os.read(os.pipe()[0], 1)


def heartbeat():
    while True:
        print("alive", flush=True)
        time.sleep(0.05)


def waits_with_a_heartbeat():
    threading.Thread(target=heartbeat, daemon=True).start()
    queue.Queue().get()


def waits_for_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.apply(sleeps)


def stops():
    os.kill(os.getpid(), 19)


def leaves():
    time.sleep(0.3)


def steps_slowly():
    for _ in range(10**6):
        time.sleep(0.2)


def counts_slowly():
    step = 1000
    while True:
        step += 1
        time.sleep(0.1)


class Trainer:
    def __init__(self):
        self.step = 1000

    def fit(self):
        while True:
            self.step += 1
            time.sleep(0.1)


def counts_in_an_attribute():
    Trainer().fit()


def counts_in_an_opened_attribute():
    trainer = Trainer()
    vars(trainer)["opened"] = True
    trainer.fit()


def counts_in_a_list():
    losses = []
    while True:
        losses.append(None)
        time.sleep(0.1)


def beat():
    global beats
    while True:
        beats = time.time()
        time.sleep(0.05)


def joins_beside_a_beat():
    threading.Thread(target=beat, daemon=True).start()
    thread = threading.Thread(target=locks)
    thread.start()
    thread.join()


def goes_from_line_to_line():
    time.sleep(1.2)
    time.sleep(1.2)
    time.sleep(1.2)
    time.sleep(1.2)
    steps_slowly()


def waits_for_lines():
    threading.Thread(target=lambda: queue.Queue().get(), daemon=True).start()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(goes_from_line_to_line).result()


def locks_beside_a_timer():
    threading.Thread(target=sleeps_again_and_again, daemon=True).start()
    locks()


def locks_beside_a_server():
    threading.Thread(target=serves, daemon=True).start()
    locks()


def steps_in_a_thread():
    thread = threading.Thread(target=steps_slowly)
    thread.start()
    thread.join()


def steps_in_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(steps_slowly)


def computes():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)


def compile_model():
    computes()


def runs_a_compiler():
    subprocess.run(["sha256sum", "/dev/zero"], check=True)


def trickle(listener):
    connection, _ = listener.accept()
    while True:
        connection.send(b"x")
        time.sleep(0.1)


def connect():
    listener = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        os.environ.pop("RANK", None)
        trickle(listener)
    address = listener.getsockname()
    listener.close()
    return socket.create_connection(address)


def downloads():
    connect().makefile("rb").read(10**6)


def downloads_in_a_pool():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(connect().makefile("rb").read, 10**6).result()


def serves():
    http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever()


def serves_in_a_thread():
    threading.Thread(target=serves, daemon=True).start()
    threading.Event().wait()


def serves_with_asyncio():
    async def serve():
        await asyncio.start_server(print, "127.0.0.1", 0)
        await asyncio.Event().wait()

    asyncio.run(serve())


def accepts():
    socket.create_server(("127.0.0.1", 0)).accept()


if len(sys.argv) == 2:
    globals()[sys.argv[1]]()
else:
    ranks = [subprocess.Popen([sys.executable, __file__, way], env=os.environ | {"RANK": str(rank)}) for rank, way in enumerate(sys.argv[1:])]
    for rank in ranks:
        rank.wait()
