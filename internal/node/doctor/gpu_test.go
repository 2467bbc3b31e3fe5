package doctor

import (
	"context"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

func TestASlowNVMLIsNotBlamedOnTheHardware(t *testing.T) {
	silentWith := func(cards int) func(*site) {
		return func(s *site) {
			s.ListGPUs = func(context.Context) ([]gpu.Device, error) { return make([]gpu.Device, cards), subprocess.ErrNoAnswer }
		}
	}
	testCheck(t, "nvml", []checkCase{
		{"a cold GPU", func(s *site) { s.Devices[0].StartTime = 2 * time.Second }, Warning, "persistence mode is off"},
		{"one that was not asked", func(s *site) { s.Devices[1] = gpu.Device{Index: 1, Unasked: true} }, OK, "2 GPUs"},
		{"too many to start in time", silentWith(8), Problem, "too slow: nvidia-persistenced is not running"},
		{"too few for that", silentWith(1), Problem, "NVML hangs, or is very slow"},
		{"the daemon runs", func(s *site) {
			silentWith(8)(s)
			s.write("run/nvidia-persistenced/socket", "")
		}, Problem, "NVML hangs: no answer"},
	})
}
