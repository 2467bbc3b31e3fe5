package report

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// maxRowsWithFiles is the largest sweep in which each row's finding may read stacks and usage from disk.
	maxRowsWithFiles = 256
	// labelWidth is how much of a label a sentence or a cell shows.
	labelWidth = 40
)

// SweepRow is one element of an array, or one of several runs, beside the others. A nil figure is unknown.
type SweepRow struct {
	// Run is the argument that selects it.
	Run     string `json:"run"`
	Job     string `json:"job"`
	Attempt int    `json:"attempt"`
	Label   string `json:"label,omitempty"`
	Program string `json:"program"`
	Tasks   int    `json:"tasks"`
	// NoRecord means that nothing in the element has started under gpuwrap, so all that is known is Slurm's word.
	NoRecord bool `json:"no_record,omitempty"`
	// Pending is Slurm's reason, for an element that waits.
	Pending string `json:"pending,omitempty"`
	// Untraced says why its first task was not traced, if none of them was.
	Untraced string `json:"untraced,omitempty"`
	// State, EndedBy and Terminated are as for a Job. ExitCode and Signal are those of the first task that failed, if any did.
	State      string         `json:"state"`
	EndedBy    *string        `json:"ended_by"`
	Terminated bool           `json:"terminated,omitempty"`
	ExitCode   *int           `json:"exit_code"`
	Signal     string         `json:"signal,omitempty"`
	StartedAt  time.Time      `json:"started_at,omitzero"`
	ElapsedNS  *time.Duration `json:"elapsed_ns"`
	StepNS     *int64         `json:"step_ns"`
	// GPULoad is the mean over its GPUs and its whole time, and GPUBusy is that of the traced steady state. Both are in percent.
	GPULoad *float64 `json:"gpu_load"`
	GPUBusy *float64 `json:"gpu_busy"`
	// The peaks are those of one task, and of one GPU.
	PeakMemoryBytes    *int64 `json:"peak_memory_bytes"`
	PeakGPUMemoryBytes *int64 `json:"peak_gpu_memory_bytes"`
	// Finding is the first warning of a report on this run alone.
	Finding *RowFinding `json:"finding"`

	part          *part
	hasTheVerdict bool
}

// RowFinding is a Finding in short.
type RowFinding struct {
	ID      string     `json:"id"`
	Summary string     `json:"summary"`
	Where   *job.Frame `json:"where,omitempty"`
}

// RunTitle names a run for people: by its name, and its label if it has one.
func RunTitle(name, label string) string {
	if label == "" {
		return name
	}
	return name + " (" + text.Clip(label, labelWidth) + ")"
}

// sweep judges each run by itself, if there are several. It also notes whose each GPU is, and which run each finding is about.
func (r *Report) sweep(unrecorded []archive.Unrecorded) []SweepRow {
	parts := r.parts()
	r.addRanksToGPUs()
	if len(parts)+len(unrecorded) < 2 {
		return nil
	}
	rows := make([]SweepRow, len(parts))
	subjects := make([]subject, len(r.Findings))
	for i, p := range parts {
		alone := r.cutTo(p)
		if len(parts) > maxRowsWithFiles {
			alone.Files = nil
		}
		alone.Findings = findings.Find(alone.evidence())
		rows[i] = alone.row(p)
		for at := range subjects {
			subjects[at].consider(&r.Findings[at], &rows[i], alone.Findings)
		}
	}
	for at, s := range subjects {
		f := &r.Findings[at]
		isOnAll := f.Severity == findings.Note && s.runs == len(rows)
		if s.row != nil && !isOnAll {
			s.row.claim(f)
			s.row.hasTheVerdict = s.row.hasTheVerdict || at == 0 && f.Severity == findings.Warning
		}
	}
	return withUnrecorded(rows, unrecorded)
}

// subject looks for the run that a finding of the whole report is about: the one that has the same finding by itself.
type subject struct {
	row      *SweepRow
	likeness int
	// runs counts those that have a finding of its kind.
	runs int
}

func (s *subject) consider(f *Finding, row *SweepRow, own []Finding) {
	at := slices.IndexFunc(own, func(o Finding) bool { return o.ID == f.ID })
	if at < 0 {
		return
	}
	s.runs++
	if likeness := likeness(f, &own[at], row.Job); likeness > s.likeness {
		s.row = row
		s.likeness = likeness
	}
}

// likeness is 0 unless the two say the same or cost the same. The whole report's evidence may go on to count other runs.
func likeness(whole, own *Finding, jobID string) (likeness int) {
	// A finding on how a job ended names that job already.
	summary, namesTheJob := strings.CutPrefix(whole.Summary, "Job "+jobID+": ")
	sameWords := summary == own.Summary
	sameCost := whole.CostNS == own.CostNS && own.CostNS > 0
	namesAnother := !namesTheJob && strings.HasPrefix(summary, "Job ")
	if namesAnother || !namesTheJob && !sameWords && !sameCost {
		return 0
	}
	samePlace := whole.Rank == own.Rank && whole.Node == own.Node && whole.PID == own.PID
	for _, agrees := range []bool{namesTheJob, sameWords, sameCost, samePlace, strings.HasPrefix(whole.Evidence, own.Evidence)} {
		if agrees {
			likeness++
		}
	}
	return likeness
}

// claim makes a finding say that it is about this run.
func (row *SweepRow) claim(f *Finding) {
	noun := "Run "
	if row.Run == row.Job {
		noun = "Job "
	}
	f.Summary = noun + RunTitle(row.Run, row.Label) + ": " + strings.TrimPrefix(f.Summary, "Job "+row.Job+": ")
}

// row sums up a report that was cut to one launch.
func (r *Report) row(p *part) SweepRow {
	first := r.Tasks[0]
	row := SweepRow{
		Run: p.launch.Name, Job: first.Job, Attempt: first.Attempt, Label: p.launch.Label, Program: first.Program,
		Tasks: len(r.Tasks), StartedAt: first.StartedAt, StepNS: r.StepNS(), GPULoad: meanLoad(r.GPUs), part: p,
	}
	var ended time.Time
	for _, task := range r.Tasks {
		if task.StartedAt.Before(row.StartedAt) {
			row.StartedAt = task.StartedAt
		}
		if end := task.StartedAt.Add(task.ElapsedNS); end.After(ended) {
			ended = end
		}
	}
	row.ElapsedNS = new(ended.Sub(row.StartedAt))
	if len(r.Traces) == 0 {
		row.Untraced = first.Untraced
	}
	if whole := r.Account.Steady.Sum(); whole > 0 {
		row.GPUBusy = new(100 * float64(r.Account.Steady.Busy()) / float64(whole))
	}
	peak := r.peakUsage()
	row.PeakMemoryBytes = wholeNumber(peak.memory)
	row.PeakGPUMemoryBytes = wholeNumber(peak.gpuMemory)
	if warnings := r.Warnings(); len(warnings) > 0 {
		row.Finding = &RowFinding{warnings[0].ID, warnings[0].Summary, warnings[0].Where}
	}
	row.setExit(r.Tasks)
	row.setOutcome(r)
	return row
}

func wholeNumber(value *float64) *int64 {
	if value == nil {
		return nil
	}
	return new(int64(*value))
}

func meanLoad(gpus []GPU) *float64 {
	var sum, known float64
	for _, gpu := range gpus {
		load, _ := gpu.Load()
		sum += load.Mean * float64(load.Known)
		known += float64(load.Known)
	}
	if known <= 0 {
		return nil
	}
	return new(sum / known)
}

func (row *SweepRow) setExit(tasks []Task) {
	var failedAt time.Time
	for _, task := range tasks {
		end := task.StartedAt.Add(task.ElapsedNS)
		if task.ExitCode != nil && *task.ExitCode != 0 && (row.ExitCode == nil || end.Before(failedAt)) {
			row.ExitCode = task.ExitCode
			row.Signal = task.Signal
			failedAt = end
		}
	}
	if row.ExitCode == nil && !slices.ContainsFunc(tasks, func(task Task) bool { return task.ExitCode == nil }) {
		row.ExitCode = new(0)
	}
}

// setOutcome judges the launch as if it were all of its job.
func (row *SweepRow) setOutcome(alone *Report) {
	ending := judgeEnding(alone.Runs, func(i int) archive.State { return alone.Tasks[i].State })
	if ending.EndedBy != "" {
		row.EndedBy = new(ending.EndedBy)
	}
	anyIs := func(state archive.State) bool {
		return slices.ContainsFunc(alone.Tasks, func(task Task) bool { return task.State == state })
	}
	switch {
	case anyIs(archive.Running):
		row.State = string(archive.Running)
	case anyIs(archive.Killed):
		row.State = string(archive.Killed)
	case row.ExitCode != nil && *row.ExitCode != 0:
		row.State = "failed"
	case ending.IsUnknown():
		row.State = StateUnknown
	default:
		row.State = "completed"
	}
	row.Terminated = ending.Terminated
}

// Outcome is Job.Outcome for the row.
func (row *SweepRow) Outcome() string {
	return Job{State: row.State, EndedBy: row.EndedBy, Terminated: row.Terminated}.Outcome()
}

// Outcome is the most exact word on how the job stands: its Ending, or its State where that says as much.
func (j Job) Outcome() string {
	if ending := j.Ending(); ending != "" && ending != "exit" && ending != "failure" {
		return ending
	}
	return j.State
}
