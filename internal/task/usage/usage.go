// Package usage measures a workload's GPUs, and the CPU time and memory of its
// process tree. A cgroup's own figures will not do: they include nsys, the file
// cache, and often other tasks.
package usage

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

const (
	// Sampling may take one part in costRatio of a core, and one in youngCostRatio
	// while the run is younger than youngAge.
	costRatio      = 200
	youngCostRatio = 20
	youngAge       = 10 * time.Second
	// The interval follows the run's age between shortestInterval and usualInterval.
	shortestInterval = 10 * time.Millisecond
	usualInterval    = time.Second
	longestInterval  = 30 * time.Second
	// shortestPoint is long enough for the kernel's CPU ticks of 10 ms.
	shortestPoint = 200 * time.Millisecond
)

// Workload is the process tree that a Meter measures. A child.Family is one.
type Workload interface {
	Workload() (living []proc.Stat, finished child.Spent)
}

// Meter samples CPU time and memory. It belongs to one goroutine.
type Meter struct {
	workload Workload
	procfs   proc.FS
	started  time.Time
	usage    job.Usage
	// cost is how long the last sample took.
	cost time.Duration

	journal *series.Journal
	point   openPoint

	// oomGroup counts the kills, and had counted earlierKills when the workload started.
	oomGroup     cgroup.Group
	earlierKills int64
}

// openPoint is what has been seen since the journal's last entry.
type openPoint struct {
	since      time.Time
	cpuBefore  time.Duration
	peakMemory int64
}

// Start is called as the workload starts.
func Start(workload Workload, memory cgroup.Group, journal *series.Journal) *Meter {
	now := time.Now()
	m := &Meter{workload: workload, procfs: proc.Host, started: now, journal: journal, point: openPoint{since: now}}
	if group, use, ok := memory.NearestAccounted(); ok {
		m.oomGroup = group
		m.earlierKills = use.OOMKills
		m.usage.OOMCgroup = group.Path
	}
	return m
}

// Interval is the time until the next sample: short at first, so that short
// runs are seen, and long where samples are costly.
func (m *Meter) Interval() time.Duration { return interval(time.Since(m.started), m.cost) }

func interval(age, cost time.Duration) time.Duration {
	byAge := min(max(age/10, shortestInterval), usualInterval)
	if age < youngAge {
		return max(byAge, youngCostRatio*cost)
	}
	return min(max(byAge, costRatio*cost), longestInterval)
}

// Sample looks at the tree once, and returns the usage so far.
func (m *Meter) Sample() job.Usage {
	began := time.Now()
	living, finished := m.workload.Workload()
	cpu := finished.CPU
	for _, stat := range living {
		cpu += stat.CPU
	}
	// A process that ends during the walk is missing from this one sum.
	m.usage.CPU = max(m.usage.CPU, cpu)

	memory := m.memoryOf(living)
	m.addToSeries(began, memory)
	m.usage.PeakMemory = max(m.usage.PeakMemory, memory)
	m.addExactPeak(finished.LargestResident)

	if use, err := m.oomGroup.MemoryUse(); err == nil {
		// The kernel is told to take gpuwrap's helpers first, which is no harm to the workload.
		kills := max(use.OOMKills-m.earlierKills-finished.HelpersKilled, 0)
		m.usage.OOMKills = &kills
	}
	m.cost = time.Since(began)
	return m.usage
}

// memoryOf counts once the pages that forked workers share. Finding those is
// slow, which Interval makes up for.
func (m *Meter) memoryOf(living []proc.Stat) int64 {
	if len(living) == 1 {
		return living[0].Resident
	}
	var total int64
	for _, stat := range living {
		share, err := m.procfs.ProportionalMemory(stat.PID)
		if err != nil {
			// It may have ended since the walk, and the others' shares then include its pages.
			current, _ := m.procfs.Stat(stat.PID)
			share = current.Resident
		}
		total += share
	}
	return total
}

// addToSeries merges the quick samples of a young run into points of a useful length.
func (m *Meter) addToSeries(now time.Time, memory int64) {
	m.point.peakMemory = max(m.point.peakMemory, memory)
	span := now.Sub(m.point.since)
	if span < shortestPoint || m.point.peakMemory == 0 {
		return
	}
	m.journal.Add(series.Task, m.point.since, now, map[job.Metric]float64{
		job.CPUCores: float64(m.usage.CPU-m.point.cpuBefore) / float64(span),
		job.Memory:   float64(m.point.peakMemory),
	})
	m.point = openPoint{since: now, cpuBefore: m.usage.CPU}
}

// addExactPeak catches a spike between samples. The kernel credits a child with
// its parent's size at birth, so a figure near the wrapper's own says nothing.
func (m *Meter) addExactPeak(largest int64) {
	const counterError = 1 << 20
	if largest <= m.usage.PeakMemory {
		return
	}
	wrappersOwn, err := m.procfs.PeakMemory(os.Getpid())
	if err == nil && largest > wrappersOwn+counterError {
		m.usage.PeakMemory = largest
	}
}
