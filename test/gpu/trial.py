"""What a row works with: a directory, a deadline, and ways to run a workload and read its trace."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from devices import MARKER
from host import SUITE_DIR, Host, Need
from workloads import FACTS_FILE

# How long a command that has run out of time gets to clean up after SIGTERM.
GRACE_SECONDS = 5


class Failed(Exception):
    """The product did not do what the row requires."""


class LeftOut(Exception):
    """The row cannot be judged on this machine."""


class Overdue(Exception):
    """The row's deadline has passed."""


def require(holds: bool, figures: str) -> str:
    """Returns the figures for the table, which shows them whether the row passes or not."""
    if not holds:
        raise Failed(figures)
    return figures


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    # About what the row takes on a GPU, at 3 s for each start of PyTorch and 4 s for each trace.
    seconds: int
    # check returns the figures for the table, or raises.
    check: Callable[[Trial], str]
    needs: tuple[Need, ...] = ()
    # A row that only measures has no figure to meet.
    only_measures: bool = False


@dataclasses.dataclass(frozen=True)
class Setup:
    """One way of running gpuwrap."""

    inject: str = "cuda"
    one_cpu: bool = False

    @property
    def suffix(self) -> str:
        """Names the setup by how it differs from the default."""
        return ("/one-cpu" if self.one_cpu else "") + ("" if self.inject == "cuda" else f"/inject-{self.inject}")


DEFAULT = Setup()
ONE_CPU = Setup(one_cpu=True)
INJECT_ALL = Setup(inject="all")
ONE_CPU_INJECT_ALL = Setup(inject="all", one_cpu=True)


def workload(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(SUITE_DIR / "workloads.py"), name, *map(str, arguments)]


class Report:
    """The output of gpuwrap report --json."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.traces = fields["traces"] or []
        self.markers = sum(kernel["count"] for kernel in fields["top_kernels"] or [] if MARKER in kernel["name"])
        self.verdict = " ".join(":".join(filter(None, [trace["state"], trace["cause"]])) for trace in self.traces)

    def first(self, listing: str) -> Any:
        if not self.fields[listing]:
            raise Failed(f"the report has no {listing}: {self.fields['verdict']}")
        return self.fields[listing][0]

    def figures(self, launched: int) -> str:
        return f"kept {self.markers} of {launched}, {self.verdict or 'not traced: ' + self.first('tasks').get('untraced', '')}"

    def require_whole(self, launched: int) -> str:
        return require(self.markers == launched and self.verdict == "complete", self.figures(launched))


class Run:
    """One command, in a directory of its own. Its output goes to files, which a leftover process cannot hold up."""

    def __init__(self, argv: Sequence[str], env: dict[str, str], directory: Path, deadline: float) -> None:
        self.directory = directory
        self.deadline = deadline
        self.name = Path(argv[0]).name
        directory.mkdir()
        (directory / "command").write_text(" ".join(argv) + "\n")
        with open(directory / "stdout", "wb") as stdout, open(directory / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(argv, env=env, cwd=directory, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)

    def wait(self) -> int:
        try:
            return self.process.wait(max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self.stop()
            raise Overdue(f"{self.name} did not end{self._last_words()}") from None

    def stop(self) -> None:
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)

    def ends(self, expected: int = 0) -> Run:
        """Waits for this exit status, or for the signal of which it is the negative."""
        status = self.wait()
        if status != expected:
            raise Failed(f"{self.name} ended with {describe_status(status)}, not {describe_status(expected)}{self._last_words()}")
        return self

    def output(self, stream: str = "stdout") -> str:
        return (self.directory / stream).read_text(errors="replace")

    def _last_words(self) -> str:
        lines = self.output("stderr").strip().splitlines()
        # gpuwrap's summary follows the workload's complaint, and would hide it.
        telling = [line for line in lines if not line.startswith("gpuwrap: ")] or lines
        return f": {telling[-1]}" if telling else ""

    def facts(self) -> dict[str, Any]:
        """Waits for what the workload tells."""
        path = self.directory / FACTS_FILE
        while self.process.poll() is None and not path.exists():
            if time.monotonic() > self.deadline:
                self.stop()
                raise Overdue(f"the workload did not get to its work{self._last_words()}")
            time.sleep(0.05)
        if not path.exists():
            raise Failed(f"the workload ended early, with {describe_status(self.process.returncode)}{self._last_words()}")
        return json.loads(path.read_text())


def describe_status(status: int) -> str:
    return signal.Signals(-status).name if status < 0 else f"status {status}"


class Trial:
    """One row's runs."""

    def __init__(self, host: Host, directory: Path, deadline: float) -> None:
        self.host = host
        self.directory = directory
        self.deadline = deadline
        self.env = dict(host.env)
        # Held until the row is over, so that no Popen is collected while its process still runs.
        self.runs: list[Run] = []
        directory.mkdir()

    def start(self, *argv: str) -> Run:
        self.runs.append(Run(argv, self.env, self.directory / str(len(self.runs)), self.deadline))
        return self.runs[-1]

    def gpuwrap(self, *flags: str, setup: Setup = DEFAULT) -> list[str]:
        """Returns the words that go in front of a workload. The default mode goes unnamed, so that it is tested as the default."""
        words = [self.host.gpuwrap, "--output=job", *flags]
        if setup.inject != DEFAULT.inject:
            words.append(f"--inject={setup.inject}")
        if setup.one_cpu:
            words = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *words]
        return [*words, "--"]

    def plain_nsys(self) -> list[str]:
        return [self.host.nsys, "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--output=plain"]

    def report(self, run: Run, names: Sequence[str] = ("job",)) -> Report:
        paths = [str(run.directory / name) for name in names]
        return Report(json.loads(self.start(self.host.gpuwrap, "report", "--json", *paths).ends().output()))
