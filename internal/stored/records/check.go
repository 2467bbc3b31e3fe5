package records

import (
	"errors"
	"fmt"
	"time"
)

// No real job comes near these limits. A figure beyond one is damage, and would swamp every sum that it entered.
const (
	mostSeconds   = 5 * 365 * 24 * 60 * 60
	mostGPUs      = 4096
	mostCPUs      = 1 << 16
	mostJoules    = 1e13
	mostBytes     = 1 << 60
	mostEvents    = 1 << 40
	mostNameBytes = 1024
	// mostLoad leaves room for the rounding of a mean.
	mostLoad = 100.01
	// latestEnd is in the year 2200, in Unix seconds.
	latestEnd = 7_258_118_400
)

// A line's seconds and energy may go far beyond what its start and end allow, as a clock can be set meanwhile.
const (
	mostStretch  = 10
	spareSeconds = 7 * 24 * 60 * 60
	mostWatts    = 10_000
	spareJoules  = 1e8
)

// checkFigures returns a reason why a line cannot be true.
func (l *Line) checkFigures() error {
	switch {
	case l.Format > Format:
		return fmt.Errorf("it has format %d, which needs a later gpuwrap", l.Format)
	case l.Format < 1:
		return errors.New("it has no format number")
	case l.Job == "":
		return errors.New("it names no job")
	case l.Start.IsZero() || l.End.IsZero():
		return errors.New("it lacks its start or its end")
	case l.End.Before(l.Start):
		return errors.New("it ends before it starts")
	case l.Start.Unix() < 0 || l.End.Unix() > latestEnd || l.End.Unix()-l.Start.Unix() > mostSeconds:
		return fmt.Errorf("no job runs from %s to %s", l.Start.Format(time.DateOnly), l.End.Format(time.DateOnly))
	case l.GPUCount < max(len(l.GPUUsage), 1):
		return fmt.Errorf("its gpu_count cannot be %d", l.GPUCount)
	case max(len(l.Job), len(l.User), len(l.Node), len(l.Cluster), len(l.Partition), len(l.Account)) > mostNameBytes:
		return fmt.Errorf("it has a name of over %d bytes", mostNameBytes)
	}
	var fault outlier
	checkRange(&fault, "gpu_count", &l.GPUCount, mostGPUs)
	checkRange(&fault, "seconds", &l.Seconds, mostSeconds)
	checkRange(&fault, "energy_joules", l.Energy, mostJoules)
	checkRange(&fault, "attempt", &l.Attempt, mostEvents)
	checkRange(&fault, "cpus", l.CPUs, mostCPUs)
	checkRange(&fault, "memory_limit_bytes", l.MemoryLimit, mostBytes)
	checkRange(&fault, "cpu_seconds", l.CPUSeconds, mostCPUs*mostSeconds)
	checkRange(&fault, "cpu_measured_seconds", &l.CPUMeasuredSeconds, mostSeconds)
	checkRange(&fault, "peak_memory_bytes", l.PeakMemory, mostBytes)
	for i := range l.GPUUsage {
		l.GPUUsage[i].checkFigures(&fault)
	}
	if fault.key != "" {
		return fmt.Errorf("its %s cannot be %v", fault.key, fault.figure)
	}
	return l.checkProportions()
}

// checkProportions finds a figure that another line could have, but that this one cannot.
func (l *Line) checkProportions() error {
	elapsed := float64(l.End.Unix() - l.Start.Unix())
	switch {
	case elapsed > 0 && l.Seconds > mostStretch*elapsed+spareSeconds:
		return fmt.Errorf("its seconds cannot be %v, as it ends %.0f seconds after its start", l.Seconds, elapsed)
	case l.Energy != nil && *l.Energy > mostWatts*float64(l.GPUCount)*max(l.Seconds, elapsed)+spareJoules:
		return fmt.Errorf("its energy_joules cannot be %v in so short a time", *l.Energy)
	}
	return nil
}

func (u *GPUUse) checkFigures(fault *outlier) {
	checkRange(fault, "measured_seconds", &u.MeasuredSeconds, mostSeconds)
	checkRange(fault, "mean_load_percent", u.MeanLoad, mostLoad)
	checkRange(fault, "peak_load_percent", u.PeakLoad, mostLoad)
	checkRange(fault, "idle_seconds", u.IdleSeconds, mostSeconds)
	checkRange(fault, "mean_memory_bytes", u.MeanMemory, mostBytes)
	checkRange(fault, "peak_memory_bytes", u.PeakMemory, mostBytes)
	checkRange(fault, "total_memory_bytes", u.TotalMemory, mostBytes)
	if f := u.Faults; f != nil {
		checkRange(fault, "xid_errors", &f.XidErrors, mostEvents)
		checkRange(fault, "ecc_uncorrected", &f.ECCUncorrected, mostEvents)
		checkRange(fault, "power_throttle_seconds", &f.PowerThrottleSeconds, mostSeconds)
		checkRange(fault, "thermal_throttle_seconds", &f.ThermalThrottleSeconds, mostSeconds)
		checkRange(fault, "hardware_throttle_seconds", &f.HardwareThrottleSeconds, mostSeconds)
	}
}

// outlier is a figure that is out of its range.
type outlier struct {
	key    string
	figure float64
}

// checkRange sets fault, unless the figure is unknown or from 0 to most.
func checkRange[N int | int64 | float64](fault *outlier, key string, figure *N, most N) {
	if figure != nil && (*figure < 0 || *figure > most) {
		*fault = outlier{key: key, figure: float64(*figure)}
	}
}
