package gpu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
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

func TestIdentifyOnAMixedNode(t *testing.T) {
	const table = "config 1\ngpu3/gi9/access 489\ngpu3/gi9/ci0/access 490\ngpu3/gi2/ci0/access 427\n"
	slice := func(uuid string, instance int) Device {
		return Device{Minor: 3, UUID: uuid, Parent: "GPU-a", Instance: instance, CapFile: CapFile(table, 3, instance, 0)}
	}
	mixed := []Device{
		{Minor: 3, UUID: "GPU-a", MIG: true, Slices: []Device{slice("MIG-9", 9), slice("MIG-2", 2)}},
		{Index: 1, Minor: 1, UUID: "GPU-b"}, {Index: 2, Minor: 0, UUID: "GPU-c"}, {Index: 3, Minor: 2, UUID: "GPU-d"},
	}
	gpus := Allocated(slurm.GPUs{Count: 2, Positions: []int{1, 4}, UUIDs: []string{"", "MIG-2"}})
	Equal(t, "detected", Identify(gpus, mixed, slurm.GRES{AutoDetect: true})+uuids(gpus), "GPU-c,MIG-2")
	Equal(t, "the slice's card and instance", fmt.Sprint(gpus[1].Physical(), *gpus[1].Instance), "GPU-a2")

	files := []string{"/dev/nvidia3,/dev/nvidia-caps/nvidia-cap426,/dev/nvidia-caps/nvidia-cap427", "/dev/nvidia3,/dev/nvidia-caps/nvidia-cap490", "/dev/nvidia2"}
	gpus = Allocated(slurm.GPUs{Count: 3, Positions: []int{0, 1, 2}})
	Equal(t, "by files", Identify(gpus, mixed, slurm.GRES{Files: files})+uuids(gpus), "MIG-2,MIG-9,GPU-d")
}

func TestProfileNames(t *testing.T) {
	for want, c := range map[string][4]int{
		"1g.5gb": {1, 1, 4864, 40960}, "3g.40gb": {3, 3, 40448, 81559}, "7g.80gb": {7, 7, 80896, 81920},
		"1c.2g.20gb": {2, 1, 19968, 81920}, "1g.6gb": {1, 1, 5952, 24576}, "1g.10gb": {1, 1, 9728, 0},
	} {
		Equal(t, "name", ProfileName(c[0], c[1], int64(c[2])<<20, int64(c[3])<<20), want)
	}
}
