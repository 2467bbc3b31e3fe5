package tally

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	// sampleSpan is the most time that one sample stands for. The rest of a longer gap is unknown.
	sampleSpan = 2*gpu.NodeInterval + time.Second
	// idleBelow is the load, in percent, under which a GPU counts as idle.
	idleBelow = 1
	maxXids   = 8
)

// Gauge adds up a figure over the time for which it is known.
type Gauge struct {
	Seconds float64 `json:"seconds"`
	// Sum is the figure times the seconds.
	Sum  float64 `json:"sum"`
	Peak float64 `json:"peak"`
}

func (g *Gauge) add(value, seconds float64) {
	g.Seconds += seconds
	g.Sum += value * seconds
	g.Peak = max(g.Peak, value)
}

// Mean must be asked only of a gauge with Seconds.
func (g Gauge) Mean() float64 { return g.Sum / g.Seconds }

// GPU is a GPU or a MIG slice in the hands of one job.
type GPU struct {
	SampledAt   time.Time `json:"sampled_at"`
	Load        Gauge     `json:"load"`
	IdleSeconds float64   `json:"idle_seconds"`
	Memory      Gauge     `json:"memory"`
	Power       Gauge     `json:"power"`
	// These three are in percent of the time.
	PowerThrottle    Gauge `json:"power_throttle"`
	ThermalThrottle  Gauge `json:"thermal_throttle"`
	HardwareThrottle Gauge `json:"hardware_throttle"`
	// A count is nil while the GPU has not reported it.
	XidErrors      *int  `json:"xid_errors,omitempty"`
	Xids           []int `json:"xids,omitempty"`
	ECCUncorrected *int  `json:"ecc_uncorrected,omitempty"`
	// ECCAtStart is the card's own count when the job began.
	ECCAtStart *int `json:"ecc_at_start,omitempty"`
	Lost       bool `json:"lost,omitempty"`
	// Unknown is the latest reason for a missing load.
	Unknown string `json:"unknown,omitempty"`
}

// Reading is a sample, with what only its predecessors tell.
type Reading struct {
	gpu.Sample
	At time.Time
	// WhyNoLoad is set in every reading that lacks the load for a known reason.
	WhyNoLoad string
}

// Load is the utilisation, or a MIG slice's SM activity.
func (r Reading) Load() (percent float64, known bool) {
	percent, known = r.Values[job.Utilization]
	if !known {
		percent, known = r.Values[job.SMActivity]
	}
	return min(max(percent, 0), 100), known
}

// Add takes a reading, and returns the time that it stands for.
func (g *GPU) Add(r Reading) time.Duration {
	g.addFaults(r)
	g.Unknown = cmp.Or(r.Error, r.WhyNoLoad, g.Unknown)
	if len(r.Values) == 0 {
		return 0
	}
	// The clock may have been set back.
	span := min(max(r.At.Sub(g.SampledAt), 0), sampleSpan)
	g.SampledAt = r.At
	seconds := span.Seconds()
	if load, known := r.Load(); known {
		g.Load.add(load, seconds)
		if load < idleBelow {
			g.IdleSeconds += seconds
		}
	}
	addTo := func(gauge *Gauge, metric job.Metric) {
		if value, known := r.Values[metric]; known {
			gauge.add(value, seconds)
		}
	}
	addTo(&g.Memory, job.Memory)
	addTo(&g.Power, job.Power)
	addTo(&g.PowerThrottle, job.PowerThrottle)
	addTo(&g.ThermalThrottle, job.ThermalThrottle)
	addTo(&g.HardwareThrottle, job.HardwareThrottle)
	return span
}

func (g *GPU) addFaults(r Reading) {
	g.Lost = g.Lost || r.Lost
	if _, isWatched := r.Values[job.XidErrors]; isWatched || len(r.Xids) > 0 {
		g.XidErrors = new(orZero(g.XidErrors) + len(r.Xids))
	}
	if count, isWatched := r.Values[job.ECCUncorrected]; isWatched {
		g.addECC(int(count))
	}
	for _, xid := range r.Xids {
		if len(g.Xids) < maxXids && !slices.Contains(g.Xids, xid) {
			g.Xids = append(g.Xids, xid)
		}
	}
}

// addECC takes the card's own count, which may be some seconds old.
func (g *GPU) addECC(count int) {
	if g.ECCAtStart == nil {
		g.ECCAtStart = &count
	}
	g.ECCUncorrected = new(max(orZero(g.ECCUncorrected), count-*g.ECCAtStart))
}

func orZero(count *int) int {
	if count == nil {
		return 0
	}
	return *count
}

// AsSeries gives a reading that has been added in the terms of a run's usage, where energy and errors count up from the job's start.
func (g *GPU) AsSeries(r Reading) map[job.Metric]float64 {
	values := maps.Clone(r.Values)
	if g.Power.Seconds > 0 {
		values[job.Energy] = g.Power.Sum
	}
	if g.XidErrors != nil {
		values[job.XidErrors] = float64(*g.XidErrors)
	}
	if g.ECCUncorrected != nil {
		values[job.ECCUncorrected] = float64(*g.ECCUncorrected)
	}
	return values
}
