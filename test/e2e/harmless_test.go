package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// program is a shell command that must behave under gpuwrap as it does bare.
type program struct{ name, script string }

// The agent is stopped for the length of the command. Bare, there is none.
const withAgentStopped = `agent=$(sed -n 's|/proc/\(.*\)/stat|\1|p' "$GPUWRAP_SESSION/alive" 2>/dev/null)
[ -z "$agent" ] || { kill -STOP $agent; trap 'kill -CONT $agent' EXIT; until grep -q '^State:.T' /proc/$agent/status; do :; done; }; `

// A FIFO blocks whoever opens it, as a hung home would.
const withHungHome = `mkdir -p hung; [ -p hung/nvlog.config ] || mkfifo hung/nvlog.config; HOME=$PWD/hung `

const afterClosing = " write-files ranges 8000 sleep 400; cat own-* | cksum"

// bystanders use neither CUDA nor NVTX, so nsys must stay out of them.
var bystanders = []program{
	{"ssh", "ssh -V"},
	{"threads and descriptors", "probe sleep 100 threads descriptors"},
	{"needs one thread", "probe sleep 100 unshare"},
	{"closes its descriptors", "probe close-each write-files sleep 300; cat own-* | cksum"},
	{"Python closes its descriptors", `python3 -c 'import os; os.closerange(3, 65536); print(open("own", "w").fileno())'`},
	{"AddressSanitizer", "probe-address say fine"},
	{"AddressSanitizer with its own options", "ASAN_OPTIONS=detect_leaks=1 probe-address close-each say fine"},
	{"UndefinedBehaviorSanitizer", "probe-undefined say fine"},
	{"ThreadSanitizer", "setarch -R probe-thread close-each say fine"},
	{"ulimit -f", "ulimit -f 0; /bin/true"},
	{"ulimit -v", "ulimit -v 20000; probe say fine"},
	{"ulimit -n", "ulimit -n 5; probe say fine"},
	{"ulimit -s", "ulimit -s 64; probe say fine"},
	{"a hung home", withHungHome + "probe say fine"},
	{"a stopped agent", withAgentStopped + "probe say fine"},
}

// tracedAllTheSame do use CUDA and NVTX.
var tracedAllTheSame = []program{
	{"close", "probe ranges 1 close-each" + afterClosing},
	{"closefrom", "probe ranges 1 closefrom" + afterClosing},
	{"close_range", "probe ranges 1 close-range" + afterClosing},
	{"syscall", "probe ranges 1 close-by-syscall" + afterClosing},
	{"dup2", "probe ranges 1 dup2-each" + afterClosing},
	{"its own LD_PRELOAD", "LD_PRELOAD=libm.so.6 probe ranges 1 close-each" + afterClosing},
	{"a hung home", withHungHome + "probe ranges 1"},
	{"AddressSanitizer", "ASAN_OPTIONS=detect_leaks=0 PROBE_CUDA= probe-address ranges 1"},
	{"a watchdog's status", "probe ranges 1 watchdog exit 0; echo $?"},
	{"a main thread that ends first", "PROBE_CUDA= probe ranges 1 pthread-exit"},
	{"the lowest free descriptor", "probe ranges 1 reuse-lowest"},
	{"the same, once the main thread has ended", "PROBE_CUDA= probe ranges 1 reuse-lowest-without-main"},
	{"a deleted working directory", "mkdir gone; cd gone; rmdir ../gone; probe ranges 1"},
	{"an address limit lowered later", "PROBE_CUDA= probe ranges 1 lower-address-limit grab 200 ranges 8000 say fine"},
}

// leftOut use CUDA and NVTX where nsys would kill them.
var leftOut = []program{
	{"ulimit -f", "ulimit -f 20000; probe ranges 200000 say fine"},
	{"ulimit -v", "ulimit -v 200000; probe ranges 5 say fine"},
	{"ulimit -d", "ulimit -d 100000; probe ranges 5 say fine"},
	{"ulimit -n", "ulimit -n 16; probe ranges 5 say fine"},
	{"ulimit -s", "ulimit -s 128; probe ranges 5 say fine"},
	{"ulimit -u", "ulimit -u 64; exec probe ranges 5 say fine"},
	{"a limit lowered later", "probe ranges 1 lower-file-limit ranges 20000 sleep 400 say fine"},
	{"descriptors closed unseen", "PROBE_CUDA= probe ranges 1 close-by-instruction" + afterClosing},
}

var buildSanitized = sync.OnceValue(func() error {
	for _, sanitizer := range []string{"address", "undefined", "thread"} {
		if err := InstallProbe(prefix+"/bin/probe-"+sanitizer, "-O0", "-fsanitize="+sanitizer); err != nil {
			return err
		}
	}
	return nil
})

// compare runs the programs one after the other, bare and in one wrapped run, and
// checks the output and status of each. It returns what gpuwrap itself said.
func (u *user) compare(programs ...program) string {
	u.t.Helper()
	Must(u.t, buildSanitized())
	var script string
	for i, p := range programs {
		WriteFile(u.t, u.path(fmt.Sprint("program-", i)), p.script)
		script += fmt.Sprintf("timeout 60 bash program-%d >$1-%[1]d 2>&1; echo status $? >>$1-%[1]d\n", i)
	}
	WriteFile(u.t, u.path("all.sh"), script)
	u.shell("bash all.sh bare").Exits(0)
	said := u.gpuwrap("--quiet -- bash all.sh wrapped").Exits(0).Err.String()
	for i, p := range programs {
		bare := Content(u.t, u.path(fmt.Sprint("bare-", i)))
		Contains(u.t, bare, "status 0\n")
		Equal(u.t, p.name, Content(u.t, u.path(fmt.Sprint("wrapped-", i))), bare)
	}
	return said
}

func TestBystandersBehaveAsTheyDoBare(t *testing.T) {
	_, err := exec.LookPath("ssh")
	Need(t, err == nil, "ssh")
	onEachSimGPU(t, func(t *testing.T, u *user) {
		Equal(t, "what gpuwrap said", u.with("PROBE_CUDA=").compare(bystanders...), "")
		Equal(t, "trace", Verdicts(u.report()), "empty:no-cuda-process")
	})
}

func TestTracedProcessesBehaveAsTheyDoBare(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		Equal(t, "what gpuwrap said", u.with("GPUWRAP_WINDOW_SIZE=200M").compare(tracedAllTheSame...), "")
		r := u.report()
		Equal(t, "trace", Verdicts(r), "complete")
		Equal(t, "its explanation", r.Traces[0].Explanation, "")
		Equal(t, "kernels", r.Totals.Kernels, 6*8001+4)
		Equal(t, "ranges", r.Totals.NVTXRanges, 7*8001+7)
	})
}

func TestProcessesThatNsysWouldKillRunUntraced(t *testing.T) {
	onEachSimGPU(t, func(t *testing.T, u *user) {
		said := u.compare(leftOut...)
		Contains(t, said, "runs untraced: its limits")
		Equal(t, "lines on stderr", strings.Count(said, "\n"), 1)
		r := u.report()
		Equal(t, "cause", string(*r.Traces[0].Cause), "resource-limit")
		Equal(t, "processes named", len(r.Traces[0].Absent), len(leftOut))
	})
}

// nsys first makes its file longer and then maps the new part. The first growth is that of the file's header.
func TestDescriptorsClosedWhileNsysGrowsItsFileCostOnlyThatProcessesTrace(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		Must(t, Compile("stubs/closer.c", u.path("closer.so"), "-D_GNU_SOURCE", "-shared", "-fPIC"))
		const growths = 3
		var programs []program
		for growth := 1; growth <= growths; growth++ {
			closer := fmt.Sprintf("CLOSE_AFTER_GROWTH=%d LD_PRELOAD=$LD_PRELOAD:%s ", growth, u.path("closer.so"))
			programs = append(programs, program{fmt.Sprint("after growth ", growth), closer + "probe ranges 50000 say fine"})
		}
		u.with("PROBE_CUDA=").compare(append(programs, program{"afterwards", "probe range spared 0"})...)
		r := u.report()
		Equal(t, "trace", Verdicts(r), "partial:resource-limit")
		Equal(t, "processes named", len(r.Traces[0].Absent), growths)
		isSpared := func(tally measure.Tally) bool { return tally.Name == "spared" }
		Equal(t, "the later process's range is kept", slices.ContainsFunc(r.TopRanges, isSpared), true)
	})
}

func TestLimitsThatATracedProcessSetsWorkAsTheyDoBare(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u.compare(program{"limits.py", "python3 " + InCheckout("test/workloads/limits.py")})
	})
}

func TestAProcessInWhichNsysAbortsRunsUntraced(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		Must(t, Compile("stubs/failing_nsys.c", u.path("failing.so"), "-shared", "-fPIC"))
		p := u.gpuwrap("-- env GPUWRAP_SESSION_CUDA=" + u.path("failing.so") + " probe kernels 1 exit 3").Exits(3)
		Contains(t, p.Err.String(), "runs untraced: nsys failed")
		Equal(t, "trace", Verdicts(u.report()), "empty:nsys-failed")
	})
}

func TestAChildOfAProcessThatWasKeptOutIsNamedToo(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.with("PROBE_CUDA=")
		u.gpuwrap("-- prlimit --nofile=20 probe ranges 1 fork cuda").Exits(0)
		Equal(t, "processes named", len(u.report().Traces[0].Absent), 2)
	})
}

func TestASilentAgentCostsOnlyThatProcessesTrace(t *testing.T) {
	forEachNsys(t, func(t *testing.T, u *user) {
		said := u.compare(program{"beside a stopped agent", withAgentStopped + "probe ranges 5 say fine"}, program{"afterwards", "probe ranges 2"})
		Contains(t, said, "runs untraced: nsys did not answer")
		r := u.report()
		Equal(t, "trace", Verdicts(r), "partial:nsys-silent")
		u.holds(r, 2)

		// An agent that hangs looks like any other. Here the file "alive" names a process that is running.
		const disguised = `sed -i "2s|.*|/proc/$$/stat|; 3s|.*|$(cut -d' ' -f22 /proc/$$/stat)|" "$GPUWRAP_SESSION/alive"; `
		p := u.gpuwrap("--quiet -- bash -c", withAgentStopped+disguised+"probe ranges 5 say fine exit 3").Exits(3)
		Equal(t, "output beside a hung agent", p.Out.String(), "fine\n")
		Equal(t, "that trace", Verdicts(u.report()), "empty:nsys-silent")
	})
}

func TestOptionsThatNeedTheProxyImplyInjectAll(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		for flag, want := range map[string]bool{
			"--inject=cuda": false, "--nsys-arg=--trace=cuda": false,
			"--inject=all": true, "--nsys-arg=--trace=cuda,osrt": true, "--nsys-arg=--trace=cuda,mpi": true, "--nsys-arg=--python-sampling=true": true,
		} {
			preloaded := u.gpuwrap(flag + " -- printenv LD_PRELOAD").Exits(0).Out.String()
			Equal(t, "nsys is preloaded under "+flag, strings.Contains(preloaded, "libToolsInjectionProxy"), want)
		}
		Contains(t, u.gpuwrap("--inject=cdua -- true").Exits(125).Err.String(), "did you mean cuda?")
	})
}

// nsys is untouched here, so that the real CUPTI loads.
func TestACUDAProcessGrowsLittle(t *testing.T) {
	t.Parallel()
	u := newGPUUser(t)
	peak := func(p *Process) int {
		mebibytes, err := strconv.Atoi(strings.TrimSpace(p.Exits(0).Out.String()))
		Must(t, err)
		return mebibytes
	}
	// The shell keeps the wrapper's own peak out of the figure.
	const workload = "probe ranges 10 sleep 400 peak; true"
	bare := peak(u.shell(workload))
	for _, version := range SimulatedVersions {
		nsys := UntouchedNsys(version)
		if growth := peak(u.gpuwrap("--nsys", nsys, "--", "bash", "-c", workload)) - bare; growth > 64 {
			t.Errorf("under nsys %s, the process grew by %d MiB", version, growth)
		}
	}
	directives := u.with("NSYS_CONFIG_DIRECTIVES=CUPTINumBuffers=9").gpuwrap("-- printenv NSYS_CONFIG_DIRECTIVES").Exits(0).Out.String()
	Equal(t, "the user's own count", directives, "CUPTINumBuffers=9\n")
}

func TestLibnvperfLoadsWhenCUPTIAsksForIt(t *testing.T) {
	t.Parallel()
	u := newGPUUser(t).with("GPUWRAP_NSYS=" + Nsys("2025.6"))
	const script = `import simgpu; simgpu.init(); print("libnvperf_host" in open("/proc/self/maps").read())`
	Equal(t, "unasked", u.gpuwrap("-- python3 -c", script).Exits(0).Out.String(), "False\n")
	Equal(t, "asked", u.with("SIMGPU_NEEDS_NVPERF=1").gpuwrap("-- python3 -c", script).Exits(0).Out.String(), "True\n")
}
