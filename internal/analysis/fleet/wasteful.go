package fleet

import (
	"cmp"
	"slices"
	"strings"
)

// place orders jobs: the most idle GPU time first, and then the most that was held.
type place struct {
	idle, held float64
	job        string
}

func placeOf(job string, whole *amounts) place {
	return place{idle: whole.idle(), held: whole[held], job: job}
}

func (p place) compare(other place) int {
	if p.idle != other.idle {
		return cmp.Compare(other.idle, p.idle)
	}
	// The shorter of two ids is the lower number.
	return cmp.Or(cmp.Compare(other.held, p.held), cmp.Compare(len(p.job), len(other.job)), strings.Compare(p.job, other.job))
}

type rankedJob struct {
	place
	*Job
}

// ranking keeps the most wasteful jobs. It lets them grow to twice its size between sorts.
type ranking struct {
	size int
	jobs []rankedJob
	// isFull means that the first size jobs are sorted.
	isFull bool
}

// mayTake spares describing the many jobs that are sure not to be listed.
func (r *ranking) mayTake(p place) bool {
	return r.size > 0 && (!r.isFull || p.compare(r.jobs[r.size-1].place) <= 0)
}

func (r *ranking) add(job rankedJob) {
	r.jobs = append(r.jobs, job)
	if len(r.jobs)/2 >= r.size {
		r.trim()
		r.isFull = true
	}
}

func (r *ranking) trim() {
	slices.SortFunc(r.jobs, func(a, b rankedJob) int {
		if order := a.compare(b.place); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.User, b.User), a.Start.Compare(b.Start))
	})
	r.jobs = r.jobs[:min(len(r.jobs), r.size)]
}

func (r *ranking) list() []Job {
	r.trim()
	jobs := make([]Job, len(r.jobs))
	for i, ranked := range r.jobs {
		jobs[i] = *ranked.Job
	}
	return jobs
}

func (t *totals) describe(merged *mergedJob, whole *amounts) *Job {
	job := &Job{
		Job:       merged.holdings[0].job,
		Cluster:   t.names[merged.cluster],
		User:      t.names[merged.user],
		Account:   t.names[merged.account],
		Partition: t.names[merged.partition],
		Start:     timeIn(t.Zone, merged.start),
		End:       timeIn(t.Zone, merged.end),
		Models:    []string{},
		Figures:   whole.figures(),
	}
	job.PartlyMeasured = whole.isPartlyMeasured()
	job.countAttempts(merged.holdings)
	var peakMemory, peakGPUMemory int64 = unknownPeak, unknownPeak
	for _, h := range merged.holdings {
		peakMemory = max(peakMemory, h.peakMemory)
		peakGPUMemory = max(peakGPUMemory, h.peakGPUMemory)
		for _, p := range h.portions {
			if p.model != noName && !slices.Contains(job.Models, t.names[p.model]) {
				job.Models = append(job.Models, t.names[p.model])
			}
		}
	}
	slices.Sort(job.Models)
	job.MemoryEfficiency = knownIf(peakMemory != unknownPeak, float64(peakMemory)/peakScale)
	job.GPUMemoryEfficiency = knownIf(peakGPUMemory != unknownPeak, float64(peakGPUMemory)/peakScale)
	return job
}

// countAttempts sets Attempts, Nodes and GPUs.
func (j *Job) countAttempts(byStart []*holding) {
	var current attempt
	for _, h := range byStart {
		if !current.goesOnIn(h) {
			j.Attempts++
			current = attempt{holdings: current.holdings[:0], number: unnumbered}
		}
		current.holdings = append(current.holdings, h)
		current.number = max(current.number, h.attempt)
		current.end = max(current.end, h.end)
		current.gpus += int(h.gpuCount)
		j.Nodes = max(j.Nodes, len(current.holdings))
		j.GPUs = max(j.GPUs, current.gpus)
	}
}

// attempt is the holdings of one run of a job.
type attempt struct {
	holdings    []*holding
	number, end int64
	gpus        int
}

func (a *attempt) goesOnIn(h *holding) bool {
	overlaps := h.start <= a.end
	switch {
	case len(a.holdings) == 0:
		return false
	case a.number == unnumbered || h.attempt == unnumbered:
		return overlaps
	case h.attempt > a.number:
		return false
	}
	// After a slow Prolog, a short job's nodes need not overlap. But no attempt has a node twice.
	return overlaps || !slices.ContainsFunc(a.holdings, func(other *holding) bool { return other.node == h.node })
}
