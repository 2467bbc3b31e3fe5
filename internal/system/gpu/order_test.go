package gpu

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func gresOf(t *testing.T, gresConf string) slurm.GRES {
	dir := Tree(t, map[string]string{"slurm.conf": "", "gres.conf": gresConf})
	return slurm.Env(Getenv("SLURM_CONF=" + dir + "/slurm.conf")).FindConf().GRES("n1")
}

func TestEachDetectorHasItsOrder(t *testing.T) {
	inOrder := []Device{{UUID: "GPU-a"}, {Index: 1, Minor: 2, UUID: "GPU-b"}, {Index: 2, Minor: 1, UUID: "GPU-c"}}
	many := []Device{{Minor: 10, UUID: "GPU-a"}, {Index: 1, Minor: 9, UUID: "GPU-b"}, {Index: 2, Minor: 2, UUID: "GPU-c"}}
	for name, c := range map[string]struct {
		conf    string
		devices []Device
		want    string
	}{
		"nvml":                     {"AutoDetect=nvml", node, "GPU-a,GPU-b"},
		"nvidia":                   {"AutoDetect=NVIDIA", node, "GPU-b,GPU-c"},
		"nvidia, with files":       {"AutoDetect=nvidia\nName=gpu File=/dev/nvidia2\nName=gpu File=/dev/nvidia0", node, "GPU-b,GPU-a"},
		"nvidia, past nine":        {"AutoDetect=nvidia\nName=gpu File=/dev/nvidia[2,9,10]", many, "GPU-c,GPU-b"},
		"nvidia, with some hidden": {"AutoDetect=nvidia", many, ","},
		"the node's own, first":    {"NodeName=n1 AutoDetect=nvidia\nAutoDetect=nvml", node, "GPU-b,GPU-c"},
		"another node's":           {"AutoDetect=nvml\nNodeName=n2 AutoDetect=nvidia", node, "GPU-a,GPU-b"},
		"in line, with no node":    {"Name=gpu AutoDetect=nvml File=/dev/nvidia[0-2]", node, "GPU-b,GPU-c"},
		"full, where both agree":   {"AutoDetect=full", inOrder, "GPU-a,"},
	} {
		gpus := Allocated(slurm.GPUs{Count: 2, Positions: []int{0, 1}})
		Identify(gpus, c.devices, gresOf(t, c.conf))
		Equal(t, name, uuids(gpus), c.want)
	}
}

func TestThePrologsUUIDsOutrankAnyOrder(t *testing.T) {
	given, err := slurm.Env(Getenv("SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=GPU-c")).JobGPUs()
	Must(t, err)
	manifest := Allocated(given)
	Identify(manifest, node, gresOf(t, "AutoDetect=full"))
	Equal(t, "the Prolog's index", *manifest[0].Index, 2)
	task := Allocated(slurm.GPUs{Count: 1, Positions: []int{0}})
	FromManifest(task, manifest)
	Equal(t, "the task's GPU, which Slurm gives it by number", uuids(task), "GPU-c")
}

func TestAManifestDoesNotUndoWhatNVMLHasSaidSince(t *testing.T) {
	for name, known := range map[string]job.GPU{
		"a UUID alone":   {Position: new(0), UUID: "GPU-a"},
		"a number alone": {Position: new(0)},
	} {
		gpus := []job.GPU{{Position: new(0), UUID: "GPU-a", MemoryBytes: 80}}
		FromManifest(gpus, []job.GPU{known})
		Equal(t, "the memory, with "+name, gpus[0].MemoryBytes, 80)
	}
}
