package gpu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func uuids(gpus []job.GPU) string {
	var all []string
	for _, gpu := range gpus {
		all = append(all, gpu.UUID)
	}
	return strings.Join(all, ",")
}

// NVML's order is not that of the minor numbers.
var node = []Device{{Index: 0, Minor: 2, UUID: "GPU-a"}, {Index: 1, Minor: 0, UUID: "GPU-b"}, {Index: 2, Minor: 1, UUID: "GPU-c"}}

func TestIdentify(t *testing.T) {
	files := func(minors ...int) (paths []string) {
		for _, minor := range minors {
			paths = append(paths, fmt.Sprint("/dev/nvidia", minor))
		}
		return paths
	}
	for name, c := range map[string]struct {
		position int
		devices  []Device
		gres     slurm.GRES
		want     string
	}{
		"by file":               {0, node, slurm.GRES{Files: files(0, 1, 2)}, "GPU-b"},
		"by file, out of order": {0, node, slurm.GRES{Files: files(1, 0)}, "GPU-c"},
		"detected":              {0, node, slurm.GRES{AutoDetect: true}, "GPU-a"},
		"detected, a subset":    {0, node, slurm.GRES{AutoDetect: true, Files: files(1, 0)}, "GPU-b"},
		"fenced":                {2, node[:1], slurm.GRES{AutoDetect: true}, "GPU-a"},
		"fenced, misnumbered":   {0, node[:1], slurm.GRES{Files: files(0, 1, 2)}, "GPU-a"},
		"beyond the list":       {7, node, slurm.GRES{}, ""},
	} {
		gpus := Allocated(slurm.GPUs{Count: 1, Positions: []int{c.position}})
		note := Identify(gpus, c.devices, c.gres)
		Equal(t, name, uuids(gpus), c.want)
		Equal(t, name+" has a note", note != "", c.want == "")
	}
}

func TestVisible(t *testing.T) {
	Equal(t, "unset", uuids(Visible(node, "", false)), "GPU-a,GPU-b,GPU-c")
	for variable, want := range map[string]string{"": "", "2, 0": "GPU-c,GPU-a", "1,-1,0": "GPU-b", "GPU-c,MIG-x": "GPU-c,MIG-x", "NoDevFiles": ""} {
		Equal(t, variable, uuids(Visible(node, variable, true)), want)
	}
}
