package nodesampler

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// hostOf watches job 7, whose slurmstepd is this process, on a node with these files in /proc and /sys.
func hostOf(t *testing.T, files map[string]string) *hostWatch {
	node := nodetest.New(t)
	node.StartStep("7")
	if files == nil {
		node.Proc = proc.Host
	} else {
		files["proc/PID/stat"] = Content(t, "/proc/self/stat")
	}
	for name, content := range files {
		WriteFile(t, node.Path(strings.ReplaceAll(name, "PID", fmt.Sprint(os.Getpid()))), content)
	}
	manifest := node.Manifest("7", time.Second)
	manifest.SlurmConf = node.Slurm.Path()
	return newHostWatch(node.Node, manifest, &tally.Host{})
}

func TestTheJobsCgroupIsFoundByItsStep(t *testing.T) {
	for name, jobGroup := range map[string]string{"by its id": "/slurm/job_7", "by a SLUID": "/slurm/sEKNKTV3WPV500"} {
		h := hostOf(t, map[string]string{
			"proc/self/mountinfo":                       "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
			"proc/PID/cgroup":                           "0::" + jobGroup + "/step_0/slurm\n",
			"sys/fs/cgroup/slurm/memory.max":            "500\n",
			"sys/fs/cgroup" + jobGroup + "/cpu.stat":    "usage_usec 2500000\n",
			"sys/fs/cgroup" + jobGroup + "/memory.max":  "1000\n",
			"sys/fs/cgroup" + jobGroup + "/memory.stat": "anon 300\nfile 5000\nshmem 20\n",
		})
		h.look(time.Now(), nil)
		Equal(t, name+": CPU time", h.sums.CPU, 2500*time.Millisecond)
		Equal(t, name+": memory, without cache", h.sums.Peak.Total(), 320)
		Equal(t, name+": the job's own limit", *h.sums.MemoryLimit, 1000)
	}
}

func TestWithoutACgroupTheStepsProcessesAreAddedUp(t *testing.T) {
	const program = `import sys, time
held = b"x" * (64 << 20)
while time.process_time() < 0.3: pass
print("ready", flush=True)
sys.stdin.read()`
	task := exec.Command("python3", "-c", program)
	_, err := task.StdinPipe()
	Must(t, err)
	testbed.Start(t, task).Await("ready")
	h := hostOf(t, nil)
	h.look(time.Now(), nil)
	within(t, "CPU seconds", h.sums.CPU.Seconds(), 0.28, 1000)
	within(t, "MiB", float64(h.sums.Peak.Total()>>20), 64, 100)
	Equal(t, "the limit", h.sums.MemoryLimit, nil)
}

func TestAJobWhoseStepsAreNeverSeenHasNoCPUTime(t *testing.T) {
	h := hostOf(t, nil)
	h.manifest.Job = "8"
	h.look(time.Now(), nil)
	Equal(t, "its CPU time or memory is known", !h.sums.CPUAt.IsZero() || !h.sums.PeakAt.IsZero(), false)
}
