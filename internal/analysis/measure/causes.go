package measure

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// wordings says, for each cause, what happened and what to do about it.
var wordings = map[job.Cause]struct{ what, remedy string }{
	job.CauseUnflushed: {
		"A CUDA process was killed, or ended by _exit or exec, and its records were still in CUPTI's buffers",
		"gpuwrap's flush library saves them four times a second, but only when the GPU has caught up. If it was on, " +
			"have the program handle SIGTERM and exit, and end a pool of workers with close() and join().",
	},
	job.CauseRecordsMissing: {
		"A process was killed, or otherwise ended while it was still at work, and its last records never reached the disk",
		"The earlier records can be trusted. To keep them all, have the program handle SIGTERM and exit, " +
			"or close the window sooner with --duration.",
	},
	job.CauseResourceLimit: {
		"A process's limits left nsys too little room, so it ran untraced",
		"Raise its ulimit -f, -v, -d, -n, -s or -u; docs/tracing.md has the least values.",
	},
	job.CauseNsysSilent: {
		"nsys did not answer a process that asked to be traced, so the process ran untraced",
		"Check whether nsys was stopped, or starved of CPU.",
	},
	job.CauseNoCUDAProcess: {
		"nsys saw no process use CUDA",
		"If the program does use the GPU: start any server that does the work (such as ray start) under gpuwrap too.",
	},
	job.CauseImportError: {
		"nsys dropped events while it imported the capture",
		"JAX causes this through its NVTX ranges. Trace CUDA alone, with --nsys-arg=--trace=cuda.",
	},
	job.CauseCUPTIBusy: {
		"Another profiler in the process held CUPTI, which serves only one profiler at a time",
		"Turn off the program's own profiler (such as torch.profiler), or run with --profile=off.",
	},
	job.CauseOldNsys: {
		"This nsys is older than the GPU driver, and recorded no GPU work",
		"Name a newer one with --nsys.",
	},
	job.CauseBadFile: {
		"The file cannot be read, or not all of it",
		"Check that it is a trace, and that it was copied whole.",
	},
	job.CauseNotImported: {
		"The capture is kept, but could not be converted here",
		"Run gpuwrap report or gpuwrap summarize where there is memory to spare and the nsys that took it, " +
			"with its importer (--nsys names one).",
	},
	job.CauseForkedWorker: {
		"A worker used the GPU but is not in the trace, because it was forked without exec after nsys had entered its parent",
		"Add --follow-forks (NVIDIA warns that it can deadlock), or start workers with the spawn method.",
	},
	job.CauseContainer: {
		"A container hid nsys from the program",
		"Run gpuwrap inside the container, or leave out its own process and network namespaces (--containall, --pid, --net); " +
			"see docs/containers.md.",
	},
	job.CauseNotInjected: {
		"A process used the GPU without nsys's variables in its environment",
		"Let it inherit the environment, or put gpuwrap directly in front of it.",
	},
	job.CauseOtherProfiler: {
		"The workload started a profiler of its own, and gpuwrap left the processes below it alone",
		"Read that profiler's files, or take it out (for Ray, the nsight runtime env) and let gpuwrap trace.",
	},
	job.CauseKilled: {
		"The task got SIGKILL while this window was open, and nsys cannot save after that",
		"Slurm sends it at once for scancel JOB.STEP, a killed srun, Ctrl-C at srun (without --pty) and --kill-on-bad-exit. " +
			"So does Open MPI's mpirun when it ends its ranks, and Slurm as soon as a cancelled batch script has exited. " +
			"Use scancel JOB with srun, or start the script's last command with exec; or close the window sooner with --duration.",
	},
	job.CauseCapturing: {
		"The task is still running, and this window has not been saved yet",
		"Report again later.",
	},
	job.CauseNoNsys: {
		"nsys was not found",
		"Load its module, or name it with --nsys.",
	},
	job.CauseNsysFailed: {
		"nsys could not trace",
		"Check that \"nsys profile true\" works on the node, or name another with --nsys.",
	},
	job.CauseNsysDied: {
		"nsys died while the workload ran on",
		"If the job was short of memory, give it a few hundred MiB more: the kernel is told to kill nsys first.",
	},
	job.CauseNsysStuck: {
		"nsys did not finish saving, and was killed so that the job could end",
		"Check the node's temporary storage, and try a shorter --duration.",
	},
	job.CauseSizeLimit: {
		"The window closed early, because a larger one could not be saved in time when Slurm ends a job",
		"Choose the part that matters with --delay and --duration, or raise the window_size setting.",
	},
	job.CauseMemoryLimit: {
		"Tracing stopped, or left a process out, because the job was too near its memory limit",
		"Give the job a few hundred MiB more with --mem.",
	},
	job.CauseDiskFull: {
		"There was no room on the node's disk for the capture",
		"Free some space. Without the hooks' spool, TMPDIR can move the capture to a larger disk.",
	},
	job.CauseRangeNeverOpened: {
		"The program never opened the range that --range names",
		"Check the range's name and domain, or that cudaProfilerStart is called.",
	},
	job.CauseEndedEarly: {
		"The task ended before the window was due to open",
		"Shorten --delay.",
	},
	job.CauseDropped: {
		"The raw trace was removed before it had been summarised",
		"Run gpuwrap report soon after a job, and see that its archive can be written.",
	},
	job.CauseFileMissing: {
		"The window was saved, but its file is not in the archive",
		"It was deleted, or still waits on the node: the Epilog brings it when the job ends, " +
			"and without hooks the next traced run there does.",
	},
}

// Explain says what happened to the trace, and what to do about it. Both are empty for a complete trace.
func (j Judgement) Explain() (explanation, remedy string) {
	if j.Cause == "" {
		return "", ""
	}
	wording, known := wordings[j.Cause]
	if !known {
		wording.what = string(j.Cause)
		wording.remedy = "A newer gpuwrap can explain this."
	}
	isOfNsys := j.Profiler == "" || j.Profiler == trace.Nsys
	switch {
	case j.Unsupported:
		return "The file was not read: " + j.Detail + ".", ""
	case j.Cause == job.CauseRecordsMissing && strings.HasSuffix(j.Detail, lostLaunches):
		wording.what = "The profiler lost records"
		wording.remedy = "Its buffers were full, or not saved. Trace fewer steps, and synchronise before the profiler stops."
	case j.Cause == job.CauseNoCUDAProcess && !isOfNsys:
		wording.what = "The trace holds no CUDA call and no GPU work"
		wording.remedy = "If the program does use a GPU, have the profiler record that: in PyTorch, with ProfilerActivity.CUDA."
	case j.Cause == job.CauseUnflushed && !isOfNsys:
		wording.what = "The trace has launches, and none of their GPU work"
		wording.remedy = "Check that the profiler could load CUPTI, that no other profiler held it, and that it was not set to collect counters."
	}
	if j.Detail != "" {
		wording.what += " (" + j.Detail + ")"
	}
	return wording.what + ".", wording.remedy
}

const lostLaunches = "have no kernel record"

func describeLostLaunches(d *Doubts) string {
	return fmt.Sprintf("%s of %s launches, or %d%%, %s", units.Count(d.Lost), units.Count(d.Launches), 100*d.Lost/d.Launches, lostLaunches)
}

func describePIDs(pids []int) string {
	var names []string
	for _, pid := range pids {
		names = append(names, strconv.Itoa(pid))
	}
	return text.Clip("process "+strings.Join(names, ", "), maxDetail)
}

func describeProcesses(processes []job.GPUProcess) string {
	const shown = 4
	var names []string
	for _, process := range processes[:min(len(processes), shown)] {
		name := fmt.Sprintf("%s, pid %d", process.Name, process.PID)
		if process.Rank != nil {
			name += fmt.Sprintf(", rank %d", *process.Rank)
		}
		names = append(names, name)
	}
	if len(processes) > shown {
		names = append(names, fmt.Sprintf("%d more", len(processes)-shown))
	}
	return strings.Join(names, "; ")
}
