package cluster

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// withSimGPU has the user's probes start the real CUDA driver library, and run a
// kernel in each range. n1 traces with nsys 2025.3, and n2 with 2025.6.
func (u *user) withSimGPU() *user {
	Need(u.t, SimGPU() != "", "the simulated GPU")
	WriteFile(u.t, u.path("train.py"), Content(u.t, InCheckout("test/simgpu/train.py")))
	WriteFile(u.t, u.path("nsys"), fmt.Sprintf("#!/bin/sh\n[ $(hostname) = n1 ] && exec %s \"$@\"\nexec %s \"$@\"\n", Nsys("2025.3"), Nsys("2025.6")))
	other := *u
	other.env = []string{"PROBE_CUDA=1", "LD_LIBRARY_PATH=" + SimGPU() + "/lib", "PYTHONPATH=" + SimGPU() + "/python", "GPUWRAP_NSYS=" + u.work + "/nsys"}
	return &other
}

func TestTrainingOnOneCPUKeepsEveryKernelHoweverItEnds(t *testing.T) {
	u := logIn(t).withSimGPU()
	for ending, status := range map[string]string{"exit": "0", "_exit": "3", "raise": "1", "SIGKILL": "137", "SIGSEGV": "139", "wait": "143"} {
		b := u.sbatch("-N2 --gres=gpu:1", "srun -c1 --gres=gpu:1 gpuwrap -- python3 train.py "+ending)
		if ending == "wait" {
			b.await("idle\n", 2).run("scancel " + b.id)
		}
		r := b.finish()
		Equal(t, "statuses after "+ending, endings(r), status+" "+status)
		Equal(t, "traces after "+ending, Verdicts(r), "complete complete")
		for _, trace := range r.Traces {
			Equal(t, "kernels on "+trace.Node+" after "+ending, trace.Kernels, 400)
			Equal(t, "copies on "+trace.Node+" after "+ending, trace.Copies, 50)
		}
		want := "failed input-starved"
		if ending == "exit" || ending == "wait" {
			want = "input-starved"
		}
		Equal(t, "the warnings after "+ending, warningsOf(r), want)
	}
}

func TestCUDAProcessesThatFitTheLimitStillFit(t *testing.T) {
	u := logIn(t).withSimGPU()
	needCgroups(t)
	const three = "for i in 1 2 3; do probe ranges 100 hold 300 touch held-$SLURMD_NODENAME-$i idle go-$SLURMD_NODENAME & done; " +
		"for i in 1 2 3; do until [ -e held-$SLURMD_NODENAME-$i ]; do sleep 0.1; done; done; touch go-$SLURMD_NODENAME; wait"
	r := u.sbatch("-N2 --mem=1400M --gres=gpu:1", "srun gpuwrap -- sh -c '"+three+"'").finish()
	Equal(t, "statuses", endings(r), "0 0")
	Equal(t, "OOM kills", *r.Tasks[0].OOMKills+*r.Tasks[1].OOMKills, 0)
	Equal(t, "traces", Verdicts(r), "complete complete")
	Equal(t, "kernels", r.Totals.Kernels, 600)
}

func TestProcessesBeyondTheMemoryLimitRunUntraced(t *testing.T) {
	u := logIn(t).withSimGPU()
	needCgroups(t)
	// With nsys in them all, these would take twice the limit.
	b := u.sbatch("-w n1 --mem=400M --gres=gpu:1", "srun gpuwrap -- sh -c 'for i in $(seq 24); do probe ranges 1 say up idle go & done; wait'")
	b.await("up\n", 24).touch("go")
	r := b.finish()
	Equal(t, "status", endings(r), "0")
	Equal(t, "OOM kills", *r.Tasks[0].OOMKills, 0)
	Equal(t, "trace", Verdicts(r), "partial:memory-limit")
	Equal(t, "processes that are traced or named", int(r.Totals.Kernels)+len(r.Traces[0].Absent), 24)
	Equal(t, "warnings", strings.Count(b.output(), "runs untraced: the job's memory limit"), 1)
}

func TestAllocatingAtStartUpLosesNothing(t *testing.T) {
	u := logIn(t).withSimGPU()
	needCgroups(t)
	r := u.sbatch("-N2 --mem=1200M --gres=gpu:1", "srun gpuwrap -- probe ranges 100 sleep 600 grab 600 ranges 300 tick 500").finish()
	Equal(t, "traces", Verdicts(r), "complete complete")
	Equal(t, "kernels against ranges", r.Totals.Kernels, r.Totals.NVTXRanges)
	Equal(t, "all that followed is there", r.Totals.Kernels > 800, true)
}
