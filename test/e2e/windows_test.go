package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestDelayAndDurationNeverEndTheJob(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("--delay 2s --duration 4s -- probe range early 1 await closed range late 1 exit 3")
		u.awaitRun("the window to close", closed(0))
		u.touch("closed")
		p.Exits(3)
		r := u.report()
		Equal(t, "traces", Verdicts(r), "complete")
		Equal(t, "kinds", kinds(r), "timed")
		Equal(t, "ranges", rangeNames(r), "step")
	})
}

func TestNamedRangeOpensTheWindow(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		u.gpuwrap("--range nvtx:epoch -- probe range early 1 range epoch 300 range late 1 sleep 200 exit 3").Exits(3)
		r := u.report()
		Equal(t, "traces", Verdicts(r), "complete")
		Equal(t, "kinds", kinds(r), "range")
		Equal(t, "ranges", rangeNames(r), "epoch")
	})
}

func TestCUDAProfilerStartOpensTheWindow(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("--range cuda -- probe ranges 3 profiler 1 ranges 20 profiler 0 ranges 5 exit 3").Exits(3)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		u.holds(r, 20)
	})
}

func TestWindowsThatNeverOpenAreExplained(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.with("PROBE_CUDA=")
		for flag, want := range map[string]string{
			"--range=cuda": "missing:range-never-opened", "--range=nvtx:absent": "missing:range-never-opened",
			"--delay=1h": "missing:ended-before-window", "--nsys-arg=--trace=cuda": "empty:no-cuda-process",
		} {
			u.gpuwrap(flag + " -- probe ranges 2").Exits(0)
			Equal(t, "trace with "+flag, Verdicts(u.report()), want)
		}
	})
}

func TestStartWindowCountsFromTheFirstKernel(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		// There is no NVML. The first probe only calls cuInit, and outlasts the window's length.
		p := u.with("GPUWRAP_START_WINDOW=1s", "GPUWRAP_STEADY_WINDOW=0").gpuwrap("-- sh -c", "probe sleep 2000; probe ranges 30 idle closed ranges 5")
		u.awaitRun("the window to close", closed(0))
		u.touch("closed")
		p.Exits(0)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		u.holds(r, 30)
	})
}

func TestDefaultWindowsFollowTheWorkAndTheLoad(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.withGPU("load 80").with("PROBE_CUDA=", "GPUWRAP_PROFILE=auto", "GPUWRAP_START_WINDOW=1s", "GPUWRAP_STEADY_WINDOW=1s")
		p := u.with("RANK=5").gpuwrap("-- probe range import 2500 cuda await done")
		run := u.awaitRun("the second window", closed(1))
		windows := run.Tracing.Windows
		cuda := run.Tracing.Processes[0]
		Equal(t, "the CUDA process", cuda.Name, "probe")
		Equal(t, "its rank", *cuda.Rank, 5)
		if windows[0].ClosedAt.Sub(cuda.FirstAt) < time.Second || windows[1].OpenedAt.Sub(run.StartedAt) < 9*time.Second {
			t.Errorf("a window came too early: %+v, CUDA at %v", windows, cuda.FirstAt)
		}
		Equal(t, "reports made beside the workload", len(u.archived("*.nsys-rep")), 0)
		Contains(t, rangeNames(u.report()), "import step")
		u.touch("done")
		p.Exits(0)
		Equal(t, "kinds", kinds(u.report()), "start steady")
	})
}

func TestSteadyWindowIsRetakenWhenTheLoadChanges(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.withGPU("load 2").with("GPUWRAP_START_WINDOW=1s", "GPUWRAP_STEADY_WINDOW=1s")
		program := WriteFile(t, u.path("phases.py"), `import os, time, simgpu
simgpu.init()
while not os.path.exists("warm"):
    simgpu.kernel(seconds=0.001)
    time.sleep(0.05)
while not os.path.exists("done"):
    for _ in range(20):
        simgpu.launch(seconds=0.005)
    simgpu.synchronize()`)
		p := u.gpuwrap("-- python3", program)
		u.awaitRun("a steady window of the first phase", closed(1))
		Equal(t, "findings on the first phase", Findings(u.report()), "input-starved")
		u.touch("warm")
		u.withGPU("load 95")
		u.awaitRun("another", closed(2))
		u.touch("done")
		p.Exits(0)
		r := u.report()
		Equal(t, "kinds", kinds(r), "start steady steady")
		Equal(t, "it finds the input starved", strings.Contains(Findings(r), "input-starved"), false)
		Equal(t, "the last window is atypical", r.Traces[2].Atypical, false)
	})
}

// A default window is a sample, and one that the user chose has been cut short.
func TestEightWorkersShareOneBound(t *testing.T) {
	for flags, want := range map[string]string{"--quiet": "complete", "--duration=1h": "partial:size-limit"} {
		t.Run(want, func(t *testing.T) {
			onEachSimGPU(t, func(t *testing.T, u *user) {
				p := u.with("GPUWRAP_WINDOW_SIZE=8M").gpuwrap(flags+" -- sh -c",
					"for i in 1 2 3 4 5 6 7 8; do probe ranges 3000 await closed & done; wait; probe range late 1 exit 3")
				u.awaitRun("the window to close", closed(0))
				u.touch("closed")
				p.Exits(3)
				r := u.report()
				Equal(t, "trace", Verdicts(r), want)
				Equal(t, "it is marked as filled", r.Traces[0].Filled, want == "complete")
				Equal(t, "ranges", rangeNames(r), "step")
			})
		})
	}
}

func TestCaptureTakesFurtherWindows(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe ranges 1 say up await done").Await("up")
		id := u.awaitRun("a record", func(*job.Run) bool { return true }).JobID()
		Contains(t, u.gpuwrap("capture", id, "--duration=500ms").Exits(0).Out.String(), "saved window 1")
		Contains(t, u.gpuwrap("capture", id, "--duration=500ms").Exits(0).Out.String(), "saved window 2")
		r := u.report(id)
		Equal(t, "traces of the running job", Verdicts(r), "complete complete complete")
		Equal(t, "kinds", kinds(r), "start capture capture")
		Equal(t, "the last has kernels", r.Traces[2].Kernels > 0, u.runsKernels())
		u.touch("done")
		p.Exits(0)
		Contains(t, u.gpuwrap("capture", id).Exits(1).Err.String(), "no workload running")
	})
}

func TestCaptureBeforeADelayedWindow(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("--delay=1h -- probe ranges 1 say up await done").Await("up")
		id := u.awaitRun("a record", func(*job.Run) bool { return true }).JobID()
		Contains(t, u.gpuwrap("capture", id, "--duration=500ms").Exits(0).Out.String(), "saved window 1")
		u.touch("done")
		p.Exits(0)
		Equal(t, "traces", Verdicts(u.report()), "missing:ended-before-window complete")
	})
}

func TestRangeThatOpensAfterTheLeaseAsksForNoCounters(t *testing.T) {
	for i, version := range SimulatedVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			Need(t, SimGPU() != "", "the simulated GPU")
			n := newNode(t).job(200+i, "0", asks, probeStartsCUDA)
			n.withGPU("hostengine")
			n.configure("lease_limit = '4s'")
			n.hook("prolog")
			logged := strings.Replace(CountingNsys(Nsys(version)), "\n", "\necho \"$*\" >>commands\n", 1)
			p := n.gpuwrap("--profile=counters --range=nvtx:epoch --nsys", WriteFile(t, n.path("nsys"), logged),
				"--", "probe", "ranges", "1", "idle", "go", "range", "epoch", "300", "idle", "end")
			n.awaitRun("the lease to end", func(run *job.Run) bool {
				return run.Tracing != nil && run.Tracing.Counters != nil && run.Tracing.Counters.Obstacle == job.LeaseExpired
			})
			n.touch("go")
			n.awaitRun("the range", closed(0))
			n.touch("end")
			p.Exits(0)
			commands, _ := os.ReadFile(n.path("commands"))
			_, later, _ := strings.Cut(string(commands), "\nstop ")
			Contains(t, later, "--capture-range=nvtx")
			Equal(t, "it asks for the counters again", strings.Contains(later, "gpu-metrics"), false)
			r := n.report()
			Equal(t, "trace", Verdicts(r), "complete")
			Equal(t, "ranges", rangeNames(r), "epoch")
			Equal(t, "the counters were collected", r.Tasks[0].Counters.Collected, false)
		})
	}
}

func TestManyTasksSaveTogether(t *testing.T) {
	Lengthy(t)
	const tasks = 32
	u := newGPUUser(t)
	u.cpus = someCPUs(t, 2)
	var running []*Process
	for range tasks {
		running = append(running, u.gpuwrap("--output job -- probe ranges 20000 say up idle go"))
	}
	for _, p := range running {
		p.Await("up")
	}
	u.touch("go")
	for _, p := range running {
		p.Timeout = 5 * time.Minute
		p.Exits(0)
	}
	r := u.report("job")
	Equal(t, "traces", Verdicts(r), strings.TrimSpace(strings.Repeat("complete ", tasks)))
	u.holds(r, tasks*20000)
}
