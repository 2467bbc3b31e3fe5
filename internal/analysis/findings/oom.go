package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// proof is what shows that a run ran out of memory, from the weakest to the strongest.
type proof int

const (
	noProof      proof = iota
	slurmsRecord       // which is of the whole job
	brokenOff          // the record ends as memory was running out
	countedKill        // the cgroup counted a kill that was the run's
)

// shortage is a run that ran out of memory.
type shortage struct {
	run   *job.Run
	pool  *pool
	proof proof
}

// event is the best account of the moment, which may be empty.
func (s shortage) event() job.MemoryEvent {
	return *cmp.Or(s.run.Usage.OOMKill, s.run.Usage.AtLimit, &job.MemoryEvent{})
}

// victim is the process that was killed, if that is known. A launcher may have seen more of it than the wrapper's samples did.
func (s shortage) victim() (victim job.MemoryHolder, known bool) {
	if kill := s.run.Usage.OOMKill; kill != nil {
		victim = kill.Process
	}
	for _, failure := range s.run.Failures {
		isVictim := failure.PID == victim.PID || victim.PID == 0 && failure.Signal == "SIGKILL"
		if isVictim && victim.Where == nil {
			place := code.Locate(failure.Frames)
			victim.PID = failure.PID
			victim.Rank = cmp.Or(victim.Rank, failure.Rank)
			victim.Where = place.Own
			victim.Call = place.Call
		}
	}
	return victim, victim.PID != 0
}

func (s shortage) at() time.Time {
	return cmp.Or(s.event().At, s.run.StartedAt.Add(s.run.Elapsed()))
}

// deadliness ranks a run's end by how much it looks like the kill itself, and not like a consequence.
func (s shortage) deadliness() int {
	const killedStatus = 137
	switch {
	case succeeded(s.run):
		return 0
	case s.run.Exit == nil || s.run.Exit.Code != killedStatus:
		return 1
	}
	return 2
}

// compareShortages puts first the one that best explains the job's end.
func compareShortages(a, b shortage) int {
	return cmp.Or(
		cmp.Compare(b.run.Manifest.Attempt, a.run.Manifest.Attempt),
		cmp.Compare(b.proof, a.proof),
		cmp.Compare(b.deadliness(), a.deadliness()),
		a.at().Compare(b.at()),
	)
}

// findShortages returns one shortage for each limit that was hit, the most telling first.
func findShortages(e Evidence, pools []*pool) (found []shortage) {
	endedBy := map[string]string{}
	for _, ending := range e.Endings {
		endedBy[ending.Job] = ending.EndedBy
	}
	proofOf := func(run *job.Run) proof {
		ended := endedBy[run.JobID()]
		switch {
		case run.OOMKilled():
			return countedKill
		case run.VanishedAtMemoryLimit() && !e.Running[run] && (ended == "" || ended == ByOutOfMemory):
			return brokenOff
		case ended == ByOutOfMemory:
			return slurmsRecord
		}
		return noProof
	}
	for _, p := range pools {
		var inPool []shortage
		for _, run := range p.runs {
			if proof := proofOf(run); proof != noProof {
				inPool = append(inPool, shortage{run, p, proof})
			}
		}
		if len(inPool) > 0 {
			found = append(found, slices.MinFunc(inPool, compareShortages))
		}
	}
	slices.SortStableFunc(found, compareShortages)
	return found
}

func findOutOfMemory(e Evidence, pools []*pool) []Finding {
	shortages := findShortages(e, pools)
	if len(shortages) == 0 {
		return nil
	}
	s := shortages[0]
	f := outOfMemory.onRun(s.run, Warning)
	if !succeeded(s.run) {
		f.CostNS = int64(s.run.Elapsed())
	}
	s.nameProcess(f, e.Files)
	evidence := []string{s.proofSentence(), s.needSentence()}

	var enough int64
	others := 0
	for _, other := range shortages {
		enough = max(enough, 2*cmp.Or(other.pool.limit, other.pool.need))
		if other.proof > slurmsRecord && other.pool != s.pool {
			others++
		}
	}
	f.Fix = "Next time use " + memFlag(max(enough, 100*units.MiB)) + "."
	if enough == 0 {
		f.Fix = "Next time ask for more memory with --mem."
	}
	if s.pool.highest > s.pool.limit {
		f.Fix = "Next time leave the limit as it is, or give --mem-update a wider margin or a longer delay."
	}
	if grown := s.findLeak(e.Files); grown != nil {
		evidence = append(evidence, grown.sentence()+" That looks like a leak, which more memory would only put off.")
		f.Fix = grown.fix()
	}
	if others > 0 {
		evidence = append(evidence, fmt.Sprintf("The same holds for %s.", units.Plural(others, "other memory limit")))
	}
	f.Evidence = strings.Join(evidence, " ")
	return []Finding{*f}
}

// nameProcess writes the summary, and says which rank it was and at which line.
func (s shortage) nameProcess(f *Finding, files Files) {
	process, wasKilled := s.victim()
	if !wasKilled {
		// This is only the largest. The wrapper's death took it all the same.
		process = s.event().Process
	}
	f.PID = process.PID
	if process.Rank != nil {
		f.Rank = *process.Rank
	}
	switch {
	case wasKilled:
		f.Summary = fmt.Sprintf("The job ran out of memory on %s, and the kernel killed %s (pid %d) of rank %d.",
			f.Node, cmp.Or(process.Name, "a process"), process.PID, f.Rank)
	case s.proof == slurmsRecord:
		f.Summary = "The job ran out of memory."
	case s.run.Exit == nil && (s.run.Usage.WrapperOOMKilled || s.proof == brokenOff):
		f.Summary = fmt.Sprintf("The job ran out of memory on %s, and task %d was killed, gpuwrap included.", f.Node, s.run.Task)
	default:
		f.Summary = fmt.Sprintf("The job ran out of memory on %s, and the kernel killed a process of task %d.", f.Node, s.run.Task)
	}
	f.Where = process.Where
	f.Call = process.Call
	if f.Where != nil || process.PID == 0 {
		return
	}
	if last := files.LastStacks(s.run); last != nil {
		for _, seen := range last.Processes {
			if seen.PID == process.PID {
				place := code.Locate(seen.MainThread().Frames)
				f.Where = place.Own
				f.Call = place.Call
			}
		}
	}
}

func (s shortage) proofSentence() string {
	switch {
	case s.proof == slurmsRecord:
		return "Slurm recorded an OOM kill, which gpuwrap did not see."
	case s.proof == brokenOff:
		return "Its record breaks off as memory was running out, as it does after an OOM kill."
	case s.run.Usage.WrapperOOMKilled:
		return "The cgroup counted an OOM kill as gpuwrap died."
	case succeeded(s.run):
		return fmt.Sprintf("The cgroup counted %s, though the task went on to exit 0.", units.Plural(*s.run.Usage.OOMKills, "OOM kill"))
	}
	return fmt.Sprintf("The cgroup counted %s.", units.Plural(*s.run.Usage.OOMKills, "OOM kill"))
}

// needSentence gives no peak: that is only as far as the job was allowed to get.
func (s shortage) needSentence() string {
	var need string
	switch p := s.pool; {
	case p.limit == 0 || !p.isEnforced() && s.proof == countedKill && s.run.Usage.OOMCgroup != "":
		need = "No limit of its own was enforced, so the node's memory ran out."
	case mostAtOnce(p.runs, func(*job.Run) int64 { return 1 }) > 1:
		need = fmt.Sprintf("The tasks together needed more than their limit of %s; how much more is not known.", units.Size(p.limit))
	default:
		need = fmt.Sprintf("It needed more than its limit of %s; how much more is not known.", units.Size(p.limit))
	}
	event := s.event()
	if 2*event.Shared > event.Held || 2*s.pool.shared > s.pool.peak {
		need += " Most of what it held was " + sharedMemory + ", which counts against the limit."
	}
	return need + s.pool.loweringSentence()
}

// findLeak looks at the run itself and at the largest of those that shared its limit, since any may have filled it.
func (s shortage) findLeak(files Files) *leak {
	suspects := append([]*job.Run{s.run}, largestRuns(s.pool.runs)...)
	for _, run := range slices.Compact(suspects) {
		grown := findGrowth(run, files, s.at(), beforeAKill)
		// Growth explains the kill only if it is a fair part of what was held.
		if grown != nil && 20*grown.bytes*int64(len(s.pool.runs)) >= s.pool.peak {
			return grown
		}
	}
	return nil
}
