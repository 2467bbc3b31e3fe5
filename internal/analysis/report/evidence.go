package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// bestWorkers takes each worker from the last window that shows its steady state.
func (r *Report) bestWorkers() (workers []*findings.Worker) {
	type identity struct {
		Key
		source      string
		pid, device int
	}
	position := map[identity]int{}
	for _, trace := range r.Traces {
		if !trace.isEvidence() {
			continue
		}
		for _, worker := range trace.Workers {
			w := trace.evidence(worker)
			id := identity{trace.Key, w.Source, w.PID, w.Device}
			if at, known := position[id]; !known {
				position[id], workers = len(workers), append(workers, w)
			} else if w.Steady != nil {
				workers[at] = w
			}
		}
	}
	return workers
}

// isSound reports whether the file holds all the GPU work of the time that it covers. One
// that has lost some would read as an idle GPU, but a lost tail only makes it shorter.
func (t Trace) isSound() bool {
	return t.summary != nil && (t.summary.Cause == "" || t.summary.Cause == job.CauseRecordsMissing)
}

// isEvidence reports whether findings may rest on the trace.
func (t Trace) isEvidence() bool { return t.isSound() && !t.Atypical }

func (t Trace) evidence(worker Worker) *findings.Worker {
	w := &findings.Worker{
		Worker: worker.Worker, Rank: worker.Rank, Node: cmp.Or(t.Node, t.summary.Host), Epoch: t.summary.Epoch,
		Source: t.Path, IsFile: true, PlainKernel: t.plainKernel,
	}
	for _, gpu := range t.GPUs {
		if gpu.Device == w.Device {
			w.GPU = gpu
		}
	}
	for _, other := range t.Workers {
		if other.Device == w.Device && other.PID != w.PID {
			w.Sharers++
		}
	}
	if t.run == nil {
		return w
	}
	w.Group, w.Source, w.IsFile = t.group(), t.Job, false
	// An archive that has been moved is no longer found by the job's id.
	if dir := filepath.Dir(filepath.Dir(t.run.Dir)); dir != t.run.Archive {
		w.Source = dir
	}
	if w.Steady != nil {
		// What came before a start window's steady state was start-up.
		after := t.run.StartedAt.Add(t.run.Elapsed()).Sub(t.closedAt)
		if t.Kind == job.WindowSteady {
			after += time.Unix(0, w.Epoch).Sub(t.run.Tracing.Windows[0].ClosedAt)
		}
		if after > time.Second && !t.closedAt.IsZero() {
			w.Untraced = after
		}
	}
	return w
}

func (t Trace) group() string {
	if t.run == nil {
		return ""
	}
	return fmt.Sprint(t.Job, " ", t.Attempt, " ", t.Step)
}

func (r *Report) countUnseen() {
	all, seen := map[string]int{}, map[string]map[int]bool{}
	for position, t := range r.Traces {
		group, member := t.group(), position
		if all[group]++; t.run != nil {
			all[group], member = t.run.Tasks, t.Task
		}
		if seen[group] == nil {
			seen[group] = map[int]bool{}
		}
		if slices.ContainsFunc(t.Workers, func(w Worker) bool { return w.Steady != nil }) && t.isEvidence() {
			seen[group][member] = true
		}
	}
	for _, w := range r.workers {
		w.Unseen = all[w.Group] - len(seen[w.Group])
	}
}

func (r *Report) diagnose(runs []archive.Run) {
	r.workers = r.bestWorkers()
	r.countUnseen()
	evidence := findings.Evidence{Workers: r.workers}
	for _, run := range runs {
		evidence.Runs = append(evidence.Runs, run.Run)
	}
	for _, gpu := range r.GPUs {
		evidence.GPUs = append(evidence.GPUs, findings.GPU{GPUUsage: gpu.GPUUsage, Node: gpu.Node, Task: gpu.Task})
	}
	r.Findings = findings.Find(evidence)
	r.noteUnusedGPUs()
	r.noteRemovedTraces()
	for _, w := range r.workers {
		r.Account.Startup.Add(&w.Startup)
		if w.Steady != nil {
			r.Account.Steady.Add(&w.Steady.Times)
			r.Account.Workers, r.Account.Steps = r.Account.Workers+1, r.Account.Steps+w.Steady.Steps
			w.Steady.Pauses = nil // they serve only to find stragglers
		}
	}
	r.Verdict = r.verdict()
}

func (r *Report) noteUnusedGPUs() {
	if at := slices.IndexFunc(r.Traces, func(t Trace) bool { return t.unusedGPU }); at >= 0 {
		r.Findings = append(r.Findings, Finding{
			ID: "no-cuda", Severity: findings.Note, Rank: r.Traces[at].Task,
			Summary:  "A task had a GPU, but none of its processes started CUDA while it was traced.",
			Evidence: "The trace holds NVTX ranges and no CUDA record, and the flush library saw no cuInit.",
			Fix:      "Check that the program's build supports CUDA, or ask for no GPU.",
		})
	}
}

func (r *Report) noteRemovedTraces() {
	if at := slices.IndexFunc(r.Traces, func(t Trace) bool { return t.RawRemoved != "" && t.summary != nil }); at >= 0 {
		r.Findings = append(r.Findings, Finding{
			ID: "traces-pruned", Severity: findings.Note, Rank: r.Traces[at].Task,
			Summary:  "Raw traces of this job are gone (" + r.Traces[at].RawRemoved + "). The report is whole, but a timeline would lack them.",
			Evidence: "Their summaries are kept.",
			Fix:      "To keep those of a job, use --keep or gpuwrap keep, or set raw_archive to a place on scratch.",
		})
	}
}

// verdict never calls a job healthy on evidence that it lacks.
func (r *Report) verdict() string {
	steady := r.Account.Steady
	lost := slices.IndexFunc(r.Traces, func(t Trace) bool { return t.Cause != nil })
	switch {
	case len(r.warnings()) > 0:
		return r.Findings[0].Summary
	case 4*steady.Busy() >= 3*steady.Sum() && steady.Sum() > 0:
		return fmt.Sprintf("Nothing to fix: in steady state the GPU is busy %s of the time.", percent(steady.Busy(), steady.Sum()))
	case steady.Sum() > 0:
		return fmt.Sprintf("No single cause stands out, though in steady state the GPU is busy only %s of the time.", percent(steady.Busy(), steady.Sum()))
	case len(r.workers) > 0:
		return "No verdict: the trace holds only start-up, or work that never repeats."
	case slices.ContainsFunc(r.Traces, func(t Trace) bool { return t.Atypical }):
		return "No verdict on the GPU: its load in the traced windows was unlike that of the run. gpuwrap capture or --delay takes another."
	case lost >= 0:
		return fmt.Sprintf("No verdict on the GPU: the trace is %s (%s).", r.Traces[lost].State, *r.Traces[lost].Cause)
	}
	return "Nothing stands out in the usage. No GPU work was traced."
}

func (r *Report) warnings() []Finding {
	if notes := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Severity != findings.Warning }); notes >= 0 {
		return r.Findings[:notes]
	}
	return r.Findings
}

// Account sums the workers' accounts, each from the window that shows it best.
type Account struct {
	Steady  measure.Times `json:"steady_ns"`
	Startup measure.Times `json:"startup_ns"`
	// Workers counts those with a steady state, and Steps all their marked steps.
	Workers int   `json:"workers"`
	Steps   int64 `json:"steps"`
}

// slice is a part of the account as people are shown it.
type slice struct {
	label, colour string
	categories    []measure.Category
}

var accountSlices = []slice{
	{"compute", "#2e8b57", []measure.Category{measure.Compute}},
	{"compute without tensor cores", "#9acd68", []measure.Category{measure.PlainMath}},
	{"communication", "#3b78c4", []measure.Category{measure.Communication, measure.IdleMessage}},
	{"copies", "#4cb8c4", []measure.Category{measure.Copy}},
	{"pageable copies", "#8e6bbf", []measure.Category{measure.PageableCopy, measure.IdleCopy}},
	{"idle: host outside CUDA", "#d1495b", []measure.Category{measure.IdleHostWork}},
	{"idle: host synchronising", "#ed8b3c", []measure.Category{measure.IdleSync}},
	{"idle: host launching", "#e8c547", []measure.Category{measure.IdleLaunch}},
	{"idle: host allocating", "#a8683a", []measure.Category{measure.IdleAlloc}},
	{"idle: loading or held up", "#98a0a8", []measure.Category{measure.IdleLoading, measure.IdleQueued}},
}
