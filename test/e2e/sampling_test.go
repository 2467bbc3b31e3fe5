package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// knows selects a record that has figures of this metric for its first GPU.
func knows(metric job.Metric) func(*job.Run) bool {
	return func(run *job.Run) bool { return len(run.GPUUsage) > 0 && run.GPUUsage[0].Stats[metric].Known > 0 }
}

func TestSamplesSurviveSIGKILL(t *testing.T) {
	t.Parallel()
	u := newUser(t).withGPU(Hopper)
	p := u.gpuwrap("--profile=off -- probe hold 30 await never")
	u.awaitRun("GPM's figures", knows(job.SMActivity))
	u.withGPU(Hopper, "set xid 79", "set reasons 32", "set used 4096")
	u.awaitRun("the Xid", func(run *job.Run) bool { return run.GPUUsage[0].Stats[job.XidErrors].Peak > 0 })
	Must(t, p.Process.Kill())
	u.touch("never")
	u.leavesNothing()

	r := u.report()
	gpu := r.GPUs[0]
	for metric, want := range map[job.Metric]float64{
		job.Utilization:     80,
		job.Power:           400,
		job.Temperature:     61,
		job.SMActivity:      75,
		job.TensorActivity:  40,
		job.DRAMActivity:    25,
		job.ThermalThrottle: 100,
		job.PowerThrottle:   0,
		job.ECCUncorrected:  0,
		job.Memory:          4 << 30,
	} {
		Equal(t, fmt.Sprint("the peak of ", metric), gpu.Stats[metric].Peak, want)
	}
	Equal(t, "the peak of energy is at least 400", gpu.Stats[job.Energy].Peak >= 400, true)
	Equal(t, "Xids", fmt.Sprint(gpu.Xids), "[79]")
	Equal(t, "the source of the activity", gpu.ActivityFrom, "gpm")
	Contains(t, Findings(r), "gpu-errors")
	set, err := series.Read(u.archived(job.SeriesFile)[0])
	Must(t, err)
	Equal(t, "the task's memory is in the series", set[series.Task].Stats()[job.Memory].Peak > 30<<20, true)
	Equal(t, "the GPU has several points", len(set["GPU-stub"].Points) >= 3, true)
}

func TestAFailingGPUCostsTheJobAndTheOthersNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t).withGPU(Hopper, secondGPU, "set stuck 1")
	p := u.gpuwrap("--profile=off -- probe await go exit 3")
	run := u.awaitRun("the healthy GPU", knows(job.SMActivity))
	Equal(t, "figures of the stuck GPU", len(run.GPUUsage[1].Stats), 0)
	u.withGPU("set crash 1")
	u.awaitRun("the crash", func(run *job.Run) bool { return strings.Contains(run.GPUUsage[0].Note, "the sampler ended") })
	u.touch("go")
	p.Exits(3)
	u.leavesNothing()
}

func TestTasksThatShareAGPUElectOneSamplerAndOneCollector(t *testing.T) {
	t.Parallel()
	Need(t, anyNsys() != "", "nsys")
	n := newNode(t).job(70, "0", "SLURM_STEP_ID=0", "SLURM_STEP_GPUS=0", "SLURM_NTASKS=2", "GPUWRAP_PROFILE=counters")
	n.withGPU(Hopper)
	start := func(task string) *Process {
		nsys := WriteFile(t, n.path("nsys"+task), CountingNsys(anyNsys()))
		return n.with("SLURM_PROCID="+task).gpuwrap("--nsys", nsys, "--", "probe", "say", "up", "await", task).Await("up")
	}
	first := start("0")
	n.awaitRun("the first task's samples", knows(job.Utilization))
	second := start("1")
	n.awaitRun("the second task to have run for a second", func(run *job.Run) bool { return run.Task == 1 && run.Elapsed() > time.Second })
	Equal(t, "samplers", strings.Count(fmt.Sprint(n.leftovers()), "gpuwrap-gpu"), 1)
	n.touch("0")
	first.Exits(0)
	n.awaitRun("the second task to take over", knows(job.Utilization))
	n.touch("1")
	second.Exits(0)
	r := n.report("70")
	Equal(t, "the first task collects the counters", r.Tasks[0].Counters.Collected, true)
	Equal(t, "the second leaves them to it", r.Tasks[1].Counters.ByOtherTask, true)
	Equal(t, "GPUs", len(r.GPUs), 1)
	Equal(t, "requests", strings.Count(Content(t, n.path("counters")), "\n"), 1)
}
