package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// part says where one launch's job, runs and traces are in a report.
type part struct {
	launch       *archive.Launch
	job          int
	runs, traces []int
}

// parts lists the report's launches, by job and then in order of start.
func (r *Report) parts() []*part {
	var parts []*part
	byLaunch := map[*archive.Launch]*part{}
	job := -1
	for i, run := range r.Runs {
		if i == 0 || r.Tasks[i].Job != r.Tasks[i-1].Job {
			job++
		}
		if byLaunch[run.Launch] == nil {
			byLaunch[run.Launch] = &part{launch: run.Launch, job: min(job, len(r.Jobs)-1)}
			parts = append(parts, byLaunch[run.Launch])
		}
		byLaunch[run.Launch].runs = append(byLaunch[run.Launch].runs, i)
	}
	for i := range r.Traces {
		if run := r.Traces[i].run; run != nil {
			byLaunch[run.Launch].traces = append(byLaunch[run.Launch].traces, i)
		}
	}
	slices.SortStableFunc(parts, func(a, b *part) int {
		if a.job != b.job {
			return a.job - b.job
		}
		return a.launch.Ordinal - b.launch.Ordinal
	})
	return parts
}

// cutTo returns the report as it would be on one launch alone, before anything is concluded from it.
func (r *Report) cutTo(p *part) *Report {
	cut := *r
	cut.Jobs = r.Jobs[p.job : p.job+1]
	cut.Runs = pick(r.Runs, p.runs)
	cut.Tasks = pick(r.Tasks, p.runs)
	cut.Traces = pick(r.Traces, p.traces)
	cut.GPUs = mergeGPUs(cut.Runs)
	cut.Workers = bestWorkers(cut.Traces)
	cut.Account = sumAccounts(cut.Workers)
	cut.Findings = nil
	cut.Sweep = nil
	return &cut
}

func pick[T any](all []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, position := range positions {
		picked[i] = all[position]
	}
	return picked
}

// Detail returns the report whose account, windows and hot spots are worth showing. Summed over different
// runs they describe none, so a sweep gives those of one run, with its row. Any other report gives itself and nil.
func (r *Report) Detail() (*Report, *SweepRow) {
	isApart := func(run archive.Run) bool { return run.Launch.Group != r.Runs[0].Launch.Group }
	if len(r.Sweep) == 0 || !slices.ContainsFunc(r.Runs, isApart) || slices.ContainsFunc(r.Traces, Trace.IsLoose) {
		return r, nil
	}
	var row *SweepRow
	for i := range r.Sweep {
		if !r.Sweep[i].NoRecord && (row == nil || r.Sweep[i].isBetterExampleThan(row)) {
			row = &r.Sweep[i]
		}
	}
	detail := r.cutTo(row.part)
	detail.Steps = detail.sumUpSteps()
	detail.Communication = detail.sumUpCommunication()
	detail.Windows = detail.windowsApart()
	detail.Code = detail.sumUpCode()
	return detail, row
}

// isBetterExampleThan prefers the run that the verdict is about, then one with a traced steady state, and then the longer.
func (row *SweepRow) isBetterExampleThan(other *SweepRow) bool {
	switch {
	case row.hasTheVerdict != other.hasTheVerdict:
		return row.hasTheVerdict
	case (row.GPUBusy == nil) != (other.GPUBusy == nil):
		return row.GPUBusy != nil
	}
	return *row.ElapsedNS > *other.ElapsedNS
}

// MixesKernels reports whether the lists of kernels, copies and ranges are sums over runs that have nothing to do with each other.
func (r *Report) MixesKernels() bool {
	group := ""
	for _, t := range r.Traces {
		if t.run == nil || !t.HasGPUWork() && t.NVTXRanges == 0 {
			continue
		}
		if group != "" && group != t.run.Launch.Group {
			return true
		}
		group = t.run.Launch.Group
	}
	return false
}
