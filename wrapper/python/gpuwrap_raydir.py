"""Finds Ray a directory that it can use, where its own choice would stop it."""

import os
import stat
import tempfile
import zlib

# Ray's sockets lie up to 66 bytes below its directory, and their paths are limited to 107.
LONGEST = 41


def usable(wanted: str) -> str:
    """Returns wanted, unless it is another user's or too long. Each Python of this user's arrives at the same path."""
    parent, name = os.path.split(wanted)
    # Users who name a directory for Ray may well mean to share it.
    if "RAY_TMPDIR" not in os.environ and is_anothers(wanted):
        wanted = os.path.join(private_dir(parent), name)
    if len(os.fsencode(wanted)) > LONGEST:
        return short_link(os.path.abspath(wanted))
    return wanted


def is_anothers(directory: str) -> bool:
    """Ray opens its directory to all, and a plain ray.init joins whatever cluster the file in it names."""
    cluster = os.path.join(directory, "ray_current_cluster")
    if os.path.lexists(cluster):
        return not is_own(cluster)
    if not os.path.lexists(directory) or is_own(directory):
        return False
    # A site may make the directory for all its users, or link it to a larger disk.
    return os.lstat(directory).st_uid != 0 or not os.access(directory, os.W_OK | os.X_OK)


def is_own(path: str) -> bool:
    return os.lstat(path).st_uid == os.getuid()


def private_dir(parent: str) -> str:
    path = os.path.join(parent, f"ray-{os.getuid()}")
    if not os.path.lexists(path):
        os.makedirs(path, mode=0o700, exist_ok=True)
    if not is_own(path) or not stat.S_ISDIR(os.lstat(path).st_mode):
        return tempfile.mkdtemp(prefix="ray-", dir=parent)
    # A node that joins a cluster makes the head's path itself, open to all.
    os.chmod(path, 0o700)
    return path


def short_link(target: str) -> str:
    """Leaves Ray's files, spilled objects among them, on the disk that the user chose."""
    links = private_dir("/tmp")
    os.makedirs(target, exist_ok=True)
    link = os.path.join(links, f"{zlib.crc32(os.fsencode(target)):08x}")
    try:
        os.symlink(target, link)
    except FileExistsError:
        pass
    return link
