package usage

import (
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const (
	// dyingTime lets a killed process go, and the workload end if it is going to, before the kill is judged.
	dyingTime = 300 * time.Millisecond
	// aftermath is how long a launcher may take to give up after one of its workers was killed.
	aftermath = time.Minute
)

// killWatch decides which of the cgroup's OOM kills were the workload's. The kernel only counts
// them, and the count also covers gpuwrap's helpers, which it takes first, and any other task in the group.
type killWatch struct {
	// counted is the group's count so far, and unjudged is how many of those are new.
	counted, unjudged int64
	noticedAt         time.Time
	// before is the last look from before those, and atLimit what was then known of the limit.
	before  look
	atLimit *job.MemoryEvent
	// suspected is a process that went at the time of a kill. If the workload fails soon after, that was no chance.
	suspected *job.MemoryEvent
}

func (k *killWatch) isDue(now time.Time) bool {
	return k.unjudged > 0 && now.Sub(k.noticedAt) >= dyingTime
}

func (k *killWatch) interval() time.Duration {
	if k.unjudged > 0 {
		return dyingTime
	}
	return math.MaxInt64
}

func (m *Meter) noticeKills(now time.Time) {
	k := &m.kills
	count, _ := m.group.OOMKills()
	if count <= k.counted {
		return
	}
	if k.unjudged == 0 {
		k.noticedAt = now
		k.before = m.latest
		k.atLimit = m.usage.AtLimit
	}
	k.unjudged += count - k.counted
	k.counted = count
}

// judgeKills compares the latest look with the one before the kills. status is nil while the workload runs.
func (m *Meter) judgeKills(status *syscall.WaitStatus) {
	k := &m.kills
	if k.unjudged > 0 {
		m.judgeNewKills(status)
		k.unjudged = 0
	}
	hasFailed := status != nil && *status != 0
	if hasFailed && k.suspected != nil && m.usage.OOMKill == nil && m.latest.at.Sub(k.suspected.At) < aftermath {
		m.blame(1, k.suspected)
	}
}

func (m *Meter) judgeNewKills(status *syscall.WaitStatus) {
	k := &m.kills
	isSignalled := status != nil && status.Signal() == syscall.SIGKILL
	// A shell passes its child's death on in its own status.
	endsAsKilled := isSignalled || status != nil && status.ExitStatus() == 128+int(syscall.SIGKILL)
	hasSucceeded := status != nil && *status == 0

	victim := largestOf(m.vanished(isSignalled))
	event := m.eventAbout(victim, k.noticedAt)
	if k.atLimit != nil {
		event.Held = k.atLimit.Held
		event.Shared = k.atLimit.Shared
		if event.Process.Where == nil && k.atLimit.Process.PID == event.Process.PID {
			event.Process = k.atLimit.Process
		}
	}
	helpersKilled := m.latest.finished.HelpersKilled - k.before.finished.HelpersKilled
	unexplained := k.unjudged - max(helpersKilled, m.helpersGone())
	// The kernel takes the largest, so nobody else's process goes before one that holds half of the limit.
	wasLargest := victim != nil && m.limit.tightest > 0 && victim.size() > m.limit.tightest/2
	switch {
	case m.latest.company != nil && unexplained > 0:
		m.blame(unexplained, event)
	case endsAsKilled:
		m.blame(1, event)
	case victim == nil || k.unjudged <= helpersKilled:
	case wasLargest && !hasSucceeded:
		m.blame(1, event)
	default:
		k.suspected = event
	}
}

// vanished lists the processes that have gone since the look before the kills. The
// workload's first process is left out unless it was killed, and is the only one if it was.
func (m *Meter) vanished(firstWasKilled bool) (gone []process) {
	living := map[processID]bool{}
	for _, p := range m.latest.processes {
		living[p.id()] = p.size() > 0
	}
	for _, p := range m.kills.before.processes {
		isFirst := p.PID == m.setup.PID
		if isFirst == firstWasKilled && !living[p.id()] {
			gone = append(gone, p)
		}
	}
	return gone
}

// helpersGone also counts those that are not the wrapper's own children, as most of nsys's are not.
func (m *Meter) helpersGone() (count int64) {
	if m.kills.before.company == nil || m.latest.company == nil {
		return 0
	}
	for _, pid := range m.kills.before.company.helpers {
		if !slices.Contains(m.latest.company.helpers, pid) {
			count++
		}
	}
	return count
}

func (m *Meter) blame(kills int64, event *job.MemoryEvent) {
	m.usage.OOMKills = new(*m.usage.OOMKills + kills)
	if m.usage.OOMKill == nil {
		m.usage.OOMKill = event
		m.setup.Observer.OOMKilled(*event)
		m.setup.Observer.Save(m.usage)
	}
}

// eventAbout describes the latest reading of the limit. p may be nil.
func (m *Meter) eventAbout(p *process, at time.Time) *job.MemoryEvent {
	event := &job.MemoryEvent{At: at.UTC(), Held: m.limit.atMost(m.limit.held.Total()), Shared: m.limit.atMost(m.limit.held.Shared)}
	if p != nil {
		event.Process = job.MemoryHolder{PID: p.PID, Name: p.Name, Rank: p.rank}
		m.setup.Observer.Locate(&event.Process)
	}
	return event
}

// largestOf returns nil for no processes.
func largestOf(processes []process) (largest *process) {
	for i, p := range processes {
		if p.size() > 0 && (largest == nil || p.size() > largest.size()) {
			largest = &processes[i]
		}
	}
	return largest
}

func rankOf(procfs proc.FS, pid int) *int {
	variables, _ := procfs.Environ(pid)
	rank, err := strconv.Atoi(environ.List(variables).Get("RANK"))
	if err != nil || rank < 0 {
		return nil
	}
	return &rank
}
