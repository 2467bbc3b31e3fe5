package findings

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// pool is the runs under one memory limit.
type pool struct {
	runs        []*job.Run
	limit, peak int64
}

func memoryPools(runs []*job.Run) (pools []*pool) {
	type key struct {
		job, step, node, cgroup string
		attempt                 int
	}
	byKey := map[key]*pool{}
	for _, run := range runs {
		k := key{job: run.JobID(), node: run.Manifest.Node, cgroup: run.Limits.MemoryCgroup, attempt: run.Manifest.Attempt}
		if k.cgroup == "" {
			k.step = run.Step
		}
		p := byKey[k]
		if p == nil {
			p = &pool{}
			byKey[k] = p
			pools = append(pools, p)
		}
		p.runs = append(p.runs, run)
		if run.Limits.MemoryBytes != nil {
			p.limit = *run.Limits.MemoryBytes
		}
	}
	for _, p := range pools {
		p.peak = mostAtOnce(p.runs, func(run *job.Run) int64 { return run.Usage.PeakMemory })
	}
	return pools
}

// mostAtOnce is the largest sum of a figure over runs that overlap in time.
func mostAtOnce(runs []*job.Run, figure func(*job.Run) int64) (most int64) {
	type change struct{ at, by int64 }
	var changes []change
	for _, run := range runs {
		start := run.StartedAt.UnixNano()
		end := start + int64(run.Elapsed())
		changes = append(changes, change{start, figure(run)}, change{end + 1, -figure(run)})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	var sum int64
	for _, change := range changes {
		sum += change.by
		most = max(most, sum)
	}
	return most
}

// sharesCPUs reports whether more runs went on at once than a step has tasks. They then
// used the same CPUs, and no one run shows how many the job needs.
func (p *pool) sharesCPUs() bool {
	tasks := map[int]bool{}
	for _, run := range p.runs {
		tasks[run.Task] = true
	}
	return mostAtOnce(p.runs, func(*job.Run) int64 { return 1 }) > int64(len(tasks))
}

// memFlag is the --mem option for this size, rounded up to what a person would write.
func memFlag(bytes int64) string {
	const step = 100 * units.MiB
	if bytes < 2*units.GiB {
		return fmt.Sprintf("--mem=%dM", (bytes+step-1)/step*100)
	}
	return fmt.Sprintf("--mem=%dG", (bytes+units.GiB-1)/units.GiB)
}

// useSentence gives the peak and the limit.
func (p *pool) useSentence() string {
	use := "The peak was " + units.Size(p.peak)
	switch {
	case p.peak <= 0:
		use = "The peak was not sampled"
	case len(p.runs) > 1:
		use = "The tasks together peaked at no more than " + units.Size(p.peak)
	}
	if p.limit == 0 {
		return use + ", with no limit but the node's."
	}
	return use + ", and the limit was " + units.Size(p.limit) + "."
}

// victim is the run most likely to have been hit, or nil if the kernel killed nothing.
func (p *pool) victim() (hit *job.Run) {
	for _, run := range p.runs {
		if run.Usage.OOMKills == nil || *run.Usage.OOMKills <= 0 {
			continue
		}
		wasKilled := run.Exit != nil && run.Exit.Signal == "SIGKILL"
		if hit == nil || succeeded(hit) || wasKilled {
			hit = run
		}
	}
	return hit
}

func findOutOfMemory(p *pool) *Finding {
	run := p.victim()
	if run == nil {
		return nil
	}
	f := outOfMemory.onRun(run, Warning)
	if !succeeded(run) {
		f.CostNS = int64(run.Elapsed())
	}
	f.Summary = fmt.Sprintf("The job ran out of memory on %s, and the kernel killed a process.", f.Node)
	f.Evidence = fmt.Sprintf("The cgroup counted %s. %s", units.Plural(*run.Usage.OOMKills, "OOM kill"), p.useSentence())
	f.Fix = fmt.Sprintf("Next time use %s, or hold less in memory, for example with fewer loader workers.", memFlag(2*max(p.limit, p.peak)))
	return f
}

func findNearMemoryLimit(p *pool) *Finding {
	isNear := p.limit > 0 && 10*p.peak >= 9*p.limit
	if !isNear || p.victim() != nil {
		return nil
	}
	f := nearMemoryLimit.onRun(p.runs[0], Note)
	f.Summary = "The job came close to its memory limit."
	f.Evidence = p.useSentence()
	f.Fix = "Next time use " + memFlag(p.limit*5/4) + "."
	return f
}

func findTooMuchMemory(p *pool) *Finding {
	isFarBelow := p.peak > 0 && p.limit >= 2*units.GiB && 5*p.peak < p.limit
	if !isFarBelow || slices.ContainsFunc(p.runs, func(run *job.Run) bool { return !showsTheJobsNeeds(run) }) {
		return nil
	}
	f := tooMuchMemory.onRun(p.runs[0], Note)
	f.Summary = "The job used little of its memory."
	f.Evidence = p.useSentence()
	f.Fix = fmt.Sprintf("Next time use %s, unless the job relies on the file cache.", memFlag(max(2*p.peak, units.GiB)))
	return f
}
