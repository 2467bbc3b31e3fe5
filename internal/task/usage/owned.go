package usage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

const (
	// longestGap is how long a sampler may be quiet before a note says so.
	longestGap = 10 * time.Second
	// sampleSpan is the most time that one sample stands for.
	sampleSpan = 2 * time.Second
	maxXids    = 16
)

// ownedGPU is the account of a GPU that this task samples.
type ownedGPU struct {
	job.GPUUsage
	// feed is nil if no other task can follow.
	feed        *peers.Feed
	lastSample  time.Time
	hasAnswered bool
	// awaited is the last sample's Awaited.
	awaited map[job.Metric]string
	// isHandedOver means that another task samples it now.
	isHandedOver bool
	// counted is what the counters had reached when this task last held the GPU. A sampler's own start at 0.
	counted map[job.Metric]float64
}

func newOwnedGPU(one job.GPU, feed *peers.Feed) *ownedGPU {
	return &ownedGPU{GPUUsage: job.GPUUsage{GPU: one, Unknown: map[job.Metric]string{}}, feed: feed, lastSample: time.Now()}
}

// goOnFrom continues the account of a GPU that the task has held before.
func (o *ownedGPU) goOnFrom(earlier *ownedGPU, journal *series.Journal) {
	o.GPUUsage = earlier.GPUUsage
	stats, _ := journal.Digest(o.UUID)
	o.counted = map[job.Metric]float64{}
	for _, metric := range []job.Metric{job.Energy, job.XidErrors, job.ECCCorrected, job.ECCUncorrected} {
		o.counted[metric] = stats[metric].Peak
	}
}

func (o *ownedGPU) record(journal *series.Journal, sample gpu.Sample, now time.Time) {
	maps.Copy(o.Unknown, sample.Unknown)
	o.Note = cmp.Or(sample.Error, o.Note)
	o.ActivityFrom = cmp.Or(sample.ActivityFrom, o.ActivityFrom)
	for _, xid := range sample.Xids {
		if len(o.Xids) < maxXids && !slices.Contains(o.Xids, xid) {
			o.Xids = append(o.Xids, xid)
		}
	}
	if len(sample.Values) == 0 {
		return
	}
	o.awaited = sample.Awaited
	for metric, before := range o.counted {
		if _, isKnown := sample.Values[metric]; isKnown {
			sample.Values[metric] += before
		}
	}
	if foreign := foreignUse(sample.Processes); foreign.Processes > 0 {
		sample.Values[job.ForeignProcesses] = float64(foreign.Processes)
		sample.Values[job.ForeignMemory] = float64(foreign.MemoryBytes)
	}
	gap := now.Sub(o.lastSample)
	if gap > longestGap {
		o.Note = cmp.Or(o.Note, "the sampler was silent for "+units.Duration(gap)+o.likelyCause())
	}
	journal.Add(o.UUID, now.Add(-min(gap, sampleSpan)), now, sample.Values)
	o.lastSample = now
	o.hasAnswered = true
}

// likelyCause is added to a note on a long wait for the first sample.
func (o *ownedGPU) likelyCause() string {
	if o.hasAnswered {
		return ""
	}
	return "; " + gpu.SlowStart
}

// foreignUse sums up the processes of other users.
func foreignUse(processes []gpu.Process) job.Foreign {
	var foreign job.Foreign
	for _, process := range processes {
		// Signal 0 does nothing, and only another user's process refuses it.
		isForeign := errors.Is(syscall.Kill(process.PID, 0), syscall.EPERM)
		if isForeign && !process.IsMPSServer() {
			foreign.Processes++
			foreign.MemoryBytes += process.MemoryBytes
		}
	}
	return foreign
}

// summary is a copy that later samples do not reach.
func (o *ownedGPU) summary(journal *series.Journal, now time.Time) job.GPUUsage {
	usage := o.GPUUsage
	usage.Stats, usage.LoadProfile = journal.Digest(o.UUID)
	usage.Unknown = maps.Clone(o.Unknown)
	for metric, reason := range o.awaited {
		if _, known := usage.Stats[metric]; !known {
			usage.Unknown[metric] = cmp.Or(usage.Unknown[metric], reason)
		}
	}
	usage.Xids = slices.Clone(o.Xids)
	gap := now.Sub(o.lastSample)
	switch {
	case o.isHandedOver:
	case gap > longestGap:
		usage.Note = cmp.Or(usage.Note, "NVML gave no answer for the last "+units.Duration(gap)+o.likelyCause())
	case len(usage.Stats) == 0:
		usage.Note = cmp.Or(usage.Note, "the run ended before NVML answered")
	}
	return usage
}
