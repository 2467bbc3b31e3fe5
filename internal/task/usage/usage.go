// Package usage measures a workload's GPUs, and the CPU time, memory and data rates of its
// process tree. A cgroup's own figures will not do alone: they include nsys, the file
// cache, and often other tasks.
package usage

import (
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// shortestPoint is long enough for the kernel's CPU ticks of 10 ms.
const shortestPoint = 200 * time.Millisecond

// Workload is the process tree that a Meter measures. A child.Family is one.
type Workload interface {
	Workload() (living []proc.Stat, finished child.Spent)
}

// Observer hears what cannot wait for the next save. It is called on the Meter's goroutine.
type Observer interface {
	// MemoryIsFilling comes once, well before the limit. killsFile is where the kernel will count a kill.
	MemoryIsFilling(killsFile string)
	// MemoryIsNearlyFull comes at most once for each size of the limit, just before that.
	MemoryIsNearlyFull(event job.MemoryEvent, limit int64)
	// MemoryLimitChanged gives the new tightest limit.
	MemoryLimitChanged(cgroup.MemoryLimit)
	// OOMKilled comes at the workload's first OOM kill.
	OOMKilled(event job.MemoryEvent)
	// Save stores the usage at once, as the wrapper may be killed next.
	Save(job.Usage)
	// Locate adds the line that a process was last seen at, if that is known.
	Locate(*job.MemoryHolder)
}

// Setup is what a Meter works with.
type Setup struct {
	Workload Workload
	// PID is that of the workload's first process, and Done is closed when that has ended.
	PID  int
	Done <-chan struct{}
	// Root is "/" except in tests.
	Root string
	// Group is the wrapper's memory cgroup, and Limits are those on it that the node could reach.
	Group  cgroup.Group
	Limits []cgroup.MemoryLimit
	// CurrentLimits, if set, reads those again. Slurm can lower them while a job runs.
	CurrentLimits func() []cgroup.MemoryLimit
	// TraceDirs are where tracing puts its files, first the one that nsys captures to. It is empty in an untraced run.
	TraceDirs []string
	Journal   *series.Journal
	Observer  Observer
	Now       func() time.Time
}

// Meter samples a workload. It belongs to one goroutine.
//
// Each sample is a glance at the cgroup's totals, which costs the same for any workload.
// A look at every process follows when the budget allows, or when the glance calls for one.
type Meter struct {
	setup  Setup
	procfs proc.FS
	usage  job.Usage
	pace   pace
	// group is the innermost cgroup that accounts for memory, or the zero Group.
	group cgroup.Group

	memory memoryAccount
	limit  limitWatch
	kills  killWatch
	rates  rates
	// latest is the last look.
	latest look
	point  openPoint
}

// look is what was seen of the workload's processes at one moment.
type look struct {
	at        time.Time
	processes []process
	finished  child.Spent
	// company is nil unless the workload has its cgroup to itself.
	company *company
}

// process is one of the workload's.
type process struct {
	proc.Stat
	memory proc.Memory
	rank   *int
}

// processID tells a process from a later one with its PID.
type processID struct {
	pid        int
	startTicks uint64
}

func (p process) id() processID { return processID{p.PID, p.StartTicks} }

// size is what the OOM killer goes by.
func (p process) size() int64 { return p.memory.Anonymous + p.memory.Files + p.memory.Shared }

// openPoint is what has been seen since the journal's last entry.
type openPoint struct {
	since     time.Time
	cpuBefore time.Duration
	peak      memoryUse
}

// Start is called as the workload starts.
func Start(setup Setup) *Meter {
	now := setup.Now()
	m := &Meter{setup: setup, procfs: proc.FS(setup.Root + "/proc"), pace: pace{started: now}, point: openPoint{since: now}}
	m.group, m.kills.counted = setup.Group.NearestCounting()
	if m.group.Mount != "" {
		m.usage.OOMCgroup = m.group.Path
		m.usage.OOMKills = new(int64)
	}
	m.memory = newMemoryAccount(m.procfs, m.group, setup.TraceDirs)
	m.limit = newLimitWatch(setup.Limits)
	m.rates = rates{root: setup.Root}
	m.usage.EarlierSharedMemory = m.limit.sharedNow()
	return m
}

// Interval is the time until the next sample: short at first, so that short runs are seen, and while memory fills.
func (m *Meter) Interval() time.Duration {
	return min(m.pace.glanceInterval(m.setup.Now()), m.limit.interval(), m.kills.interval())
}

// Sample returns the usage so far. Once the workload has ended it leaves the rest to Finish.
func (m *Meter) Sample() job.Usage {
	select {
	case <-m.setup.Done:
		return m.usage
	default:
	}
	now := m.setup.Now()
	// The count comes first, so that the latest look is one from before the kill.
	m.noticeKills(now)
	if m.kills.isDue(now) || now.Sub(m.limit.followedAt) >= followInterval {
		m.followLimits(now)
	}
	m.limit.read(now)
	isUrgent := m.limit.needsSave(now) || m.kills.isDue(now)
	switch {
	case m.pace.isDue(now):
		cost := cpuTimeOf(func() { m.look(now) })
		m.pace.looked(now, cost, len(m.latest.processes))
	case isUrgent || m.pace.isWorthALook(m.memory.groupHoldings().Total(), m.usage.PeakMemory, now):
		m.pace.spendExtra(now, cpuTimeOf(func() { m.look(now) }))
	}
	if m.kills.isDue(now) {
		m.judgeKills(nil)
	}
	m.actOnLimit(now)
	return m.usage
}

// Finish takes the last sample, and settles whose any OOM kills were.
func (m *Meter) Finish(status syscall.WaitStatus) job.Usage {
	now := m.setup.Now()
	m.noticeKills(now)
	m.followLimits(now)
	m.look(now)
	m.judgeKills(&status)
	m.usage.AtLimit = nil
	return m.usage
}

func (m *Meter) look(now time.Time) {
	living, finished := m.setup.Workload.Workload()
	seen := look{at: now, finished: finished, processes: m.describe(living)}
	seen.company = m.memory.neighbours.survey(seen.processes)

	cpu := finished.CPU
	for _, stat := range living {
		cpu += stat.CPU
	}
	// A process that ends during the walk is missing from this one sum.
	m.usage.CPU = max(m.usage.CPU, cpu)
	m.usage.Disk = m.rates.readDisk(m.procfs, seen)
	if len(living) > 0 {
		m.rates.startNetwork(now)
	}

	use := m.memory.measure(seen, m.usage.Disk, &m.pace)
	m.notePeak(now, use)
	m.notePeak(now, m.memory.spike(seen, m.usage.PeakMemory))
	if len(living) == 0 {
		// What an ended workload leaves says nothing of the time since the last look.
		use = memoryUse{}
	}
	m.addToSeries(now, use)
	m.latest = seen
}

// describe reads each process's rank only once, and before it is needed: a killed process has no environment.
func (m *Meter) describe(living []proc.Stat) []process {
	earlier := make(map[processID]*process, len(m.latest.processes))
	for i, p := range m.latest.processes {
		earlier[p.id()] = &m.latest.processes[i]
	}
	processes := make([]process, len(living))
	for i, stat := range living {
		p := process{Stat: stat, memory: m.procfs.Memory(stat.PID)}
		if known := earlier[p.id()]; known != nil && known.Forked == p.Forked && known.Name == p.Name {
			p.rank = known.rank
		} else {
			p.rank = rankOf(m.procfs, stat.PID)
		}
		processes[i] = p
	}
	return processes
}

// notePeak keeps the peak, and how much lower it would be without tracing. The two may come at different times.
func (m *Meter) notePeak(now time.Time, use memoryUse) {
	total := m.limit.atMost(use.total)
	untracedPeak := max(m.usage.PeakMemory-m.usage.TracingMemory, total-use.tracing)
	if total > m.usage.PeakMemory {
		m.usage.PeakMemory = total
		m.usage.PeakAt = now.UTC()
		m.usage.SharedMemory = min(use.shared, total)
	}
	m.usage.TracingMemory = m.usage.PeakMemory - untracedPeak
}

// addToSeries merges the quick looks of a young run into points of a useful length.
func (m *Meter) addToSeries(now time.Time, use memoryUse) {
	if use.total > m.point.peak.total {
		m.point.peak = use
	}
	span := now.Sub(m.point.since)
	if span < shortestPoint || m.usage.PeakMemory == 0 {
		return
	}
	values := map[job.Metric]float64{job.CPUCores: float64(m.usage.CPU-m.point.cpuBefore) / float64(span)}
	if m.point.peak.total > 0 {
		values[job.Memory] = float64(m.limit.atMost(m.point.peak.total))
		values[job.SharedMemory] = float64(m.limit.atMost(m.point.peak.shared))
	}
	m.usage.Network = m.rates.closePoint(now, span, values)
	m.setup.Journal.Add(series.Task, m.point.since, now, values)
	m.point = openPoint{since: now, cpuBefore: m.usage.CPU}
}
