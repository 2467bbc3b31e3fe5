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
	runs []*job.Run
	// limit is the last that they had, and highest is more if it was lowered while they ran.
	limit, highest int64
	// peak is what they held together at most, and shared the shared memory in that.
	peak, shared int64
	// need is the peak without tracing's memory, and with the shared memory that was there before.
	need int64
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
		if limit := run.Limits.MemoryBytes; limit != nil {
			p.limit = min(*limit, cmp.Or(p.limit, *limit))
			p.highest = max(p.highest, *run.Limits.HighestMemory())
		}
	}
	for _, p := range pools {
		p.peak = mostAtOnce(p.runs, func(run *job.Run) int64 { return run.Usage.PeakMemory })
		p.shared = mostAtOnce(p.runs, func(run *job.Run) int64 { return run.Usage.SharedMemory })
		p.need = needOf(p.runs)
	}
	return pools
}

// needOf is the most memory that runs on one node needed at once. A run takes
// what overlapping runs have put in shared memory for earlier, so only the first one's figure counts.
func needOf(runs []*job.Run) (need int64) {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b *job.Run) int { return a.StartedAt.Compare(b.StartedAt) })
	for len(runs) > 0 {
		end := runs[0].StartedAt
		count := 0
		for count < len(runs) && !runs[count].StartedAt.After(end) {
			if own := runs[count].StartedAt.Add(runs[count].Elapsed()); own.After(end) {
				end = own
			}
			count++
		}
		untraced := mostAtOnce(runs[:count], func(run *job.Run) int64 { return run.Usage.PeakMemory - run.Usage.TracingMemory })
		need = max(need, untraced+runs[0].Usage.EarlierSharedMemory)
		runs = runs[count:]
	}
	return need
}

// needPerNode is what --mem must cover: all of a job's steps together, on the node that needed most.
func needPerNode(runs []*job.Run) (need int64) {
	type key struct{ job, node string }
	byNode := map[key][]*job.Run{}
	for _, run := range runs {
		k := key{run.JobID(), run.Manifest.Node}
		byNode[k] = append(byNode[k], run)
	}
	for _, onNode := range byNode {
		need = max(need, needOf(onNode))
	}
	return need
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

// aboutMemory gives at most one finding, so that there is one remedy.
func aboutMemory(e Evidence, pools []*pool) []Finding {
	if found := findOutOfMemory(e, pools); found != nil {
		return found
	}
	if found := findLeaks(e, pools); found != nil {
		return found
	}
	need := needPerNode(e.Runs)
	if found := worstOf(pools, "memory limit", func(p *pool) *Finding { return findNearMemoryLimit(p, need) }); found != nil {
		return found
	}
	return onlyIfAll(pools, "memory limit", func(p *pool) *Finding { return findTooMuchMemory(p, need) })
}

// isEnforced tells a cgroup's limit from a grant of Slurm's that a job can pass.
func (p *pool) isEnforced() bool { return p.runs[0].Limits.MemoryCgroup != "" }

// useSentence gives the peak and the limit, of a pool that has one. The tasks' peaks
// may have come at different times, so their sum can be more than was ever held.
func (p *pool) useSentence() string {
	limit := units.Size(p.highest)
	var use string
	switch {
	case p.peak > p.highest && len(p.runs) == 1 && !p.isEnforced():
		return "It went over the " + limit + " that it had asked for, which nothing enforces on this node."
	case len(p.runs) > 1 && p.peak > p.highest:
		use = "The tasks together may have used all of their limit of " + limit + "."
	case len(p.runs) > 1:
		use = fmt.Sprintf("The tasks together peaked at no more than %s, and the limit was %s.", units.Size(p.peak), limit)
	default:
		use = fmt.Sprintf("The peak was %s, and the limit was %s.", units.Size(min(p.peak, p.highest)), limit)
	}
	if 2*p.shared > p.peak {
		use += " Most of the peak was " + sharedMemory + "."
	}
	if earlier := p.runs[0].Usage.EarlierSharedMemory; 20*earlier > p.highest {
		use += fmt.Sprintf(" The limit also covered %s of shared memory from before the run.", units.Size(min(earlier, p.highest)))
	}
	return use + p.loweringSentence()
}

// loweringSentence follows another. It is "" if the limit stayed as it was.
func (p *pool) loweringSentence() string {
	if p.highest == p.limit {
		return ""
	}
	return fmt.Sprintf(" While the job ran, its limit was lowered from %s to %s.", units.Size(p.highest), units.Size(p.limit))
}

const sharedMemory = "shared memory, such as files in /dev/shm"

// findNearMemoryLimit and findTooMuchMemory are given the job's needPerNode, so that no node is advised too little.
// They advise on what to ask for, and so go by the limit before any lowering.
func findNearMemoryLimit(p *pool, need int64) *Finding {
	if p.highest <= 0 || 10*p.need < 9*p.highest {
		return nil
	}
	enough := max(p.highest, need)
	// A sum of peaks may pass a limit that the tasks have in fact kept to.
	if p.isEnforced() && need == p.need {
		enough = p.highest
	}
	f := nearMemoryLimit.onRun(p.runs[0], Note)
	f.Summary = "The job came close to its memory limit."
	f.Evidence = p.useSentence()
	f.Fix = "Next time use " + memFlag(enough*5/4) + "."
	return f
}

func findTooMuchMemory(p *pool, need int64) *Finding {
	isFarBelow := p.peak > 0 && p.highest >= 2*units.GiB && 5*need < p.highest
	if !isFarBelow || slices.ContainsFunc(p.runs, func(run *job.Run) bool { return !showsTheJobsNeeds(run) }) {
		return nil
	}
	f := tooMuchMemory.onRun(p.runs[0], Note)
	f.Summary = "The job used little of its memory."
	f.Evidence = p.useSentence()
	f.Fix = fmt.Sprintf("Next time use %s, unless the job relies on the file cache.", memFlag(max(2*need, units.GiB)))
	return f
}
