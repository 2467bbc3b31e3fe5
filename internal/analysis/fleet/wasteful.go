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

// countAttempts sets Attempts, Nodes and GPUs. Lines of earlier releases have no attempt's number,
// but the nodes of one attempt overlap in time.
func (j *Job) countAttempts(byStart []*holding) {
	var attempt, end int64
	var nodes, gpus int
	for i, h := range byStart {
		if i == 0 || h.start > end || h.attempt > attempt {
			j.Attempts++
			nodes = 0
			gpus = 0
		}
		attempt = max(attempt, h.attempt)
		end = max(end, h.end)
		nodes++
		gpus += int(h.gpuCount)
		j.Nodes = max(j.Nodes, nodes)
		j.GPUs = max(j.GPUs, gpus)
	}
}
