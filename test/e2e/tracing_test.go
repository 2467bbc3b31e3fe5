package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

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
		Contains(t, p.Err.String(), "tracing with nsys\n", u.either("42 kernels", "traced 42 NVTX ranges"))
		u.leavesNothing()

		r := u.with("GPUWRAP_NSYS=").report()
		Equal(t, "trace", Verdicts(r), "complete")
		u.holds(r, 42)
		Equal(t, "ranges in the .nsys-rep", u.report(r.Traces[0].Path).Totals.NVTXRanges, 42)
		var names []string
		for _, file := range Glob(u.home, "100%p/runs/*/*") {
			// The usage and the stacks are there only if the run lasted until their first samples.
			if !slices.Contains([]string{job.SeriesFile, job.StacksFile, job.LastStacksFile}, filepath.Base(file)) {
				names = append(names, filepath.Base(file))
			}
			if strings.Contains(filepath.Base(file), ".json") && strings.Contains(Content(t, file), "hunter2") {
				t.Errorf("%s holds a secret", file)
			}
		}
		// Only GPU work has excerpts.
		excerpts := u.either("window-0.excerpts.json.gz ", "")
		Equal(t, "files", strings.Join(names, " "), "run.json "+excerpts+"window-0.nsys-rep window-0.summary.json")
	})
}

func TestNsysIsFoundOnPathAndInPrefixes(t *testing.T) {
	u := newTracingUser(t).with("GPUWRAP_NSYS=")
	Must(t, os.MkdirAll(u.path("cuda/bin"), 0o700))
	Must(t, os.Symlink(anyNsys(), u.path("cuda/bin/nsys")))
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

func TestSIGKILLLosesOnlyTheOpenWindow(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe say up await never").Await("up")
		id := u.awaitRun("a record", func(*job.Run) bool { return true }).JobID()
		u.gpuwrap("capture", id, "--duration=1h")
		u.awaitRun("the second window", func(run *job.Run) bool { return len(run.Tracing.Windows) == 2 })
		Equal(t, "traces while it runs", Verdicts(u.report()), "complete pending:still-capturing")
		// All are stopped first, so that none sees another die.
		task := append(proc.Host.Descendants(p.Process.Pid, nil), proc.Stat{PID: p.Process.Pid})
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, stat := range task {
				_ = syscall.Kill(stat.PID, signal)
			}
		}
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
		found := stat.Name
		if found == "nsys" && isCommand {
			found = "command"
		} else if found == "nsys" {
			found = "agent"
		}
		if found == role {
			return stat.PID
		}
	}
	t.Fatal("nsys has no", role)
	return 0
}

// Before 2025.6, nsys makes every program exit that it enters after its agent has gone.
func TestWorkloadOutlivesAnyDeathOfNsys(t *testing.T) {
	for role, want := range map[string]string{"agent": "missing:nsys-died", "command": "complete", "nsys-launcher": "complete", "nsys-idle": "partial:nsys-died"} {
		t.Run(role, func(t *testing.T) {
			onEachSimGPU(t, func(t *testing.T, u *user) {
				p := u.gpuwrap("-- sh -c", "probe ranges 1 say up await go; for i in 1 2 3; do probe ranges 1 || exit; done; exit 3").Await("up")
				_ = syscall.Kill(nsysProcess(t, p.Process.Pid, role), syscall.SIGKILL)
				if role == "agent" || role == "nsys-idle" {
					u.awaitRun("the wrapper to notice", closed(0))
				}
				u.touch("go")
				p.Exits(3)
				Equal(t, "trace", Verdicts(u.report()), want)
				u.leavesNothing()
			})
		})
	}
}

func TestStuckNsysIsKilled(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe say up await go exit 3").Await("up")
		_ = syscall.Kill(nsysProcess(t, p.Process.Pid, "agent"), syscall.SIGSTOP)
		u.touch("go")
		p.Exits(3)
		Equal(t, "trace", Verdicts(u.report()), "missing:nsys-stuck")
		u.leavesNothing()
	})
}

func TestLeftoverDaemonNeitherDelaysNorSuffers(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		// The end of the pipe says that the daemon is done. A search of /proc can miss a process while it forks or execs.
		reader, writer, err := os.Pipe()
		Must(t, err)
		defer reader.Close()
		command := u.command("gpuwrap", "--", "sh", "-c",
			`probe ranges 2; (probe await go; sh -c 'probe cuda ranges 1 say fine; echo "[$LD_PRELOAD]"') >&3 2>&3 &`)
		command.ExtraFiles = []*os.File{writer}
		p := Start(t, command)
		Must(t, writer.Close())
		p.Exits(0)
		Equal(t, "trace", Verdicts(u.report()), "complete")
		u.touch("go")
		Must(t, reader.SetReadDeadline(time.Now().Add(time.Minute)))
		output, err := io.ReadAll(reader)
		Must(t, err)
		Equal(t, "the daemon's output", string(output), "fine\n[]\n")
		u.leavesNothing()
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
	// A site's script does what "module load" does, far from the importer.
	module := WriteFile(t, u.path("site/bin/nsys"), "#!/bin/sh\nPATH="+filepath.Dir(anyNsys())+":$PATH\nexec nsys \"$@\"")
	Equal(t, "summarize", u.with("GPUWRAP_NSYS="+module).gpuwrap("summarize").Exits(0).Out.String(), "summarized 1 trace\n")
	Equal(t, "summarize again", u.gpuwrap("summarize").Exits(0).Out.String(), "summarized 0 traces\n")
	Equal(t, "ranges", u.with("GPUWRAP_NSYS=").report().Totals.NVTXRanges, 6)
	Equal(t, "streams left", len(u.archived("*.qdstrm")), 0)
}

func TestProcessesAbsentFromTheTraceAreNamed(t *testing.T) {
	for name, c := range map[string]struct{ line, verdict, remedy, warning string }{
		"forked":             {"-- probe ranges 1 fork cuda", "partial:forked-worker", "--follow-forks", "--follow-forks traces such workers"},
		"forked, by NVML":    {"--flush=false -- probe ranges 1 fork pid nvml sleep 2500", "partial:forked-worker", "--follow-forks", "--follow-forks"},
		"cleared, by NVML":   {"-- env -i " + prefix + "/bin/probe pid nvml sleep 2500", "empty:not-injected", "inherit the environment", ""},
		"helper without GPU": {"-- probe ranges 1 fork ranges 1", "complete", "", "--follow-forks traces such workers"},
	} {
		t.Run(name, func(t *testing.T) {
			onSimGPU(t, func(t *testing.T, u *user) {
				u = u.with("PROBE_CUDA=").withGPU()
				Contains(t, u.gpuwrap("--quiet "+c.line).Exits(0).Err.String(), c.warning)
				r := u.report()
				Equal(t, "trace", Verdicts(r), c.verdict)
				if c.remedy != "" {
					Contains(t, r.Traces[0].Explanation+r.Traces[0].Remedy, fmt.Sprint("probe, pid ", r.Traces[0].Absent[0].PID), c.remedy)
				}
			})
		})
	}
}

func TestForkedWorkers(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		for line, want := range map[string]struct{ kernels, ranges int64 }{
			"-- probe fork cuda ranges 5 _exit 0":                             {5, 5},
			"-- probe ranges 1 fork ranges 5 _exit 0":                         {0, 1},
			"--follow-forks -- probe ranges 1 fork ranges 5 _exit 0":          {0, 6},
			"--follow-forks -- probe ranges 1 fork cuda ranges 5 _exit 0":     {5, 6},
			"--follow-forks --inject=all -- probe fork cuda ranges 5 _exit 0": {5, 5},
		} {
			u.with("PROBE_CUDA=").gpuwrap(line).Exits(0)
			r := u.report()
			Equal(t, "trace of "+line, Verdicts(r), "complete")
			Equal(t, "kernels of "+line, r.Totals.Kernels, want.kernels)
			Equal(t, "ranges of "+line, r.Totals.NVTXRanges, want.ranges)
		}
	})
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
