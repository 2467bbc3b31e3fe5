package findings

import (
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
		k := key{run.JobID(), "", run.Manifest.Node, run.Limits.MemoryCgroup, run.Manifest.Attempt}
		if k.cgroup == "" {
			k.step = run.Step
		}
		if byKey[k] == nil {
			byKey[k] = &pool{}
			pools = append(pools, byKey[k])
		}
		if byKey[k].runs = append(byKey[k].runs, run); run.Limits.MemoryBytes != nil {
			byKey[k].limit = *run.Limits.MemoryBytes
		}
	}
	for _, p := range pools {
		p.peak = mostAtOnce(p.runs, func(run *job.Run) int64 { return run.Usage.PeakMemory })
	}
	return pools
}

// mostAtOnce is the largest sum of a figure over runs that overlap in time.
func mostAtOnce(runs []*job.Run, figure func(*job.Run) int64) (most int64) {
	var changes [][2]int64
	for _, run := range runs {
		start := run.StartedAt.UnixNano()
		changes = append(changes, [2]int64{start, figure(run)}, [2]int64{start + int64(run.Elapsed()) + 1, -figure(run)})
	}
	slices.SortFunc(changes, func(a, b [2]int64) int { return slices.Compare(a[:], b[:]) })
	var sum int64
	for _, change := range changes {
		sum += change[1]
		most = max(most, sum)
	}
	return most
}

// sharesCPUs reports whether runs other than the tasks of one step went on at once.
func (p *pool) sharesCPUs() bool {
	tasks := map[int]bool{}
	for _, run := range p.runs {
		tasks[run.Task] = true
	}
	return mostAtOnce(p.runs, func(*job.Run) int64 { return 1 }) > int64(len(tasks))
}

// memFlag rounds up, to what a person would write.
func memFlag(bytes int64) string {
	const step = 100 * units.MiB
	if bytes < 2*units.GiB {
		return fmt.Sprintf("--mem=%dM", (bytes+step-1)/step*100)
	}
	return fmt.Sprintf("--mem=%dG", (bytes+units.GiB-1)/units.GiB)
}

func (p *pool) use() string {
	use := "The peak was not sampled"
	if p.peak > 0 {
		use = "The peak was " + units.Size(p.peak)
	}
	if len(p.runs) > 1 && p.peak > 0 {
		use += " at most, over its tasks"
	}
	if p.limit == 0 {
		return use + ", with no limit but the node's."
	}
	return use + ", and the limit " + units.Size(p.limit) + "."
}

// victim is the run most likely to have been hit, or nil if the kernel killed nothing.
func (p *pool) victim() (hit *job.Run) {
	for _, run := range p.runs {
		if run.Usage.OOMKills != nil && *run.Usage.OOMKills > 0 && (hit == nil || succeeded(hit) || run.Exit != nil && run.Exit.Signal == "SIGKILL") {
			hit = run
		}
	}
	return hit
}

func outOfMemory(p *pool) (Finding, bool) {
	run := p.victim()
	if run == nil {
		return Finding{}, false
	}
	f := runFinding(run, "out-of-memory", Warning, run.Elapsed())
	if succeeded(run) {
		f.CostNS = 0
	}
	f.Summary = fmt.Sprintf("The job ran out of memory on %s, and the kernel killed a process.", f.Node)
	f.Evidence = fmt.Sprintf("The cgroup counted %s. %s", units.Plural(*run.Usage.OOMKills, "OOM kill"), p.use())
	f.Fix = fmt.Sprintf("Next time use %s, or hold less, for example with fewer loader workers.", memFlag(2*max(p.limit, p.peak)))
	return f, true
}

func nearMemoryLimit(p *pool) (Finding, bool) {
	f := runFinding(p.runs[0], "near-memory-limit", Note, 0)
	f.Summary, f.Evidence = "The job came close to its memory limit.", p.use()
	f.Fix = "Next time use " + memFlag(p.limit*5/4) + "."
	return f, p.limit > 0 && 10*p.peak >= 9*p.limit && p.victim() == nil
}

func tooMuchMemory(p *pool) (Finding, bool) {
	f := runFinding(p.runs[0], "too-much-memory", Note, 0)
	f.Summary, f.Evidence = "The job used little of its memory.", p.use()
	f.Fix = fmt.Sprintf("Next time use %s, unless the job relies on the file cache.", memFlag(max(2*p.peak, units.GiB)))
	finished := !slices.ContainsFunc(p.runs, func(run *job.Run) bool { return !showsTheJobsNeeds(run) })
	return f, finished && p.peak > 0 && p.limit >= 2*units.GiB && 5*p.peak < p.limit
}
