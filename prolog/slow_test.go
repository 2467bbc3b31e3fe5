package prolog

import (
	"context"
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheDriversListNamesTheGPUsWhenNVMLIsTooSlow(t *testing.T) {
	node := nodetest.New(t)
	var wanted gpu.Wanted
	node.ListGPUs = func(ctx context.Context) ([]gpu.Device, error) {
		wanted = gpu.WantedBy(ctx)
		return []gpu.Device{{UUID: "GPU-0", Unasked: true}, {Index: 1, Minor: 1, UUID: "GPU-1", Unasked: true}}, subprocess.ErrNoAnswer
	}
	Run(t.Context(), node.Hook("7", "SLURM_JOB_GPUS=1"))
	manifest := announced(t, node)
	Equal(t, "the GPUs that were asked for", fmt.Sprint(wanted.Positions), "[1]")
	Equal(t, "the GPU", manifest.GPUs[0].UUID, "GPU-1")
	Contains(t, manifest.GPUNote, "no answer", "persistence mode")
	Contains(t, node.Logged(), "not checked for other processes")
}
