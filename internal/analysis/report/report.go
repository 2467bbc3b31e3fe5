// Package report merges a job's records and summaries, and renders them.
package report

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Schema is the version of the JSON form. Within it, fields are only added.
const Schema = 1

// topCount is how many kernels and ranges the JSON form lists.
const topCount = 50

// Report is the JSON form, and all that the text form is made from.
type Report struct {
	Schema int `json:"schema"`
	// Verdict is the one sentence that matters most.
	Verdict  string    `json:"verdict"`
	Jobs     []Job     `json:"jobs"`
	Tasks    []Task    `json:"tasks"`
	GPUs     []GPU     `json:"gpus"`
	Traces   []Trace   `json:"traces"`
	Findings []Finding `json:"findings"`
	Account  Account   `json:"account"`
	// Totals and the lists after it cover all traces.
	Totals     measure.Totals  `json:"totals"`
	TopKernels []measure.Tally `json:"top_kernels"`
	Copies     []measure.Tally `json:"copies"`
	TopRanges  []measure.Tally `json:"top_nvtx_ranges"`
	// Problems name what was asked for and could not be read.
	Problems []string `json:"problems"`

	runs    []archive.Run
	workers []*findings.Worker
	// kernels is TopKernels without its cut.
	kernels []measure.Tally
}

// Key names a run.
type Key struct {
	Job        string `json:"job,omitempty"`
	Attempt    int    `json:"attempt"`
	Step       string `json:"step,omitempty"`
	Task       int    `json:"task"`
	Invocation string `json:"invocation,omitempty"`
	Node       string `json:"node,omitempty"`
}

func keyOf(run *job.Run) Key {
	return Key{Job: run.JobID(), Attempt: run.Manifest.Attempt, Step: run.Step, Task: run.Task, Invocation: run.Invocation, Node: run.Manifest.Node}
}

// Task is one run: what it was given, and what it used. A nil figure is unknown.
type Task struct {
	Key
	Program          string        `json:"program"`
	State            archive.State `json:"state"`
	StartedAt        time.Time     `json:"started_at"`
	ElapsedNS        time.Duration `json:"elapsed_ns"`
	ExitCode         *int          `json:"exit_code"`
	Signal           string        `json:"signal,omitempty"`
	CPUs             int           `json:"cpus"`
	Affinity         string        `json:"affinity"`
	CPUQuota         *float64      `json:"cpu_quota"`
	CPUNS            time.Duration `json:"cpu_ns"`
	MemoryLimitBytes *int64        `json:"memory_limit_bytes"`
	// MemorySharedBy counts the tasks that ran under the same limit at the same time.
	MemorySharedBy  int             `json:"memory_shared_by"`
	PeakMemoryBytes *int64          `json:"peak_memory_bytes"`
	OOMKills        *int64          `json:"oom_kills"`
	GPUs            []job.GPU       `json:"gpus"`
	GPUNote         string          `json:"gpu_note,omitempty"`
	Untraced        string          `json:"untraced,omitempty"`
	Ray             *job.Ray        `json:"ray,omitempty"`
	Counters        *job.CounterUse `json:"counters,omitempty"`
	// Foreign is what was on the job's GPUs on this node before it began.
	Foreign job.Foreign `json:"foreign,omitzero"`
}

// Finding is something that the job's owner should know or change.
type Finding = findings.Finding

// Source supplies summaries. summarize.Summarizer is one.
type Source interface {
	File(ctx context.Context, path string) (*measure.Summary, error)
	Window(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error)
}

// Build reports on whatever can be read, and lists the rest.
func Build(ctx context.Context, selection archive.Selection, source Source) *Report {
	r := &Report{Schema: Schema, Jobs: Jobs(&selection.Contents), Tasks: tasks(&selection.Contents), GPUs: mergeGPUs(selection.Runs), runs: selection.Runs, Problems: []string{}}
	for _, problem := range selection.Problems {
		r.Problems = append(r.Problems, problem.Error())
	}
	var loaders []func() Trace
	for _, run := range selection.Runs {
		if run.Tracing == nil {
			continue
		}
		state := selection.State(run)
		for _, window := range run.Tracing.Windows {
			loaders = append(loaders, func() Trace { return windowTrace(ctx, source, run, state, window) })
		}
	}
	for position, path := range selection.Files {
		loaders = append(loaders, func() Trace { return fileTrace(ctx, source, path, position) })
	}
	r.load(loaders)
	r.diagnose(selection.Runs)
	return r
}

// load reads the traces side by side. Each gives up its names as it arrives,
// so that thousands of them fit in memory.
func (r *Report) load(loaders []func() Trace) {
	r.Traces = make([]Trace, len(loaders))
	kernels, copies, ranges := measure.Tallies{}, measure.Tallies{}, measure.Tallies{}
	var merging sync.Mutex
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i, load := range loaders {
		group.Go(func() error {
			r.Traces[i] = load()
			merging.Lock()
			defer merging.Unlock()
			if s := r.Traces[i].summary; s != nil {
				r.Totals.Add(s.Totals)
				kernels.AddAll(s.TopKernels)
				copies.AddAll(s.CopyKinds)
				ranges.AddAll(s.TopRanges)
				s.TopKernels, s.CopyKinds, s.TopRanges = nil, nil, nil
			}
			return nil
		})
	}
	_ = group.Wait() // a trace that fails says so itself
	r.kernels, r.Copies, r.TopRanges = kernels.Top(len(kernels)), copies.Top(topCount), ranges.Top(topCount)
	r.TopKernels = r.kernels[:min(len(r.kernels), topCount)]
}

// Empty reports whether nothing at all could be read.
func (r *Report) Empty() bool {
	return len(r.Tasks) == 0 && !slices.ContainsFunc(r.Traces, func(t Trace) bool { return t.summary != nil })
}

func tasks(contents *archive.Contents) []Task {
	// Runs under one limit share a cgroup, which is of one node and one job.
	type limit struct{ job, node, cgroup string }
	limitOf := func(run archive.Run) limit { return limit{run.JobID(), run.Manifest.Node, run.Limits.MemoryCgroup} }
	sharing := map[limit][]archive.Run{}
	for _, run := range contents.Runs {
		sharing[limitOf(run)] = append(sharing[limitOf(run)], run)
	}
	all := make([]Task, len(contents.Runs))
	for i, run := range contents.Runs {
		task := Task{
			Key: keyOf(run.Run), Program: run.Program, State: contents.State(run), StartedAt: run.StartedAt, ElapsedNS: run.Elapsed(),
			CPUs: run.Limits.CPUs, Affinity: run.Limits.Affinity, CPUQuota: run.Limits.CPUQuota, CPUNS: run.Usage.CPU,
			MemoryLimitBytes: run.Limits.MemoryBytes, OOMKills: run.Usage.OOMKills,
			GPUs: append([]job.GPU{}, run.Limits.GPUs...), GPUNote: run.Limits.GPUNote, Untraced: run.Untraced, Ray: run.Ray,
			Foreign: run.Manifest.Foreign,
		}
		if run.Tracing != nil {
			task.Counters = run.Tracing.Counters
		}
		if run.Exit != nil {
			task.ExitCode, task.Signal = &run.Exit.Code, run.Exit.Signal
		}
		if run.Usage.PeakMemory > 0 {
			task.PeakMemoryBytes = &run.Usage.PeakMemory
		}
		for _, other := range sharing[limitOf(run)] {
			sameStep := other.Step == run.Step && other.Manifest.Attempt == run.Manifest.Attempt && other.Task != run.Task
			if other.Run == run.Run || sameStep || overlap(other.Run, run.Run) {
				task.MemorySharedBy++
			}
		}
		all[i] = task
	}
	return all
}

func overlap(a, b *job.Run) bool {
	return a.StartedAt.Before(b.StartedAt.Add(b.Elapsed())) && b.StartedAt.Before(a.StartedAt.Add(a.Elapsed()))
}

// Unread names, with the reason, each argument and loose file that could not be read whole.
func (r *Report) Unread() []string {
	unread := slices.Clone(r.Problems)
	for _, trace := range r.Traces {
		if trace.Job == "" && trace.summary == nil {
			unread = append(unread, trace.Path+": "+trace.failure)
		} else if trace.Job == "" && trace.summary.Cause == job.CauseBadFile {
			unread = append(unread, trace.Path+": "+trace.summary.Detail)
		}
	}
	return unread
}
