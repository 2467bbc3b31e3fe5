"""Rows that check what tracing does to a CUDA process: its memory, its files and its forks."""

from __future__ import annotations

from functools import partial

from host import Need
from trial import DEFAULT, INJECT_ALL, Failed, LeftOut, Row, Run, Setup, Trial, require, workload
from workloads import OWN_CONTENT, OWN_FILES

MOST_GROWTH_MIB = 64


def buffer_counts(directives: str) -> str:
    return " ".join(word for word in directives.replace(";", " ").replace(",", " ").split() if word.startswith("CUPTINumBuffers="))


def memory_growth(setup: Setup, trial: Trial) -> str:
    bare = trial.start(*workload("footprint")).ends().facts()
    run = trial.start(*trial.gpuwrap(setup=setup), *workload("footprint")).ends()
    traced = run.facts()
    # A process that nsys had not entered would pass too easily.
    trial.report(run).require_whole(100)
    early = traced["entered_before_cuda"]
    require(early == (setup.inject == "all"), f"under --inject={setup.inject}, nsys came in {'before' if early else 'only with'} CUDA")
    growth = traced["resident_mib"] - bare["resident_mib"]
    counts = buffer_counts(traced["directives"])
    figures = f"grew by {growth:.0f} MiB from {bare['resident_mib']:.0f} (at most {MOST_GROWTH_MIB}), with {counts or 'no buffer count'}"
    return require(growth <= MOST_GROWTH_MIB and counts == "CUPTINumBuffers=2", figures)


def users_buffer_count(trial: Trial) -> str:
    wanted = "CUPTINumBuffers=8"
    trial.env["NSYS_CONFIG_DIRECTIVES"] = wanted
    run = trial.start(*trial.gpuwrap(), *workload("footprint")).ends()
    counts = buffer_counts(run.facts()["directives"])
    require(counts == wanted, f"the user set {wanted}, and the workload saw {counts or 'no count'}")
    return f"{trial.report(run).require_whole(100)}, with {counts}"


def require_own_files(run: Run) -> str:
    run.ends()
    # The size comes first, as a file that nsys has taken for its own can be huge.
    intact = sum(path.stat().st_size == len(OWN_CONTENT) and path.read_bytes() == OWN_CONTENT.encode() for path in run.directory.glob("own-*"))
    return require(intact == OWN_FILES, f"{intact} of {OWN_FILES} files intact")


def closed_descriptors(setup: Setup, trial: Trial) -> str:
    run = trial.start(*trial.gpuwrap(setup=setup), *workload("close_descriptors"))
    try:
        figures = require_own_files(run)
    except Failed:
        # The driver has descriptors too, and gpuwrap answers only for nsys's.
        try:
            require_own_files(trial.start(*workload("close_descriptors")))
        except Failed as harm:
            raise LeftOut(f"the program comes to harm without gpuwrap too: {harm}") from harm
        raise
    report = trial.report(run)
    # Its tracing may have been ended to protect it, but then the trace must say so.
    return require(bool(report.traces) and (report.markers == 100 or report.verdict != "complete"), f"{figures}; {report.figures(100)}")


def forking_data_loader(trial: Trial) -> str:
    epochs = 50
    batches = 8
    run = trial.start(*trial.gpuwrap("--duration=10m"), *workload("data_loader", epochs)).ends()
    return f"{epochs} epochs of 4 workers; {trial.report(run).require_whole(100 + epochs * batches)}"


MEMORY = [
    Row("buffers/memory", 10, partial(memory_growth, DEFAULT)),
    Row("buffers/memory/inject-all", 10, partial(memory_growth, INJECT_ALL)),
    Row("buffers/users-count", 7, users_buffer_count),
]
DESCRIPTORS = [Row("descriptors/closed", 8, partial(closed_descriptors, DEFAULT))]
DATA_LOADER = [Row("fork/data-loader", 18, forking_data_loader, (Need.PYTORCH,))]
