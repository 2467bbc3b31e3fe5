package gpu

import (
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestProfileName(t *testing.T) {
	for want, c := range map[string]struct {
		gpuSlices, computeSlices int
		mib, cardMiB             int64
	}{
		"1g.5gb":     {1, 1, 4864, 40960},
		"3g.40gb":    {3, 3, 40448, 81559},
		"7g.80gb":    {7, 7, 80896, 81920},
		"1c.2g.20gb": {2, 1, 19968, 81920},
		"1g.6gb":     {1, 1, 5952, 24576},
		"1g.10gb":    {1, 1, 9728, 0},
	} {
		Equal(t, "name", ProfileName(c.gpuSlices, c.computeSlices, c.mib<<20, c.cardMiB<<20), want)
	}
}

func TestAllHaveGPM(t *testing.T) {
	Equal(t, "all", AllHaveGPM([]Device{{GPM: true}, {GPM: true}}), true)
	Equal(t, "some", AllHaveGPM([]Device{{GPM: true}, {}}), false)
	Equal(t, "no GPU is known", AllHaveGPM(nil), false)
}

func TestEnergyOf(t *testing.T) {
	devices := []Device{{UUID: "GPU-a"}, {UUID: "GPU-b", Energy: new(5.0)}}
	joules, _ := EnergyOf(devices, "GPU-b")
	Equal(t, "a card with a meter", joules, 5)
	_, known := EnergyOf(devices, "GPU-a")
	Equal(t, "a card without one is known", known, false)
}
