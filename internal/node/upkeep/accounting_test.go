package upkeep

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEnergyIsKnownOnlyFromEveryMeterAtBothEnds(t *testing.T) {
	const unknown = -1
	devices := []gpu.Device{{UUID: "a", Energy: new(150.0)}, {UUID: "b", Energy: new(1030.0)}, {UUID: "meterless"}}
	for name, c := range map[string]struct {
		gpus  []job.GPU
		start map[string]float64
		how   string
		want  float64
	}{
		"two cards":              {[]job.GPU{{UUID: "a"}, {UUID: "b"}}, map[string]float64{"a": 100, "b": 1000}, ByEpilog, 80},
		"two slices of one card": {[]job.GPU{{UUID: "1", Parent: "a"}, {UUID: "2", Parent: "a"}}, map[string]float64{"a": 100}, ByEpilog, 50},
		"no first reading":       {[]job.GPU{{UUID: "a"}, {UUID: "b"}}, map[string]float64{"a": 100}, ByEpilog, unknown},
		"no last reading":        {[]job.GPU{{UUID: "meterless"}}, map[string]float64{"meterless": 0}, ByEpilog, unknown},
		"a reloaded driver":      {[]job.GPU{{UUID: "a"}}, map[string]float64{"a": 900}, ByEpilog, unknown},
		"a missed Epilog":        {[]job.GPU{{UUID: "a"}}, map[string]float64{"a": 100}, "the node was rebooted", unknown},
	} {
		line := accountFor(Ended{job.Manifest{GPUs: c.gpus, StartEnergy: c.start}, c.how}, devices)
		got := float64(unknown)
		if line.Energy != nil {
			got = *line.Energy
		}
		Equal(t, name, got, c.want)
	}
}

func TestALargeJobsLineNamesOnlySomeGPUs(t *testing.T) {
	manifest := job.Manifest{GPUs: make([]job.GPU, 56), StartedAt: time.Unix(0, 0), EndedAt: time.UnixMilli(63200)}
	manifest.GPUs[55].Parent = "a"
	line := forLog(accountFor(Ended{manifest, ByEpilog}, nil))
	Equal(t, "count", line.GPUCount, 56)
	Equal(t, "names", len(line.GPUs), maxNamedGPUs)
	Equal(t, "shared", line.Shared, true)
	Equal(t, "seconds", line.Seconds, 63.2)
}
