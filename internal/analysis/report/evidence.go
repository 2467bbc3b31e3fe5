package report

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// evidence gathers what the findings' rules look at.
func (r *Report) evidence() findings.Evidence {
	evidence := findings.Evidence{Workers: r.Workers, Endings: r.endings(), Running: map[*job.Run]bool{}, Files: r.Files}
	for i, run := range r.Runs {
		if r.Tasks[i].State == archive.Running {
			evidence.Running[run.Run] = true
		}
		evidence.Runs = append(evidence.Runs, run.Run)
	}
	for _, gpu := range r.GPUs {
		evidence.GPUs = append(evidence.GPUs, findings.GPU{GPUUsage: gpu.GPUUsage, Node: gpu.Node, Task: gpu.Task})
	}
	type member struct {
		group string
		task  int
	}
	groupWorked := map[string]bool{}
	taskWorked := map[member]bool{}
	for _, t := range r.Traces {
		if t.HasGPUWork() {
			groupWorked[t.group()] = true
			taskWorked[member{t.group(), t.Task}] = t.run != nil
		}
	}
	for _, t := range r.Traces {
		if t.WasRead() {
			// A window from before a task's first CUDA call has only ranges too.
			absentees := t.withoutCUDA(groupWorked[t.group()] && !taskWorked[member{t.group(), t.Task}])
			evidence.Windows = t.appendWindow(evidence.Windows)
			trace := findings.Trace{Task: t.Task, UnusedGPU: t.judgement.UnusedGPU, WithoutCUDA: absentees}
			// A pack never has raw traces, though its job may.
			if t.run == nil || t.run.Bundle == "" {
				trace.RawRemoved = t.RawRemoved
			}
			evidence.Traces = append(evidence.Traces, trace)
		}
	}
	return evidence
}

// bestWorkers takes each worker from the last window that shows its steady state.
func bestWorkers(traces []Trace) (workers []*findings.Worker) {
	type identity struct {
		Key
		source      string
		pid, device int
	}
	position := make(map[identity]int, len(traces))
	unseen := countUnseen(traces)
	for _, trace := range traces {
		if !trace.isEvidence() {
			continue
		}
		for _, w := range trace.workerEvidence() {
			w.Unseen = unseen[w.Group]
			id := identity{trace.Key, w.Source + trace.looseName(), w.PID, w.Device}
			at, known := position[id]
			switch {
			case !known:
				position[id] = len(workers)
				workers = append(workers, w)
			case w.Steady != nil:
				workers[at] = w
			}
		}
	}
	return workers
}

// looseName tells apart the files of one bundle.
func (t Trace) looseName() string {
	if t.run != nil {
		return ""
	}
	return t.Path
}

// workerEvidence describes the trace's workers for the rules.
func (t Trace) workerEvidence() (workers []*findings.Worker) {
	gpus := map[int]measure.GPU{}
	for _, gpu := range t.GPUs {
		gpus[gpu.Device] = gpu
	}
	users := map[int]int{}
	for _, worker := range t.Workers {
		users[worker.Device]++
	}
	for _, worker := range t.Workers {
		w := &findings.Worker{
			Worker:     worker.Worker,
			Rank:       worker.Rank,
			Node:       cmp.Or(t.Node, t.summary.Host),
			GPU:        gpus[worker.Device],
			Sharers:    users[worker.Device] - 1,
			Epoch:      t.summary.Epoch,
			Group:      t.group(),
			Source:     t.argument(),
			AllSources: t.allArguments,
			IsFile:     t.run == nil,
			Examples:   t.examples,
			Program:    *cmp.Or(t.summary.Program, &measure.Program{}),
			RanOn:      t.ranOn(),
			RawIsGone:  t.RawRemoved != "",
			Excerpts:   t.excerpts,
		}
		if t.run != nil {
			w.Run = t.run.Run
		}
		if w.Steady != nil {
			w.Untraced = t.untracedSteadyTime()
		}
		workers = append(workers, w)
	}
	return workers
}

// group is the same for the traces of runs that may be each other's ranks, and for all loose files.
func (t Trace) group() string {
	if t.run == nil {
		return ""
	}
	return t.run.Launch.Group
}

// argument is what names the trace's file or run on a command line.
func (t Trace) argument() string {
	if t.run == nil {
		return t.fileArgument
	}
	// An archive that has been moved, or that --output put elsewhere, is not found by the job's id.
	dir := filepath.Dir(filepath.Dir(t.run.Dir))
	switch {
	case t.run.Bundle != "":
		return t.run.Bundle
	case dir == t.run.Archive && !t.run.WasNamedByPath:
		return t.run.Name()
	case t.run.Launch.Of > 1 || t.run.Launch.Ordinal > 1:
		return dir + ":" + strconv.Itoa(t.run.Launch.Ordinal)
	}
	return dir
}

// ranOn reports whether the trace's run did more than the window holds.
func (t Trace) ranOn() bool {
	if t.run == nil {
		return false
	}
	return t.Kind != job.WindowStart && len(t.run.Tracing.Windows) > 1 || t.Filled || t.run.Exit == nil || t.run.Exit.Code != 0 || t.untracedSteadyTime() > 0
}

// withoutCUDA names the trace's ranks that left only NVTX ranges. othersWorked is whether any trace of its group has GPU work.
func (t Trace) withoutCUDA(othersWorked bool) (absentees []findings.Absentee) {
	if t.NVTXRanges > 0 && !t.HasGPUWork() && t.APICalls <= 1 && othersWorked {
		return []findings.Absentee{{Rank: t.Task, HasRank: true}}
	}
	for _, pid := range cmp.Or(t.Doubts, &measure.Doubts{}).WithoutCUDA {
		absentee := findings.Absentee{Rank: t.Task, PID: pid}
		if t.run != nil {
			processes := t.run.Tracing.Processes
			if at := slices.IndexFunc(processes, func(p job.GPUProcess) bool { return p.PID == pid && p.Rank != nil }); at >= 0 {
				absentee.Rank = *processes[at].Rank
				absentee.HasRank = true
			}
		}
		absentees = append(absentees, absentee)
	}
	return absentees
}

// untracedSteadyTime is how long the run went on in steady state outside this window.
func (t Trace) untracedSteadyTime() time.Duration {
	if t.run == nil || t.closedAt.IsZero() {
		return 0
	}
	untraced := t.run.StartedAt.Add(t.run.Elapsed()).Sub(t.closedAt)
	opened := time.Unix(0, t.summary.Epoch)
	slowSince := t.record().SlowSince
	switch {
	case !slowSince.IsZero():
		untraced += opened.Sub(slowSince)
	case t.Kind == job.WindowSteady:
		// The time before a window counts only since the first one closed, as all before that may be start-up.
		untraced += opened.Sub(t.run.Tracing.Windows[0].ClosedAt)
	}
	if untraced <= time.Second {
		return 0
	}
	return untraced
}

// countUnseen returns, for each group, how many of its tasks or files show no steady state.
func countUnseen(traces []Trace) map[string]int {
	type member struct {
		group string
		index int
	}
	unseen := map[string]int{}
	seen := map[member]bool{}
	for position, t := range traces {
		m := member{t.group(), position}
		if t.run == nil {
			unseen[m.group]++
		} else {
			unseen[m.group] = t.run.Tasks
			m.index = t.Task
		}
		if t.isEvidence() && slices.ContainsFunc(t.Workers, func(w Worker) bool { return w.Steady != nil }) {
			seen[m] = true
		}
	}
	for m := range seen {
		unseen[m.group]--
	}
	return unseen
}
