"""Tells the wrapper how this process has failed, in one datagram that internal/task/failures reads.

Of an exception, it sends the type, the first line of the message, and files, functions and lines. It imports no
module that is written in Python, as the program's directory may hold one of the same name. Its syntax suits every Python 3.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

    Frame = tuple[str, int, str]
    Fields = list[tuple[str, object]]
    # gpuwrap_endings sets these.
    ADDRESS = ""
    STARTED = 0.0

HERE = os.path.dirname(__file__)
MAX_TEXT = 400
# A deep stack keeps both its ends: the program's own line may lie at either.
INNER_FRAMES = 28
OUTER_FRAMES = 12
MAX_CHILDREN = 64
TRACEBACK = "Traceback (most recent call last):"

# sent holds the id of the uncaught exception, once the wrapper has it.
sent = set()  # type: set[int]


def note_uncaught():  # type: () -> None
    error = sys.last_value
    traceback = getattr(sys, "last_traceback", None)
    # Consoles, test runners and C code leave exceptions there too, which the program survives.
    is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
    reached_the_top = traceback is None or traceback.tb_frame.f_back is None
    if error is not None and id(error) not in sent and reached_the_top and not is_interactive:
        send(describe(error, traceback))
        sent.add(id(error))


def note_child(bootstrap):  # type: (Any) -> None
    _, error, traceback = sys.exc_info()
    if error is not None and traceback is not None and traceback.tb_frame is bootstrap:
        send(describe(error, traceback))


def note_exit(status, caller):  # type: (Any, Any) -> None
    threading = sys.modules.get("threading")
    if threading and threading.get_ident() != threading.main_thread().ident:
        return  # only that thread ends
    fields = [("exit", status & 255 if isinstance(status, int) else 1)]  # type: Fields
    _, error, traceback = sys.exc_info()
    # Hydra, torch.multiprocessing and many programs catch an exception only to print it and exit.
    if error is not None and not isinstance(error, SystemExit):
        send(fields + describe(error, traceback))
        return
    if isinstance(status, str):
        fields.append(("message", first_line(status)))
    frames = []  # type: list[Frame]
    # Below _bootstrap, a forked child still has its parent's frames.
    while caller is not None and caller.f_code.co_name != "_bootstrap":
        frames.append((caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name))
        caller = caller.f_back
    send(fields + frame_fields(frames))


def describe(error, traceback):  # type: (Any, Any) -> Fields
    frames = frames_of(traceback)
    # A full GPU often makes the clean-up fail too.
    cause = error.__context__
    if cause is not None and type(cause).__name__ == "OutOfMemoryError" and isinstance(error, RuntimeError):
        error = cause
        frames = frames_of(error.__traceback__)
    while type(error).__name__.endswith("ExceptionGroup") and getattr(error, "exceptions", None):
        error = error.exceptions[0]
        frames = frames_of(error.__traceback__) + frames
    kind = type(error)
    name = kind.__name__
    if kind.__module__ not in ("builtins", "__main__", "__mp_main__"):
        name = str(kind.__module__) + "." + name
    message = text_of(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno and not (frames and error.filename.startswith("<")):
        frames.insert(0, (error.filename, error.lineno, "<module>"))
        message = text_of(error.msg)
    fields = [("type", name)]  # type: Fields
    remote_frames, last_line = parse_traceback(remote_traceback(error, message))
    if remote_frames:
        remote_name, _, message = last_line.partition(": ")
        fields.append(("original", remote_name))
    fields.append(("message", first_line(message)))
    return fields + frame_fields(remote_frames + frames) + child_fields(error)


def text_of(value):  # type: (object) -> str
    try:
        return str(value)
    except BaseException:  # noqa: BLE001
        return ""  # its __str__ may raise anything


def first_line(text):  # type: (str) -> str
    lines = text.lstrip()[:MAX_TEXT].splitlines()
    return lines[0] if lines else ""


def frames_of(traceback):  # type: (Any) -> list[Frame]
    """Has the innermost frame first, as all lists of frames here do."""
    frames = []  # type: list[Frame]
    while traceback is not None:
        code = traceback.tb_frame.f_code
        frames.append((code.co_filename, traceback.tb_lineno, code.co_name))
        traceback = traceback.tb_next
    return frames[::-1]


def remote_traceback(error, message):  # type: (BaseException, str) -> str
    """Returns the text of a worker's traceback, if error is that worker's, raised again here."""
    # The pools of multiprocessing, concurrent.futures and joblib.
    if type(error.__cause__).__name__.endswith("RemoteTraceback"):
        return text_of(error.__cause__)
    is_from_loader = "Original " + TRACEBACK in message
    if is_from_loader or type(error).__name__.startswith(("ProcessRaisedException", "RayTaskError")):
        return message
    return ""


def parse_traceback(text):  # type: (str) -> tuple[list[Frame], str]
    """Returns the frames of the last traceback in text, and the line below them, which names the exception."""
    frames = []  # type: list[Frame]
    for line in text.rpartition(TRACEBACK)[2].splitlines():
        if line.startswith('  File "'):
            file, _, rest = line[len('  File "') :].rpartition('", line ')
            number, _, function = rest.partition(", in ")
            if number.isdecimal():
                frames.append((file, int(number), function or "<module>"))
        elif frames and line and not line.startswith(" "):
            return frames[::-1], line
    return [], ""


def frame_fields(frames):  # type: (list[Frame]) -> Fields
    frames = [frame for frame in frames if os.path.dirname(frame[0]) != HERE]
    del frames[INNER_FRAMES:-OUTER_FRAMES]
    fields = []  # type: Fields
    for file, line, function in frames:
        fields += [("file", file[-MAX_TEXT:]), ("line", line), ("function", function)]
    return fields


def child_fields(error):  # type: (Any) -> Fields
    """Lists the dead workers of which torchrun or torch.multiprocessing.spawn tells. A signal is a negative status."""
    children = []  # type: list[tuple[object, object, object]]
    try:
        if type(error).__name__ == "ChildFailedError":
            children = [(child.pid, child.exitcode, rank) for rank, child in error.failures.items()]
        elif type(error).__name__ == "ProcessExitedException":
            children = [(error.pid, error.exit_code, "")]
    except AttributeError:
        pass  # another library's class of that name
    return [("child", " ".join(map(str, child))) for child in children[:MAX_CHILDREN]]


def send(fields):  # type: (Fields) -> None
    """Never waits. It raises OSError if the wrapper is out of reach, or has too many notes to read."""
    head = [("pid", os.getpid()), ("parent", os.getppid()), ("rank", os.environ.get("RANK", ""))]  # type: Fields
    head += [("at", int(time.time() * 1e9)), ("started", int(STARTED * 1e9))]
    note = "\0".join(key + "=" + str(value)[:MAX_TEXT].replace("\0", " ") for key, value in head + fields)
    sockets = __import__("_socket")
    channel = sockets.socket(sockets.AF_UNIX, sockets.SOCK_DGRAM)
    try:
        channel.setblocking(False)
        channel.sendto(note.encode("utf-8", "replace"), b"\0" + ADDRESS.encode())
    finally:
        channel.close()
