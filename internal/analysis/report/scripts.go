package report

import (
	"context"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Slurm's plugin wraps a batch script as well as the sruns and wrapper words inside it. A script
// that only starts those is no run beside them, and its empty trace is no loss.

// handoverTime is how long a script may sample a GPU around each run inside it, while that starts nsys and saves its trace.
const handoverTime = 15 * time.Second

// inside sums up the runs that a script has started.
type inside struct {
	launches map[*archive.Launch]bool
	// gpus holds the UUIDs that they were given.
	gpus                                   map[string]bool
	isRunning, hasEndedBadly, wasOOMKilled bool
	// statuses are the runs' exit codes, and lastEnd is when the last of them ended.
	statuses          []int
	lastEnd           time.Time
	hasLastEndedBadly bool
}

func (in *inside) add(run archive.Run, state archive.State) {
	in.launches[run.Launch] = true
	for _, gpu := range run.Limits.GPUs {
		in.gpus[gpu.UUID] = true
	}
	in.isRunning = in.isRunning || state == archive.Running
	in.hasEndedBadly = in.hasEndedBadly || hasEndedBadly(run, state)
	in.wasOOMKilled = in.wasOOMKilled || run.OOMKilled()
	if run.Exit != nil && !slices.Contains(in.statuses, run.Exit.Code) {
		in.statuses = append(in.statuses, run.Exit.Code)
	}
	if end := run.StartedAt.Add(run.Elapsed()); end.After(in.lastEnd) {
		in.lastEnd = end
		in.hasLastEndedBadly = hasEndedBadly(run, state)
	}
}

func hasEndedBadly(run archive.Run, state archive.State) bool {
	return state == archive.Killed || run.Termination != nil || len(run.Failures) > 0 || run.Exit != nil && run.Exit.Code != 0
}

// explains reports whether all that there is to say of a script's state can be said of the runs inside it.
func (in *inside) explains(script archive.Run, state archive.State) bool {
	switch {
	case script.Hang != nil && script.Hang.Verdict != nil, script.OOMKilled() && !in.wasOOMKilled:
		return false
	case state == archive.Running:
		return in.isRunning
	case script.Exit != nil && script.Exit.Code != 0 && script.Termination == nil:
		// A script may get over a step's failure, and later fail by itself.
		return in.hasLastEndedBadly || slices.Contains(in.statuses, script.Exit.Code)
	}
	return in.hasEndedBadly || !hasEndedBadly(script, state)
}

// scope is where a script's runs are: anywhere in an attempt of its job, or in one step on one node.
type scope struct {
	job        string
	attempt    int
	step, node string
}

func isJobsScript(run archive.Run) bool {
	return run.Step == slurm.StepBatch || run.Step == slurm.StepInteractive
}

// scopeBelow is where the runs are that this one may have started.
func scopeBelow(run archive.Run) scope {
	whole := scope{job: run.JobID(), attempt: run.Manifest.Attempt}
	switch {
	case run.Plugin == nil && isJobsScript(run):
		// Under the wrapper word, it gives way only to the plugin's steps.
		whole.step = slurm.StepBatch
	case !isJobsScript(run):
		whole.step = run.Step
		whole.node = run.Manifest.Node
	}
	return whole
}

// scopesOf is where a script would look for this run.
func scopesOf(run archive.Run) []scope {
	whole := scope{job: run.JobID(), attempt: run.Manifest.Attempt}
	part := whole
	switch {
	case run.Plugin != nil && isJobsScript(run):
		return nil
	case run.Plugin != nil:
		part.step = slurm.StepBatch
	default:
		part.step = run.Step
		if run.SlurmStep != "" {
			part.step = run.SlurmStep
		}
		part.node = run.Manifest.Node
	}
	return []scope{whole, part}
}

// foldScripts takes out of contents the scripts that have only started other runs, and returns them.
// The other scripts lose only their empty windows. isEmpty is asked about those.
func foldScripts(contents *archive.Contents, isEmpty func(archive.Run, job.Window) bool) (folded []archive.Run) {
	if !slices.ContainsFunc(contents.Runs, func(run archive.Run) bool { return run.Plugin != nil }) {
		return nil
	}
	insides := map[scope]*inside{}
	for _, run := range contents.Runs {
		for _, s := range scopesOf(run) {
			if insides[s] == nil {
				insides[s] = &inside{launches: map[*archive.Launch]bool{}, gpus: map[string]bool{}}
			}
			insides[s].add(run, contents.State(run))
		}
	}
	var kept []archive.Run
	for _, run := range contents.Runs {
		in := insides[scopeBelow(run)]
		mayBeScript := run.Plugin != nil || isJobsScript(run) && run.CalledSrun
		if in == nil || !mayBeScript {
			kept = append(kept, run)
			continue
		}
		state := contents.State(run)
		run = withOwnEvidence(run, in, isEmpty)
		if run.OnlyWaits() && run.Tracing == nil && len(run.GPUUsage) == 0 && in.explains(run, state) {
			folded = append(folded, run)
		} else {
			kept = append(kept, run)
		}
	}
	contents.Runs = recountLaunches(kept, folded)
	return folded
}

// withOwnEvidence returns a copy of a script's record, without what tells only of its wait.
func withOwnEvidence(script archive.Run, in *inside, isEmpty func(archive.Run, job.Window) bool) archive.Run {
	own := *script.Run
	if own.Tracing != nil {
		own.Tracing = ownTracing(script, isEmpty)
	}
	if own.OnlyWaits() {
		slight := own.SlightTime() + time.Duration(len(in.launches))*handoverTime
		own.GPUUsage = slices.DeleteFunc(slices.Clone(own.GPUUsage), func(usage job.GPUUsage) bool {
			hasErrors := usage.Lost || len(usage.Xids) > 0 || usage.Stats[job.ECCUncorrected].Peak > 0
			return in.gpus[usage.UUID] && usage.Stats[job.Memory].Known < slight && !hasErrors
		})
	}
	script.Run = &own
	return script
}

// ownTracing leaves out the empty windows in which none of the script's own processes used CUDA. It is nil if none is left.
func ownTracing(script archive.Run, isEmpty func(archive.Run, job.Window) bool) *job.Tracing {
	tracing := *script.Tracing
	tracing.Windows = slices.DeleteFunc(slices.Clone(tracing.Windows), func(window job.Window) bool {
		usedCUDA := slices.ContainsFunc(tracing.Processes, func(process job.GPUProcess) bool {
			return !process.LastAt.Before(window.OpenedAt) && (window.ClosedAt.IsZero() || process.FirstAt.Before(window.ClosedAt))
		})
		return !usedCUDA && isEmpty(script, window)
	})
	if len(tracing.Windows) == 0 {
		return nil
	}
	if tracing.OtherProfiler == "gpuwrap" {
		tracing.OtherProfiler = "" // what that one traced is in the report
	}
	return &tracing
}

// recountLaunches keeps a folded script from counting among its job's launches. The others keep their names.
func recountLaunches(kept, folded []archive.Run) []archive.Run {
	gone := map[*archive.Launch]string{}
	for _, script := range folded {
		gone[script.Launch] = script.JobID()
	}
	for _, run := range kept {
		delete(gone, run.Launch)
	}
	goneFromJob := map[string]int{}
	for _, id := range gone {
		goneFromJob[id]++
	}
	recounted := map[*archive.Launch]*archive.Launch{}
	for i, run := range kept {
		if run.Launch == nil {
			continue
		}
		if recounted[run.Launch] == nil {
			launch := *run.Launch
			launch.Of -= goneFromJob[run.JobID()]
			recounted[run.Launch] = &launch
		}
		kept[i].Launch = recounted[run.Launch]
	}
	return kept
}

// emptyBy tells a window in which nothing was traced. One that cannot be read has lost nothing if its script only waited.
func emptyBy(ctx context.Context, source Source) func(archive.Run, job.Window) bool {
	return func(script archive.Run, window job.Window) bool {
		summary, err := source.Window(ctx, script, window)
		if err != nil {
			return script.OnlyWaits()
		}
		return !summary.HasGPUWork() && summary.NVTXRanges == 0
	}
}

// withoutScripts is for a list of jobs, which reads no trace.
func withoutScripts(contents archive.Contents) *archive.Contents {
	foldScripts(&contents, func(script archive.Run, _ job.Window) bool { return script.OnlyWaits() })
	return &contents
}
