// Package usage measures a workload's GPUs, and the CPU time and memory of its
// process tree. A cgroup's own figures will not do: they include nsys, the file cache, and
// often other tasks.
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

// A sample may take at most one part in costRatio of a core.
const costRatio = 200

// Meter accumulates samples. It belongs to one goroutine.
type Meter struct {
	family  *child.Family
	started time.Time
	usage   job.Usage
	cost    time.Duration

	journal *series.Journal
	// point is what has been seen since the journal's last entry.
	point struct {
		since  time.Time
		cpu    time.Duration
		memory int64
	}

	oomGroup cgroup.Group
	oomBase  int64
}

// Start is called as the workload starts.
func Start(family *child.Family, memory cgroup.Group, journal *series.Journal) *Meter {
	m := &Meter{family: family, started: time.Now(), journal: journal}
	m.point.since = m.started
	if group, use, ok := memory.NearestAccounted(); ok {
		m.oomGroup, m.oomBase, m.usage.OOMCgroup = group, use.OOMKills, group.Path
	}
	return m
}

// Interval is the time until the next sample: short at first, so that short
// runs are seen, and long where samples are costly.
func (m *Meter) Interval() time.Duration {
	young := min(max(time.Since(m.started)/10, 10*time.Millisecond), time.Second)
	if time.Since(m.started) < 10*time.Second {
		return max(young, 20*m.cost)
	}
	return min(max(young, costRatio*m.cost), job.Heartbeat)
}

// Sample looks at the tree once, and returns the usage so far.
func (m *Meter) Sample() job.Usage {
	began := time.Now()
	living, spent := m.family.Workload()
	cpu, resident := spent.CPU, int64(0)
	for _, stat := range living {
		cpu += stat.CPU
		resident += stat.Resident
	}
	m.usage.CPU = max(m.usage.CPU, cpu)
	// Forked workers share most of their pages. Finding out how many is slow,
	// which Interval makes up for.
	if len(living) > 1 {
		resident = 0
		for _, stat := range living {
			share, err := proc.Host.ProportionalMemory(stat.PID)
			if err != nil {
				share = stat.Resident
			}
			resident += share
		}
	}
	m.addPoint(began, resident)
	m.usage.PeakMemory = max(m.usage.PeakMemory, resident)
	m.addExactPeak(spent.LargestResident)
	if use, err := m.oomGroup.MemoryUse(); err == nil {
		// The kernel is told to take gpuwrap's helpers first, which is no harm to the workload.
		kills := max(use.OOMKills-m.oomBase-spent.HelpersKilled, 0)
		m.usage.OOMKills = &kills
	}
	m.cost = time.Since(began)
	return m.usage
}

// addPoint merges the quick samples of a young run, which are too short for CPU ticks.
func (m *Meter) addPoint(now time.Time, resident int64) {
	m.point.memory = max(m.point.memory, resident)
	span := now.Sub(m.point.since)
	if span < 200*time.Millisecond || m.point.memory == 0 {
		return
	}
	m.journal.Add(series.Task, m.point.since, now, map[job.Metric]float64{
		job.CPUCores: float64(m.usage.CPU-m.point.cpu) / float64(span), job.Memory: float64(m.point.memory),
	})
	m.point.since, m.point.cpu, m.point.memory = now, m.usage.CPU, 0
}

// addExactPeak catches a spike between samples. The kernel credits a child with
// its parent's size at birth, so a figure near the wrapper's own says nothing.
func (m *Meter) addExactPeak(largest int64) {
	const counterError = 1 << 20
	if largest <= m.usage.PeakMemory {
		return
	}
	if own, err := proc.Host.PeakMemory(os.Getpid()); err == nil && largest > own+counterError {
		m.usage.PeakMemory = largest
	}
}
