package gpu

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestALostGPUIsLaidOnlyAtItsOwnersDoor(t *testing.T) {
	devices := []Device{{UUID: "GPU-a"}, {Index: 1, Minor: -1, Lost: true}}
	files := slurm.GRES{Files: []string{"/dev/nvidia0", "/dev/nvidia1"}}
	for _, c := range []struct {
		name   string
		given  job.GPU
		gres   slurm.GRES
		isLost bool
	}{
		{"the healthy one's number", job.GPU{Position: new(0)}, files, false},
		{"the lost one's number", job.GPU{Position: new(1)}, files, true},
		{"the lost one's number, in NVML's order", job.GPU{Position: new(1)}, slurm.GRES{AutoDetect: true}, true},
		{"the healthy one's UUID", job.GPU{UUID: "GPU-a"}, files, false},
		{"a UUID that NVML no longer shows", job.GPU{UUID: "GPU-b"}, files, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			gpus := []job.GPU{c.given}
			Identify(gpus, devices, c.gres)
			Equal(t, "its being lost", gpus[0].Lost, c.isLost)
		})
	}
}
