package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// ampere follows a "gpu" line, and gives that GPU activity that only DCGM measures.
var ampere = strings.Replace(Hopper, "set gpm 1", "hostengine", 1)

// coldNode has four GPUs, which the driver takes too long to start all at once.
const coldNode = Hopper + `cold 1200
gpu GPU-1 1 /dev/null Stub GPU
set load 10
gpu GPU-2 2 /dev/null Stub GPU
set load 20
gpu GPU-3 3 /dev/null Stub GPU
set load 30`

func (u *user) withDCGM() *user {
	return u.with("LD_LIBRARY_PATH=" + prefix + "/lib:" + prefix + "/lib/dcgm4")
}

func TestActivityComesThroughDCGMDespiteALibrarysChatter(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	u := newUser(t).withGPU(ampere, "chatter").withDCGM()
	p := u.gpuwrap("--profile=off -- probe await go")
	u.awaitRun("DCGM's figures", knows(job.SMActivity))
	u.touch("go")
	p.Exits(0)
	gpu := u.report().GPUs[0]
	Equal(t, "the SM activity", gpu.Stats[job.SMActivity].Mean, 75)
	Equal(t, "its source", gpu.ActivityFrom, "dcgm")
	Equal(t, "what is said of the first blank", gpu.Unknown[job.SMActivity], "")
}

func TestTheExportersFieldsAreOnlyRead(t *testing.T) {
	t.Parallel()
	u := newUser(t).withGPU(ampere, "exporter 2").withDCGM()
	p := u.gpuwrap("--profile=off -- probe await go")
	u.awaitRun("the exporter's figures", knows(job.TensorActivity))
	u.touch("go")
	p.Exits(0)
	Equal(t, "the watches", Content(t, u.path("nvml.watches")), "1002 2000\n")
}

func TestOnlyTheJobsColdGPUIsStarted(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	n := newNode(t).job(7, "2")
	n.withGPU(coldNode)
	n.hook("prolog")
	manifest, err := spool.Announced(n.path("state"), "7")
	Must(t, err)
	Equal(t, "the Prolog's GPU", manifest.GPUs[0].UUID, "GPU-2")
	p := n.gpuwrap("--profile=off -- probe await go")
	n.awaitRun("figures", knows(job.Utilization))
	n.touch("go")
	p.Exits(0)
	Equal(t, "the GPUs started by the Prolog and the sampler", Content(t, n.path("nvml.started")), "GPU-2\nGPU-2\n")
}

func TestALateAnswerOfNVMLIsWaitedForBesideTheWorkload(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	n := newNode(t).job(7, "2")
	n.withGPU(coldNode, "eager")
	p := n.gpuwrap("--profile=off -- probe await go")
	n.awaitRun("figures", knows(job.Utilization))
	n.touch("go")
	p.Exits(0)
	r := n.report("7")
	Equal(t, "the note", r.Tasks[0].GPUNote, "")
	Equal(t, "the GPU", r.GPUs[0].UUID, "GPU-2")
	Equal(t, "its load", r.GPUs[0].Stats[job.Utilization].Mean, 20)
	n.leavesNothing()
}

func TestDoctorNamesPersistenceMode(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	n := newNode(t)
	n.withGPU(coldNode)
	said := n.shell("gpuwrap doctor || true").Exits(0).Out.String()
	Contains(t, said, "persistence mode is off", "nvidia-persistenced")
	Equal(t, "it blames a GPU", strings.Contains(said, "failed GPU"), false)
}

func TestSamplingGoesOnAfterTheJobsSIGTERM(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	u := newUser(t).withGPU(Hopper)
	p := u.gpuwrap("--profile=off -- probe await go")
	u.awaitRun("figures", knows(job.Utilization))
	sampler := samplerBelow(t, p.Process.Pid)
	Must(t, syscall.Kill(sampler, syscall.SIGTERM))
	u.withGPU(Hopper, "set load 90")
	run := u.awaitRun("later figures", func(run *job.Run) bool { return run.GPUUsage[0].Stats[job.Utilization].Peak == 90 })
	Equal(t, "the note", run.GPUUsage[0].Note, "")
	Equal(t, "the sampler", samplerBelow(t, p.Process.Pid), sampler)
	u.touch("go")
	p.Exits(0)
}

func samplerBelow(t *testing.T, wrapper int) int {
	for _, pid := range proc.Host.All() {
		stat, err := proc.Host.Stat(pid)
		if err == nil && stat.Parent == wrapper && proc.Host.Name(pid) == "gpuwrap-gpu" {
			return pid
		}
	}
	t.Fatal("no sampler is running")
	return 0
}
