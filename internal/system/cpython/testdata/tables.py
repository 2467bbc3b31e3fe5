"""Prints the line table of each function in some large modules, with the lines that Python itself reads from it."""

import dis
import json
import os
import sys


def report(code):
    if sys.version_info >= (3, 10):  # noqa: UP036
        table = code.co_linetable
        lines = {offset // 2: line for start, end, line in code.co_lines() if line for offset in range(start, end, 2)}
    else:
        table = code.co_lnotab
        lines = {offset // 2: line for offset, line in dis.findlinestarts(code)}
    print(json.dumps({"name": code.co_name, "first": code.co_firstlineno, "table": table.hex(), "lines": lines}))
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            report(constant)


for name in "argparse.py", "asyncio/base_events.py", "html/entities.py":
    with open(os.path.join(os.path.dirname(os.__file__), name), "rb") as source:
        report(compile(source.read(), name, "exec"))
