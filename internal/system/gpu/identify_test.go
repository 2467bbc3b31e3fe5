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
	for name, c := range map[string]struct{ variable, want string }{
		"empty":            {"", ""},
		"numbers":          {"2, 0", "GPU-c,GPU-a"},
		"a bad entry":      {"1,-1,0", "GPU-b"},
		"UUIDs":            {"GPU-c,MIG-x", "GPU-c,MIG-x"},
		"Slurm's for none": {"NoDevFiles", ""},
	} {
		Equal(t, name, uuids(Visible(node, c.variable, true)), c.want)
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
	Equal(t, "the note when detected", Identify(gpus, mixed, slurm.GRES{AutoDetect: true}), "")
	Equal(t, "the GPUs when detected", uuids(gpus), "GPU-c,MIG-2")
	Equal(t, "the slice's card", gpus[1].Physical(), "GPU-a")
	Equal(t, "the slice's instance", *gpus[1].Instance, 2)

	files := []string{
		"/dev/nvidia3,/dev/nvidia-caps/nvidia-cap426,/dev/nvidia-caps/nvidia-cap427",
		"/dev/nvidia3,/dev/nvidia-caps/nvidia-cap490",
		"/dev/nvidia2",
	}
	gpus = Allocated(slurm.GPUs{Count: 3, Positions: []int{0, 1, 2}})
	Equal(t, "the note by files", Identify(gpus, mixed, slurm.GRES{Files: files}), "")
	Equal(t, "the GPUs by files", uuids(gpus), "MIG-2,MIG-9,GPU-d")
}

func TestFromManifest(t *testing.T) {
	known := []job.GPU{{Position: new(2), UUID: "GPU-c"}, {Position: new(3), UUID: "MIG-x"}, {Position: new(4)}}
	for name, c := range map[string]struct {
		gpu      job.GPU
		want     string
		complete bool
	}{
		"by number":                    {job.GPU{Position: new(2), Shared: true}, "GPU-c", true},
		"by UUID, whatever its number": {job.GPU{Position: new(2), UUID: "MIG-x"}, "MIG-x", true},
		"the Prolog had no UUID":       {job.GPU{Position: new(4)}, "", false},
		"not in the manifest":          {job.GPU{Position: new(0)}, "", false},
	} {
		gpus := []job.GPU{c.gpu}
		Equal(t, name+": complete", FromManifest(gpus, known), c.complete)
		Equal(t, name+": UUID", gpus[0].UUID, c.want)
		Equal(t, name+": shared", gpus[0].Shared, c.gpu.Shared)
	}
}
