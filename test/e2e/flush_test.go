package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// endings are the ways in which a process must keep all its records.
var endings = []string{
	"exit 0", "_exit 0", "sleep 1000 raise 9", "sleep 1000 raise 15", "exit-in-handler", "exit-in-vfork _exit 0", "queue 1 20000 sync _exit 0",
}

func TestEveryWayOfEndingKeepsEveryRecord(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		var script string
		for _, ending := range endings {
			script += "probe ranges 400 " + ending + " & "
			// NVTX alone has no CUPTI to flush, and needs the marks all the same.
			script += "PROBE_CUDA= probe ranges 7 " + ending + " & "
		}
		u.gpuwrap("-- sh -c", script+"wait").Exits(0)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "kernels", r.Totals.Kernels, int64(400*len(endings)+1))
		Equal(t, "ranges", r.Totals.NVTXRanges, int64(407*len(endings)))
		Equal(t, "the same file, on its own", Verdicts(u.report(r.Traces[0].Path)), "complete")
	})
}

// Each process exits at another point between two flushes. If its last records overtook
// those of the flush before, nsys 2025.3 would drop events as it imports.
func TestExitBetweenFlushesKeepsTheOrder(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		var script string
		var kernels int64
		for bursts := 12; bursts < 36; bursts += 2 {
			script += "probe" + strings.Repeat(" kernels 30 sleep 12", bursts) + " & "
			kernels += int64(30 * bursts)
		}
		u.gpuwrap("-- sh -c", script+"wait").Exits(0)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "kernels", r.Totals.Kernels, kernels)
	})
}

func TestWithoutTheFlushLibraryKernelsAreLost(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("--flush=false -- probe kernels 400 _exit 0").Exits(0)
		Equal(t, "trace", Verdicts(u.report()), "empty:unflushed")
	})
}

func TestOtherWaysInKeepEveryRecord(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		for flags, ranges := range map[string]int64{
			"--inject=all --":                      400,
			"--nsys-arg=--trace=cuda --":           0,
			"-- env LD_PRELOAD=libm.so.6":          400,
			"--nsys-arg=--trace=cuda,nvtx,osrt --": 400,
		} {
			u.gpuwrap(flags + " probe ranges 400 _exit 3").Exits(3)
			r := u.report()
			Equal(t, "trace with "+flags, Verdicts(r), "complete")
			Equal(t, "kernels with "+flags, r.Totals.Kernels, 400)
			Equal(t, "ranges with "+flags, r.Totals.NVTXRanges, ranges)
		}
	})
}

func TestALostTailIsReported(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		// The hung kernel keeps its buffer from nsys, however long the process lives on.
		u.gpuwrap("-- probe kernels 50 sleep 1000 queue 1 60000000 kernels 50 sleep 1000 raise 9").Finish()
		r := u.report()
		Equal(t, "trace behind a hung kernel", Verdicts(r), "partial:records-missing")
		Equal(t, "its kernels", r.Totals.Kernels, 50)
		Equal(t, "the same file, on its own", Verdicts(u.report(r.Traces[0].Path)), "partial:records-missing")

		// Nothing in the trace itself hints at this last burst.
		u.gpuwrap("-- probe kernels 50 sleep 1000 kernels 9 raise 9").Finish()
		Equal(t, "trace of a last burst", Verdicts(u.report()), "partial:records-missing")
		u.gpuwrap("-- env PROBE_CUDA= probe ranges 50 sleep 1000 ranges 9 raise 9").Finish()
		Equal(t, "trace of a last burst of ranges", Verdicts(u.report()), "partial:records-missing")
	})
}

func TestAProcessThatEndsAsItsWindowClosesHidesNoLoss(t *testing.T) {
	// The roster begins with the window's state, which is 2 while it closes.
	const program = `import mmap, os, sys, simgpu
roster = open(os.environ["GPUWRAP_SESSION"] + "/roster", "rb")
state = mmap.mmap(roster.fileno(), 4, prot=mmap.PROT_READ)
simgpu.init()
count = 0
while state[0] != 2:
    simgpu.kernel(seconds=0.001)
    count += 1
print(count, end="", flush=True)
os._exit(0) if sys.argv[1] == "_exit" else os.kill(os.getpid(), 9)`
	onEachSimGPU(t, func(t *testing.T, u *user) {
		for _, ending := range []string{"_exit", "SIGKILL"} {
			launched := u.gpuwrap("--duration=2s -- python3 -c", program, ending).Finish().Out.String()
			r := u.report()
			isWhole := Verdicts(r) == "complete" && fmt.Sprint(r.Totals.Kernels) == launched
			saysSo := Verdicts(r) == "partial:records-missing" || Verdicts(r) == "empty:unflushed"
			if !isWhole && (ending == "_exit" || !saysSo) {
				t.Errorf("after %s the trace is %s, with %d of %s kernels", ending, Verdicts(r), r.Totals.Kernels, launched)
			}
		}
	})
}

func TestOtherLossesAreReported(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		for line, want := range map[string]string{
			"-- probe kernels 100 exec kernels 100":                                                        "partial:records-missing",
			"-- env PROBE_CUDA= probe at-exit cuda ranges 1":                                               "partial:records-missing",
			"--delay=2s --duration=1s -- prlimit --nofile=256 probe ranges 1 use-up-descriptors tick 4000": "empty:resource-limit",
		} {
			u.gpuwrap(line).Exits(0)
			Equal(t, "trace of "+line, Verdicts(u.report()), want)
		}
	})
}

func TestTheProgramsOwnMarksAreKept(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("-- probe ranges 1 sleep 700 marks 20 sleep 1000 raise 9").Finish()
		counts, _, _ := u.timeline(u.report().Jobs[0].Job)
		Equal(t, "marks", counts["nvtx_mark"], 20)
	})
}

func TestFlushKeepsUpWithABusyProcessThatIsKilled(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe tally count await never")
		count := func() int64 {
			content, _ := os.ReadFile(u.path("count"))
			return int64(len(content))
		}
		Eventually(t, "some work", func() bool { return count() > 150 })
		_ = p.Process.Signal(syscall.SIGTERM)
		Equal(t, "signal", p.Finish().Status.Signal(), syscall.SIGTERM)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "partial:records-missing")
		// It runs at most a kernel in 10 ms.
		if lost := count() - r.Totals.Kernels; lost > 50 {
			t.Errorf("%d kernels were lost, which is more than half a second's", lost)
		}
	})
}

func TestQueueThatIsNeverEmptyLosesNothing(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("-- probe queue 100 3000" + strings.Repeat(" sleep 90 queue 100 1000", 10) + " sync _exit 0").Exits(0)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "kernels", r.Totals.Kernels, 1100)
		// A forced flush would have spoiled the times of those that had not finished.
		Equal(t, "their time in ms", (r.Totals.KernelNS+500_000)/1e6, 1300)
	})
}

func TestTwoBuffersKeepUpWithATightLoop(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		u.with("GPUWRAP_WINDOW_SIZE=200M").gpuwrap("-- probe kernels 100000 _exit 0").Exits(0)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "kernels", r.Totals.Kernels, 100000)
	})
}

func TestMarksAppearNowhere(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("-- probe ranges 3 sleep 700 _exit 0").Exits(0)
		u.holds(u.report(), 3)
		u.gpuwrap("report --html page.html").Exits(0)
		u.gpuwrap("timeline --output timeline").Exits(0)
		shown := u.shell("gpuwrap report; gpuwrap report --json; cat page.html; zcat -f timeline/*").Exits(0).Out.String()
		Contains(t, shown, `"probe_kernel"`, `"ph":"X"`)
		for _, own := range []string{"gpuwrap-mark", "gpuwrap-flush"} {
			Equal(t, own+" is shown", strings.Contains(shown, own), false)
		}
	})
}

func TestFlushNeverHangsAnExit(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u.gpuwrap("-- probe kernels 5 sleep 700 kernels 5 exit-with-cupti-locked").Exits(7)
		Equal(t, "trace", Verdicts(u.report()), "partial:records-missing")
	})
}

func TestFlushSurvivesAForkStorm(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		// Slow flushes hold CUPTI's lock for a sixth of the time, and each child needs it.
		u = u.with("SIMGPU_FLUSH_MS=50")
		u.gpuwrap("-- probe ranges 100 fork-storm _exit 7").Exits(7)
		u.holds(u.report(), 100)
	})
}

func TestNoThreadOfOursTakesASignal(t *testing.T) {
	t.Parallel()
	// The driver library's own thread would.
	newTracingUser(t).gpuwrap("-- probe ranges 1 hold-back-sigterm sleep 300 _exit 7").Exits(7)
}

func TestFlushThreadRunsOnlyWhereNsysDoes(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		// PyTorch's CUPTI is the only one in a child that nsys has left out.
		script := WriteFile(t, u.path("threads.py"), `import ctypes, glob, os, sys, time
def flushers():
    time.sleep(0.3)
    return sum(open(name).read() == "gpuwrap-flush\n" for name in glob.glob("/proc/self/task/*/comm"))
ctypes.CDLL(sys.argv[1])
print(flushers(), flush=True)
if os.fork() == 0:
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    print(flushers(), flush=True)
    os._exit(0)
os.wait()`)
		theirs := filepath.Join(SimGPU(), "libcupti.so")
		Equal(t, "threads in a parent and a child that nsys enters", u.gpuwrap("-- python3", script, theirs).Exits(0).Out.String(), "0\n1\n")
		Equal(t, "threads if nsys leaves the child out", u.gpuwrap("--inject=all -- python3", script, theirs).Exits(0).Out.String(), "0\n0\n")
		Equal(t, "that trace", Verdicts(u.report()), "empty:forked-worker")
	})
}

// A missing symbol version in a preloaded library is fatal to the program.
// Slurm's plugin enters no container's program, and test/packages/rpm.sh checks it against the packages' glibc.
func TestLibrariesLoadUnderAnOldGlibc(t *testing.T) {
	Want(t, exec.Command("sh", "-c", "[ $(uname -m) = x86_64 ]").Run() == nil, "x86-64")
	libraries := Glob(prefix, "libexec/gpuwrap/libgpuwrap-*.so")
	Equal(t, "libraries", len(libraries), 2)
	for _, path := range libraries {
		library, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		symbols, err := library.ImportedSymbols()
		Must(t, err)
		for _, symbol := range symbols {
			var minor int
			_, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor)
			if minor > 17 {
				t.Errorf("%s needs %s@%s", filepath.Base(path), symbol.Name, symbol.Version)
			}
		}
		_ = library.Close()
	}
}
