"""Runs gpuwrap on a GPU, real or simulated, and prints one table. docs/gpu-suite.md says what the rows check."""

from __future__ import annotations

import argparse
import fnmatch
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import processes
import rows_hardware
import rows_harm
import rows_node
import rows_records
import rows_slurm
from host import Host, Unfit
from table import Result, Table
from trial import Failed, LeftOut, Overdue, Row, Trial

# What matters most comes first, as a slow host runs out of time at the end.
ROWS = [
    *rows_hardware.DOCTOR,
    *rows_records.ENDINGS,
    *rows_harm.MEMORY,
    *rows_records.BUSY,
    *rows_harm.DESCRIPTORS,
    *rows_records.PROBE,
    *rows_records.RAY,
    *rows_records.FORKS,
    *rows_harm.DATA_LOADER,
    *rows_slurm.JOBS,
    *rows_hardware.MEASUREMENTS,
    *rows_node.SAMPLER,
    *rows_records.COMPARISONS,
]
# With the time that it takes to stop a row, this stays under eight minutes.
BUDGET_SECONDS = 460
# A row has hung once it has taken this many times its estimate.
HANG_FACTOR = 6


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the directory that holds bin/gpuwrap")
    parser.add_argument("rows", nargs="*", default=[], metavar="ROW", help="a row, a group such as ray, or a pattern such as '*/one-cpu'")
    parser.add_argument("--list", action="store_true", help="only list the rows, with their expected times on a GPU")
    parser.add_argument("--nsys", metavar="PATH", help="the nsys to use")
    parser.add_argument("--slurm", action="store_true", help="also run the rows that submit jobs")
    parser.add_argument("--simulated", type=Path, metavar="DIR", help="use the simulated GPU that test/simgpu/build.sh has built in DIR")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS, metavar="SECONDS", help="the time for all rows (%(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy the files of failed rows to DIR")
    return parser.parse_intermixed_args()


def select(patterns: list[str]) -> list[Row]:
    def matches(row: Row, pattern: str) -> bool:
        return fnmatch.fnmatchcase(row.name, pattern) or row.name.partition("/")[0] == pattern

    for pattern in patterns:
        if not any(matches(row, pattern) for row in ROWS):
            raise Unfit(f"no row is called {pattern}; --list names them")
    return [row for row in ROWS if not patterns or any(matches(row, pattern) for pattern in patterns)]


def attempt(row: Row, host: Host, directory: Path, budget_ends: float) -> tuple[Result, str]:
    """Runs one row. Whatever goes wrong in it becomes its result."""
    if time.monotonic() + row.seconds > budget_ends:
        return Result.LEFT_OUT, "no time was left for it"
    for need in row.needs:
        obstacle = host.lacks(need)
        if obstacle:
            return Result.LEFT_OUT, obstacle
    hung_at = time.monotonic() + HANG_FACTOR * row.seconds
    trial = Trial(host, directory, min(hung_at, budget_ends))
    try:
        figures = row.check(trial)
    except Failed as failure:
        return Result.FAILED, str(failure)
    except LeftOut as obstacle:
        return Result.LEFT_OUT, str(obstacle)
    except Overdue as delay:
        if budget_ends < hung_at:
            return Result.LEFT_OUT, f"the time ran out during it: {delay}"
        return Result.FAILED, f"hung: {delay}"
    except Exception as error:  # noqa: BLE001 - one broken row must not cost the others their time on a GPU
        origin = traceback.extract_tb(error.__traceback__)[-1]
        return Result.FAILED, f"{type(error).__name__} at {Path(origin.filename).name}:{origin.lineno}: {error}"
    finally:
        processes.end_descendants()
    return (Result.MEASURED if row.only_measures else Result.OK), figures


def keep(directory: Path, destination: Path) -> None:
    try:
        shutil.copytree(directory, destination / directory.name, symlinks=True, dirs_exist_ok=True)
    except OSError as error:
        print(f"not all files of {directory.name} were kept: {error}", file=sys.stderr)


def run_rows(rows: list[Row], arguments: argparse.Namespace, scratch: Path) -> bool:
    began = time.monotonic()
    simulation = arguments.simulated.resolve() if arguments.simulated else None
    host = Host(arguments.prefix.resolve(), arguments.nsys, simulation, arguments.slurm, scratch)
    table = Table(host.describe(), [row.name for row in rows], simulated=simulation is not None)
    for row in rows:
        row_began = time.monotonic()
        directory = scratch / row.name.replace("/", ".")
        result, figures = attempt(row, host, directory, began + arguments.budget)
        table.add(row.name, result, time.monotonic() - row_began, figures)
        if result is Result.FAILED and arguments.keep:
            keep(directory, arguments.keep)
        shutil.rmtree(directory, ignore_errors=True)
    table.close(time.monotonic() - began)
    return table.passed()


def main() -> int:
    arguments = parse_arguments()
    rows = select(arguments.rows)
    if arguments.list:
        for row in rows:
            print(f"{row.seconds:3} s  {row.name}")
        return 0
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Slurm's nodes must see the rows' files, and are likelier to share the working directory than /tmp.
    with tempfile.TemporaryDirectory(dir="." if arguments.slurm else None, prefix="gpu-suite-") as scratch:
        return 0 if run_rows(rows, arguments, Path(scratch).resolve()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Unfit as reason:
        sys.exit(f"the GPU suite cannot run: {reason}")
    except KeyboardInterrupt:
        sys.exit("the GPU suite was interrupted")
