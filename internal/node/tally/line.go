package tally

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	// maxReason keeps a line short.
	maxReason = 100
	// A figure is partial if it is missing for more than slackSeconds and missingShare of the job.
	slackSeconds = 5
	missingShare = 0.2
)

func isPartial(measuredSeconds, seconds float64) bool {
	return measuredSeconds <= 0 || seconds-measuredSeconds > max(slackSeconds, missingShare*seconds)
}

// AddLastECC takes what NVML shows the Epilog. An uncorrected error ends most jobs before the sampler has counted it.
func (j *Job) AddLastECC(manifest job.Manifest, devices []gpu.Device) {
	for _, g := range manifest.GPUs {
		if count, known := gpu.ECCOf(devices, g.Physical()); known && j.GPU(g.UUID).ECCAtStart != nil {
			j.GPU(g.UUID).addECC(count)
		}
	}
}

// FillIn adds the job's use to its line. whyUnseen is "" unless the sampler has never seen the job.
func (j *Job) FillIn(line *records.Line, manifest job.Manifest, whyUnseen string) {
	line.GPUUsage = nil
	for _, g := range manifest.GPUs {
		sums := cmp.Or(j.GPUs[g.UUID], &GPU{})
		use := sums.use(g)
		if isPartial(sums.Load.Seconds, line.Seconds) {
			use.Unknown = text.Clip(cmp.Or(whyUnseen, sums.whyMissing(g, manifest)), maxReason)
		}
		line.GPUUsage = append(line.GPUUsage, use)
	}
	host := j.Host
	line.MemoryLimit = host.MemoryLimit
	if host.Measured > 0 {
		line.CPUSeconds = new(rounded(host.CPU.Seconds()))
		line.CPUMeasuredSeconds = rounded(host.Measured.Seconds())
	}
	if !host.PeakAt.IsZero() {
		line.PeakMemory = new(host.Peak.Total())
	}
	switch {
	case line.PeakMemory == nil:
		line.Unknown = cmp.Or(whyUnseen, "the sampler saw none of the job's steps")
	case isPartial(host.Measured.Seconds(), line.Seconds):
		line.Unknown = "the sampler missed part of the job, or its steps were too short for it"
	}
}

func (g *GPU) use(described job.GPU) records.GPUUse {
	model, _, _ := strings.Cut(described.Name, " MIG")
	use := records.GPUUse{Model: text.Clip(model, 64), Minor: described.Minor, Shared: described.Shared}
	if described.Parent != "" {
		use.MIG = text.Clip(cmp.Or(described.Profile, "unknown"), 32)
	}
	if described.MemoryBytes > 0 {
		use.TotalMemory = &described.MemoryBytes
	}
	if g.Load.Seconds > 0 {
		use.MeasuredSeconds = rounded(g.Load.Seconds)
		use.MeanLoad = new(rounded(g.Load.Mean()))
		use.PeakLoad = new(rounded(g.Load.Peak))
		use.IdleSeconds = new(rounded(g.IdleSeconds))
	}
	if g.Memory.Seconds > 0 {
		use.MeanMemory = new(int64(math.Round(g.Memory.Mean())))
		use.PeakMemory = new(int64(g.Memory.Peak))
	}
	use.Faults = g.faults(described)
	return use
}

// faults is nil if nothing went wrong, or if the GPU was never sampled.
func (g *GPU) faults(described job.GPU) *records.Faults {
	faults := records.Faults{
		XidErrors:               orZero(g.XidErrors),
		Xids:                    slices.Sorted(slices.Values(g.Xids)),
		ECCUncorrected:          orZero(g.ECCUncorrected),
		Lost:                    g.Lost || described.Lost,
		PowerThrottleSeconds:    rounded(g.PowerThrottle.Sum / 100),
		ThermalThrottleSeconds:  rounded(g.ThermalThrottle.Sum / 100),
		HardwareThrottleSeconds: rounded(g.HardwareThrottle.Sum / 100),
	}
	if g.Memory.Seconds > 0 {
		faults.Unwatched = g.unwatched()
	}
	throttled := faults.PowerThrottleSeconds + faults.ThermalThrottleSeconds + faults.HardwareThrottleSeconds
	if faults.XidErrors+faults.ECCUncorrected+len(faults.Unwatched) == 0 && !faults.Lost && throttled == 0 {
		return nil
	}
	return &faults
}

func (g *GPU) unwatched() (kinds []string) {
	if g.XidErrors == nil {
		kinds = append(kinds, "xids")
	}
	if g.ECCUncorrected == nil {
		kinds = append(kinds, "ecc")
	}
	if g.PowerThrottle.Seconds == 0 {
		kinds = append(kinds, "throttling")
	}
	return kinds
}

// whyMissing is for a GPU whose load is unknown for all of the time, or much of it.
func (g *GPU) whyMissing(described job.GPU, manifest job.Manifest) string {
	switch {
	case described.UUID == "":
		return cmp.Or(manifest.GPUNote, "the Prolog could not name the GPU")
	case g.Unknown != "":
		return g.Unknown
	case g.Load.Seconds > 0:
		return "the sampler, or NVML, was silent for part of the job"
	}
	return "the job ended before NVML answered"
}

func rounded(value float64) float64 { return math.Round(value*10) / 10 }
