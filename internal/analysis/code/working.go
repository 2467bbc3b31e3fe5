package code

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// team is a rank and its helpers, which are its other threads and its workers, over a stretch of time.
type team struct {
	// main is the time of the rank's main thread. The others are the parts of it in which that waited.
	main, waited, forThreads, forProcesses time.Duration
	// helped is the helpers' work in the user's lines, and worked the main thread's.
	helped, worked time.Duration
	company
}

// company is which helpers a rank has that run the user's code, and are no timers.
type company struct {
	// forks means children of os.fork, and children any that are no pool's. busy means any helper at all.
	forks, children, threads, busy bool
}

// teamsOf sums up the main threads' time, by the rank's pid.
func (r *Reading) teamsOf(all []stacks.Spent) map[int]*team {
	teams := map[int]*team{}
	for _, spent := range all {
		lane := &r.Lanes[spent.Lane]
		if teams[lane.PID] == nil {
			teams[lane.PID] = &team{}
		}
		if m := r.meaningOf(spent.Stack); m.Own != nil && !r.isRank(spent) && lane.Role != stacks.RoleSupport {
			teams[lane.PID].add(lane, m, spent)
		}
	}
	for _, spent := range all {
		if r.isRank(spent) {
			t := teams[r.Lanes[spent.Lane].PID]
			t.addMain(t.waitOf(r.meaningOf(spent.Stack), spent), spent.Time)
		}
	}
	return teams
}

func (c *company) add(lane *stacks.Lane, m *meaning, spent stacks.Spent) {
	isProcess := lane.Role == stacks.RoleWorker
	c.forks = c.forks || isProcess && m.forked
	if m.watcher || m.isIdle() || spent.Sleep == stacks.Dormant && !m.pooled {
		return
	}
	c.busy = true
	c.children = c.children || isProcess && !m.pooled
	c.threads = c.threads || !isProcess
}

// isIdle reports whether a helper waits for work to come, or for further helpers. A task's wait for a lock or for another program is its work.
func (m *meaning) isIdle() bool {
	return m.wait.IsForHelpers() && m.wait != ForProgram && (!m.pooled || m.Own == nil || m.wait == ForPool || m.wait == ForLoader)
}

// waitOf says what the rank's main thread waits for. A wait that is written in C has no frame, and only the kernel tells of it.
func (c company) waitOf(m *meaning, spent stacks.Spent) Wait {
	switch {
	case m.wait != "" || spent.State != stacks.Asleep || m.innermost == nil:
		return m.wait
	case m.Own == nil:
		// A server's main loop, such as that of a Ray actor which runs its methods in threads.
		return ForThread
	case m.Call != nil:
		return ""
	case spent.Sleep == stacks.ForChild && (c.forks || c.children):
		return ForProcess
	case spent.Sleep == stacks.InLock && c.threads:
		return ForThread
	}
	return ""
}

func (t *team) addMain(wait Wait, spent time.Duration) {
	t.main += spent
	if !wait.IsForHelpers() {
		t.worked += spent
		return
	}
	t.waited += spent
	if wait == ForThread || wait == ForPool {
		t.forThreads += spent
	}
	if wait != ForThread && wait != ForLoader {
		t.forProcesses += spent
	}
}

// workShare says how much of a helper's time is work for its rank, from 0 to 1.
func (t *team) workShare(lane *stacks.Lane, m *meaning, spent stacks.Spent) float64 {
	isProcess := lane.Role == stacks.RoleWorker && lane.Main
	isAwake := spent.State == stacks.Running || spent.State == stacks.Disk
	switch {
	case lane.Role == stacks.RoleSupport || m.isIdle():
		return 0
	case isAwake && (m.Own != nil || isProcess || m.pooled):
		return 1
	case m.Own == nil || m.watcher:
		return 0
	case m.pooled || isProcess && t.main == 0:
		return 1
	case spent.Sleep == stacks.Dormant && t.busy:
		return 0
	// A helper that sleeps in the user's line may be a timer as well as a slow reader. It holds the job up only while the rank waits for it.
	case isProcess:
		return ratio(t.forProcesses, t.main)
	case lane.Role == stacks.RoleRank:
		return ratio(t.forThreads, t.main)
	}
	return 0
}

// addWork adds the time of the threads that worked in a stretch. A rank that waits for its helpers
// hands its time to them, as far as they have lines of the user's to show for it.
func (r *Reading) addWork(lines tally, all []stacks.Spent) {
	teams := r.teamsOf(all)
	for _, spent := range all {
		lane := &r.Lanes[spent.Lane]
		m := r.meaningOf(spent.Stack)
		if r.isRank(spent) || m.innermost == nil {
			continue
		}
		work := scale(spent.Time, teams[lane.PID].workShare(lane, m, spent))
		lines.add(m, spent.State, work)
		if m.Own != nil {
			teams[lane.PID].helped += work
		}
	}
	var byRanks time.Duration
	for _, t := range teams {
		byRanks += t.worked + t.helped
	}
	for _, spent := range all {
		lane := &r.Lanes[spent.Lane]
		m := r.meaningOf(spent.Stack)
		if !r.isRank(spent) || m.innermost == nil {
			continue
		}
		t := teams[lane.PID]
		wait := t.waitOf(m, spent)
		helped := t.helped
		// A process without a RANK that waits for other processes has started the ranks.
		if lane.Rank == nil && wait != ForLoader && wait != ForThread {
			helped = byRanks - t.worked
		}
		switch {
		case !wait.IsForHelpers():
			lines.add(m, spent.State, spent.Time)
		case m.Own != nil && wait != ForRay: // Ray's workers may be on other nodes
			lines.add(m, spent.State, scale(spent.Time, 1-ratio(helped, t.waited)))
		}
	}
}
