package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/proc"
	"github.com/gpuwrap/gpuwrap/internal/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func forEachNsys(t *testing.T, test func(*testing.T, *user)) {
	for _, version := range Versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			path := Nsys(version)
			Want(t, path != "", "nsys "+version)
			test(t, newUser(t).with("GPUWRAP_NSYS="+path, "GPUWRAP_PROFILE=trace"))
		})
	}
}

func rangeNames(r *report.Report) string {
	var names []string
	for _, tally := range r.TopRanges {
		names = append(names, tally.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func kinds(r *report.Report) (all string) {
	for _, trace := range r.Traces {
		all += " " + trace.Kind
	}
	return strings.TrimSpace(all)
}

func TestTraceIsExactAndKeepsSecretsOutOfOurFiles(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.with("API_TOKEN=hunter2").gpuwrap("--output 100%p -- sh -c", "probe ranges 40 & probe ranges 2 say hunter2; wait; exit 3").Exits(3)
		Equal(t, "stdout", p.Out.String(), "hunter2\n")
		Contains(t, p.Err.String(), "torch.profiler", "--profile=off", "traced 42 NVTX ranges")
		u.leavesNothing()

		r := u.with("GPUWRAP_NSYS=").report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "ranges", r.Traces[0].NVTXRanges, 42)
		Equal(t, "ranges in the .nsys-rep", u.report(r.Traces[0].Path).Totals.NVTXRanges, 42)
		var names []string
		for _, file := range Glob(u.home, "100%p/runs/*/*") {
			if names = append(names, filepath.Base(file)); strings.HasSuffix(file, ".json") && strings.Contains(Content(t, file), "hunter2") {
				t.Errorf("%s holds a secret", file)
			}
		}
		Equal(t, "files", strings.Join(names, " "), "run.json window-0.nsys-rep window-0.summary.json")
	})
}

func TestNsysIsFoundOnPathAndInPrefixes(t *testing.T) {
	u := newTracingUser(t).with("GPUWRAP_NSYS=")
	_ = os.MkdirAll(u.path("cuda/bin"), 0o700)
	_ = os.Symlink(anyNsys(), u.path("cuda/bin/nsys"))
	script := WriteFile(t, u.path("module/nsys"), "#!/bin/sh\nexec "+anyNsys()+` "$@"`)
	for _, variable := range []string{"GPUWRAP_NSYS=" + script, "CUDA_HOME=" + u.path("cuda"), "PATH=" + u.path("cuda/bin") + ":" + prefix + "/bin"} {
		u.with(variable).gpuwrap("-- probe ranges 2").Exits(0)
		Equal(t, "ranges with "+variable, u.report().Totals.NVTXRanges, 2)
	}
}

func TestBrokenNsysCostsOnlyTheProfile(t *testing.T) {
	u := newTracingUser(t)
	for script, want := range map[string]string{
		"echo it broke >&2; exit 3": "it broke",
		"exit 0":                    "too old, or not nsys",
		"kill -KILL $$":             "killed",
		`[ "$2" = --help ] && exec ` + anyNsys() + ` "$@"; echo no licence`: "no licence",
	} {
		fake := WriteFile(t, u.path("nsys"), "#!/bin/sh\n"+script)
		p := u.gpuwrap("--quiet --nsys", fake, "--", "probe", "say", "ran", "exit", "4").Exits(4)
		Equal(t, "stdout", p.Out.String(), "ran\n")
		Contains(t, p.Err.String(), "running without a trace", want)
		Equal(t, "lines on stderr", strings.Count(p.Err.String(), "\n"), 1)
		Equal(t, "trace", Verdicts(u.report()), "missing:nsys-failed")
	}
	Contains(t, u.gpuwrap("--nsys-arg=--no-such-option -- probe exit 4").Exits(4).Err.String(), "no-such-option")
	Contains(t, u.gpuwrap("--profile=counters -- probe ranges 2 exit 4").Exits(4).Err.String(), "without GPU counters", "traced 2 NVTX")
	u.leavesNothing()
}

func TestSignalWhileNsysStartsIsNotHeldUp(t *testing.T) {
	u := newTracingUser(t)
	fake := WriteFile(t, u.path("nsys"), "#!/bin/sh\necho >starting; exec sleep 600")
	p := u.gpuwrap("--nsys", fake, "--", "probe", "await", "never")
	Eventually(t, "nsys to start", func() bool { return len(Glob(u.path("starting"))) > 0 })
	_ = p.Process.Signal(syscall.SIGTERM)
	Equal(t, "signal", p.Finish().Status.Signal(), syscall.SIGTERM)
	Contains(t, p.Err.String(), "signalled while it started")
	u.leavesNothing()
}

func TestDelayAndDurationNeverEndTheJob(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("--delay 2s --duration 4s -- probe range early 1 await closed range late 1 exit 3")
		u.awaitRun("the window to close", closed(0))
		u.touch("closed")
		p.Exits(3)
		r := u.report()
		Equal(t, "traces", Verdicts(r)+" "+kinds(r), "complete timed")
		Equal(t, "ranges", rangeNames(r), "step")
	})
}

func TestNamedRangeOpensTheWindow(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		u.gpuwrap("--range nvtx:epoch -- probe range early 1 range epoch 300 range late 1 sleep 200 exit 3").Exits(3)
		r := u.report()
		Equal(t, "traces", Verdicts(r)+" "+kinds(r), "complete range")
		Equal(t, "ranges", rangeNames(r), "epoch")
	})
}

func TestWindowsThatNeverOpenAreExplained(t *testing.T) {
	u := newTracingUser(t)
	for flag, want := range map[string]string{
		"--range=cuda": "missing:range-never-opened", "--range=nvtx:absent": "missing:range-never-opened",
		"--delay=1h": "missing:ended-before-window", "--nsys-arg=--trace=cuda": "empty:no-cuda-process",
	} {
		u.gpuwrap(flag + " -- probe ranges 2").Exits(0)
		Equal(t, "trace with "+flag, Verdicts(u.report()), want)
	}
}

func TestDefaultWindowsFollowCUDAAndTheLoad(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t).withGPU("load 80").with("GPUWRAP_PROFILE=auto", "GPUWRAP_START_WINDOW=1s", "GPUWRAP_STEADY_WINDOW=1s")
	p := u.with("RANK=5").gpuwrap("-- probe range import 2500 cuda await done")
	run := u.awaitRun("the second window", closed(1))
	windows, cuda := run.Tracing.Windows, run.Tracing.Processes[0]
	Equal(t, "the CUDA process", fmt.Sprint(cuda.Name, *cuda.Rank), "probe5")
	if windows[0].ClosedAt.Sub(cuda.FirstAt) < time.Second || windows[1].OpenedAt.Sub(run.StartedAt) < 9*time.Second {
		t.Errorf("a window came too early: %+v, CUDA at %v", windows, cuda.FirstAt)
	}
	Equal(t, "reports made beside the workload", len(u.archived("*.nsys-rep")), 0)
	Contains(t, rangeNames(u.report()), "import step")
	u.touch("done")
	p.Exits(0)
	Equal(t, "kinds", kinds(u.report()), "start steady")
}

func TestEightWorkersShareOneBound(t *testing.T) {
	u := newTracingUser(t).with("GPUWRAP_WINDOW_SIZE=8M")
	p := u.gpuwrap("-- sh -c", "for i in 1 2 3 4 5 6 7 8; do probe ranges 6000 await closed & done; wait; probe range late 1 exit 3")
	u.awaitRun("the window to close", closed(0))
	u.touch("closed")
	p.Exits(3)
	r := u.report()
	Equal(t, "trace", Verdicts(r), "partial:size-limit")
	Equal(t, "ranges", rangeNames(r), "step")
}

func TestCaptureTakesFurtherWindows(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe say up await done").Await("up")
		id := u.awaitRun("a record", func(*job.Run) bool { return true }).JobID()
		Contains(t, u.gpuwrap("capture", id, "--duration=500ms").Exits(0).Out.String(), "saved window 1")
		Contains(t, u.gpuwrap("capture", id, "--duration=500ms").Exits(0).Out.String(), "saved window 2")
		r := u.report(id)
		Equal(t, "traces of the running job", Verdicts(r)+" "+kinds(r), "complete complete complete start capture capture")
		u.touch("done")
		p.Exits(0)
		Contains(t, u.gpuwrap("capture", id).Exits(1).Err.String(), "no workload running")
	})
}

func TestSIGKILLLosesOnlyTheOpenWindow(t *testing.T) {
	u := newTracingUser(t)
	p := u.gpuwrap("-- probe say up await never").Await("up")
	id := u.awaitRun("a record", func(*job.Run) bool { return true }).JobID()
	u.gpuwrap("capture", id, "--duration=1h")
	u.awaitRun("the second window", func(run *job.Run) bool { return len(run.Tracing.Windows) == 2 })
	Equal(t, "traces while it runs", Verdicts(u.report()), "complete missing:still-capturing")
	for _, stat := range append(proc.Host.Descendants(p.Process.Pid, nil), proc.Stat{PID: p.Process.Pid}) {
		defer func() { _ = syscall.Kill(stat.PID, syscall.SIGKILL) }()
		_ = syscall.Kill(stat.PID, syscall.SIGSTOP)
	}
	t.Cleanup(func() {
		p.Finish()
		Equal(t, "traces", Verdicts(u.report()), "complete missing:killed")
		u.gpuwrap("-- probe sleep 500").Exits(0)
		Equal(t, "what the next run left of it", len(Glob(u.temp, "*")), 0)
	})
}

// nsysProcess finds one of a wrapper's nsys processes.
func nsysProcess(t *testing.T, wrapper int, role string) int {
	for _, stat := range proc.Host.Descendants(wrapper, nil) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", stat.PID))
		isCommand := strings.Contains(string(line), "\x00profile\x00")
		if role == stat.Name || stat.Name == "nsys" && role == map[bool]string{true: "command", false: "agent"}[isCommand] {
			return stat.PID
		}
	}
	t.Fatal("nsys has no", role)
	return 0
}

// Before 2025.6, nsys makes every program exit that starts after its agent has gone.
func TestWorkloadOutlivesAnyDeathOfNsys(t *testing.T) {
	for role, want := range map[string]string{"agent": "missing:nsys-died", "command": "complete", "nsys-launcher": "complete", "nsys-idle": "partial:nsys-died"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			u := newTracingUser(t)
			p := u.gpuwrap("-- sh -c", "probe ranges 1 say up await go; for i in 1 2 3; do probe cuda ranges 1 sleep 300 || exit; done; exit 3").Await("up")
			_ = syscall.Kill(nsysProcess(t, p.Process.Pid, role), syscall.SIGKILL)
			if role == "agent" || role == "nsys-idle" {
				u.awaitRun("the wrapper to notice", closed(0))
			}
			u.touch("go")
			p.Exits(3)
			if got := Verdicts(u.report()); got != want && got != "partial:no-cuda-process" {
				t.Errorf("the trace is %s, want %s", got, want)
			}
			u.leavesNothing()
		})
	}
}

func TestStuckNsysIsKilled(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	p := u.gpuwrap("-- probe say up await go exit 3").Await("up")
	_ = syscall.Kill(nsysProcess(t, p.Process.Pid, "agent"), syscall.SIGSTOP)
	u.touch("go")
	p.Exits(3)
	Equal(t, "trace", Verdicts(u.report()), "missing:nsys-stuck")
	u.leavesNothing()
}

func TestLeftoverDaemonNeitherDelaysNorSuffers(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		u.gpuwrap("-- sh -c", `probe ranges 2; (probe await go; sh -c 'probe cuda ranges 1 say fine; echo "[$LD_PRELOAD]"') >log 2>&1 &`).Exits(0)
		Equal(t, "trace", Verdicts(u.report()), "complete")
		u.touch("go")
		u.leavesNothing()
		Equal(t, "the daemon's output", Content(t, u.path("log")), "fine\n[]\n")
	})
}

func TestWholeStreamIsImportedLater(t *testing.T) {
	u := newTracingUser(t)
	// nsys as in a container that has only the target's half of it.
	u.shell(`real=$(realpath $GPUWRAP_NSYS); cp -rs $(dirname $real) . && cp --remove-destination $real target-*/`).Exits(0)
	u.with("GPUWRAP_NSYS=" + Glob(u.home, "target-*/nsys")[0]).gpuwrap("-- probe ranges 6").Exits(0)
	stream := u.archived("*.qdstrm")[0]
	WriteFile(t, strings.TrimSuffix(stream, ".qdstrm")+".nsys-rep", "") // as a killed importer leaves it
	r := u.with("GPUWRAP_NSYS=").report()
	Equal(t, "trace with no importer", Verdicts(r), "unreadable:not-imported")
	Equal(t, "its path", r.Traces[0].Path, stream)

	whole := Content(t, stream)
	Equal(t, "loose streams", Verdicts(u.report(stream, WriteFile(t, u.path("cut.qdstrm"), whole[:len(whole)/2]))), "partial:no-cuda-process unreadable:bad-file")
	Equal(t, "summarize", u.gpuwrap("summarize").Exits(0).Out.String(), "summarized 1 trace\n")
	Equal(t, "summarize again", u.gpuwrap("summarize").Exits(0).Out.String(), "summarized 0 traces\n")
	Equal(t, "ranges", u.with("GPUWRAP_NSYS=").report().Totals.NVTXRanges, 6)
	Equal(t, "streams left", len(u.archived("*.qdstrm")), 0)
}

func TestProcessesAbsentFromTheTraceAreNamed(t *testing.T) {
	for name, c := range map[string]struct{ line, verdict, remedy string }{
		"forked":             {"-- probe ranges 1 fork cuda", "partial:forked-worker", "--follow-forks"},
		"forked, by NVML":    {"--flush=false -- probe ranges 1 fork pid nvml sleep 2500", "partial:forked-worker", "--follow-forks"},
		"cleared, by NVML":   {"-- env -i " + prefix + "/bin/probe pid nvml sleep 2500", "empty:not-injected", "inherit the environment"},
		"helper without GPU": {"-- probe ranges 1 fork ranges 1", "complete", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newTracingUser(t).withGPU()
			u.gpuwrap(c.line).Exits(0)
			r := u.report()
			Equal(t, "trace", Verdicts(r), c.verdict)
			if c.remedy != "" {
				Contains(t, r.Traces[0].Explanation+r.Traces[0].Remedy, fmt.Sprint("probe, pid ", r.Traces[0].Absent[0].PID), c.remedy)
			}
		})
	}
}

func TestFollowForksTracesForkedWorkers(t *testing.T) {
	u := newTracingUser(t)
	for flag, want := range map[string]int64{"--follow-forks=false": 0, "--follow-forks": 5} {
		u.gpuwrap(flag + " -- probe fork ranges 5").Exits(0)
		Equal(t, "ranges with "+flag, u.report().Totals.NVTXRanges, want)
	}
}

func TestUnloadableFlushLibraryIsLeftOut(t *testing.T) {
	u := newTracingUser(t)
	u.shell("cp -r " + prefix + " own && echo junk >own/libexec/gpuwrap/libgpuwrap-flush.so").Exits(0)
	for _, want := range []string{"cannot be preloaded", "is not installed"} {
		p := u.shell(`own/bin/gpuwrap --quiet -- sh -c 'probe ranges 2; env' 2>said`).Exits(0)
		said := Content(t, u.path("said"))
		Contains(t, said, "killed processes will lose their kernels", want)
		Equal(t, "lines on stderr", strings.Count(said, "\n"), 1)
		Equal(t, "the library is in the environment", strings.Contains(p.Out.String(), "flush"), false)
		Equal(t, "ranges", u.report().Totals.NVTXRanges, 2)
		_ = os.Remove(u.path("own/libexec/gpuwrap/libgpuwrap-flush.so"))
	}
}
