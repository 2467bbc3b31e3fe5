"""A multiprocessing pool hashes each sample."""

import hashlib
import multiprocessing

import device


def featurize(index):
    salt = str(index).encode()
    return hashlib.pbkdf2_hmac("sha256", b"sample", salt, 200_000)  # planted: input-starved


with multiprocessing.Pool(2) as pool:
    device.init()
    for _features in pool.imap(featurize, range(80)):
        device.train_step(4)
    device.synchronize()
