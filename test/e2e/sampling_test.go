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
	gpu, peaks := r.GPUs[0], ""
	for _, metric := range []job.Metric{job.Utilization, job.Power, job.Temperature, job.SMActivity, job.TensorActivity, job.DRAMActivity, job.ThermalThrottle, job.PowerThrottle, job.ECCUncorrected} {
		peaks += fmt.Sprint(gpu.Stats[metric].Peak, " ")
	}
	Equal(t, "peaks", peaks, "80 400 61 75 40 25 100 0 0 ")
	Equal(t, "the rest", fmt.Sprint(gpu.Xids, gpu.ActivityFrom, gpu.Stats[job.Memory].Peak == 4<<30, gpu.Stats[job.Energy].Peak >= 400), "[79]gpmtrue true")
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
		return n.with("SLURM_PROCID="+task).gpuwrap("--nsys", WriteFile(t, n.path("nsys"+task), CountingNsys(anyNsys())), "--", "probe", "say", "up", "await", task).Await("up")
	}
	first := start("0")
	n.awaitRun("the first task's samples", knows(job.Utilization))
	second := start("1")
	n.awaitRun("the second task to sample itself", func(run *job.Run) bool { return run.Task == 1 && run.Elapsed() > time.Second })
	Equal(t, "samplers", strings.Count(fmt.Sprint(n.leftovers()), "gpuwrap-gpu"), 1)
	n.touch("0")
	first.Exits(0)
	n.awaitRun("the second task to take over", knows(job.Utilization))
	n.touch("1")
	second.Exits(0)
	r := n.report("70")
	Equal(t, "collectors", fmt.Sprint(r.Tasks[0].Counters.Collected, r.Tasks[1].Counters.ByOtherTask, len(r.GPUs)), "true true 1")
	Equal(t, "requests", strings.Count(Content(t, n.path("counters")), "\n"), 1)
}
