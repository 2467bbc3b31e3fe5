// Package report merges a job's records and the summaries of its traces into one model, which is also
// the JSON form. It converts no trace and draws nothing: a Source supplies the summaries, and package render shows the result.
package report

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Schema is the version of the JSON form. Within it, fields are only added.
const Schema = 1

// topCount is how many kernels and ranges the JSON form lists.
const topCount = 50

// Report is the JSON form, and all that the other forms are made from.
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
	// Scripts are the runs that only started others, such as a batch script under the plugin. Nothing else covers them.
	Scripts []Task `json:"scripts,omitempty"`
	// Steps is nil where none were found, and Communication where no collective ran on a GPU.
	Steps         *Steps         `json:"steps"`
	Communication *Communication `json:"communication"`
	// RayNodes says how Ray's tasks spread over the nodes. It is empty for a job without --ray or --ray-events.
	RayNodes []RayNode `json:"ray_nodes,omitempty"`
	// Windows gives each window an account of its own, where they differ.
	Windows []WindowAccount `json:"windows,omitempty"`
	Code
	// Sweep compares the jobs or runs, where there are several.
	Sweep []SweepRow `json:"sweep,omitempty"`
	// UnlistedElements counts an array's elements that have neither a record nor a row.
	UnlistedElements int `json:"unlisted_elements,omitempty"`
	// Totals and the lists after it cover all traces.
	Totals        measure.Totals  `json:"totals"`
	TopKernels    []measure.Tally `json:"top_kernels"`
	Copies        []measure.Tally `json:"copies"`
	TopRanges     []measure.Tally `json:"top_nvtx_ranges"`
	KernelClasses []KernelClass   `json:"kernel_classes"`
	// RangeWork and OperatorWork have the GPU time that was launched inside each range and operator.
	RangeWork    []RangeWork     `json:"gpu_time_by_range"`
	OperatorWork []measure.Tally `json:"gpu_time_by_operator"`
	// Skipped names the files in a directory or a bundle that were not read, and why.
	Skipped []archive.Skipped `json:"skipped_files,omitempty"`
	// Problems name what was asked for and could not be read.
	Problems []string `json:"problems"`

	// Runs are the records behind Tasks, in the same order.
	Runs  []archive.Run `json:"-"`
	Files RunFiles      `json:"-"`
	// Workers holds each worker once, from the trace that shows it best.
	Workers []*findings.Worker `json:"-"`
	// allKernels is TopKernels, not cut to topCount.
	allKernels []measure.Tally
}

// Finding is something that the job's owner should know or change.
type Finding = findings.Finding

// Source supplies summaries, and must be safe for several goroutines. The report takes over
// each summary that it is given. measure.ErrNoFile and measure.ErrDeferred say why there is none.
type Source interface {
	// File summarises a loose trace.
	File(ctx context.Context, path string) (*measure.Summary, error)
	// Window returns the summary of a run's window.
	Window(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error)
	// Locate returns the path of a window's raw trace, or "".
	Locate(run archive.Run, window job.Window) string
}

// Build reports on whatever can be read, and lists the rest.
func Build(ctx context.Context, selection archive.Selection, source Source) *Report {
	archive.NameLaunches(selection.Runs)
	scripts := selection.Contents
	scripts.Runs = foldScripts(&selection.Contents, emptyBy(ctx, source))
	r := &Report{
		Schema:   Schema,
		Jobs:     Jobs(&selection.Contents),
		Tasks:    tasksOf(&selection.Contents),
		Scripts:  tasksOf(&scripts),
		GPUs:     mergeGPUs(selection.Runs),
		Problems: []string{},
		Runs:     selection.Runs,
		Files:    filesOf(selection.Runs),
	}
	for _, problem := range selection.Problems {
		r.Problems = append(r.Problems, problem.Error())
	}
	r.Skipped = selection.Skipped
	r.loadTraces(ctx, source, selection)
	r.Workers = bestWorkers(r.Traces)
	r.Findings = findings.Find(r.evidence())
	r.Account = sumAccounts(r.Workers)
	r.Steps = r.sumUpSteps()
	r.Communication = r.sumUpCommunication()
	r.RayNodes = r.spreadOfRay()
	r.Windows = r.windowsApart()
	r.Code = r.sumUpCode()
	r.Sweep = r.sweep(selection.Unrecorded)
	r.UnlistedElements = selection.Unnamed
	r.Verdict = r.withUnwrapped(r.withUnrecordedFirst(r.verdict()))
	// Pauses serve only to find stragglers, and would swell the JSON.
	for _, w := range r.Workers {
		if w.Steady != nil {
			w.Steady.Pauses = nil
		}
		if w.Once != nil {
			w.Once.Pauses = nil
		}
	}
	return r
}

// Warnings returns the findings that are warnings, costliest first.
func (r *Report) Warnings() []Finding {
	if firstNote := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Severity != findings.Warning }); firstNote >= 0 {
		return r.Findings[:firstNote]
	}
	return r.Findings
}

// Notes returns the other findings.
func (r *Report) Notes() []Finding { return r.Findings[len(r.Warnings()):] }

// Err says why there is nothing to report, if nothing at all could be read. Anything less is no error.
func (r *Report) Err() error {
	if len(r.Tasks) > 0 || slices.ContainsFunc(r.Traces, Trace.WasRead) {
		return nil
	}
	return errors.New(cmp.Or(strings.Join(r.Unread(), "\n"), "there is no run to report on"))
}

// Unread names, with the reason, each argument and loose file that could not be read whole.
func (r *Report) Unread() []string {
	unread := slices.Clone(r.Problems)
	for _, trace := range r.Traces {
		if trace.IsLoose() && (!trace.WasRead() || trace.judgement.Cause == job.CauseBadFile) {
			unread = append(unread, trace.Path+": "+trace.judgement.Detail)
		}
	}
	return unread
}

// AddToCommands adds a flag to each finding's command, which needs it as this report did.
func (r *Report) AddToCommands(flag string) {
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Show = strings.Replace(f.Show, " --from ", " "+flag+" --from ", 1)
	}
}
