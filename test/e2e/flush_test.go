package e2e

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

var buildCUDAStubs = sync.OnceValue(func() error {
	return cmp.Or(
		os.MkdirAll(prefix+"/nsys", 0o755), os.MkdirAll(prefix+"/torch", 0o755),
		Compile("stubs/cupti.c", prefix+"/nsys/libcupti.so.13.0", "-shared", "-fPIC", "-Wl,-Bsymbolic"),
		Compile("stubs/cupti.c", prefix+"/torch/libcupti.so.13", "-shared", "-fPIC"),
		Compile("stubs/injection.c", prefix+"/nsys/libToolsInjection64.so", "-shared", "-fPIC"),
		Compile("workloads/kernels.c", prefix+"/bin/kernels"),
	)
})

// cudaUser runs programs with the flush library over a stub CUPTI, in an open window.
type cudaUser struct {
	*user
	signs inject.Signs
}

func newCUDAUser(t *testing.T, variables ...string) cudaUser {
	if err := buildCUDAStubs(); err != nil {
		t.Fatal(err)
	}
	u := newUser(t)
	signs := inject.Signs(u.temp)
	if err := signs.Announce(os.Getpid()); err != nil {
		t.Fatal(err)
	}
	signs.SetOpen(true)
	libraries := inject.Libraries{Flush: prefix + "/libexec/gpuwrap/libgpuwrap-flush.so", Guard: prefix + "/libexec/gpuwrap/libgpuwrap-guard.so"}
	u = u.with(inject.Variables(nil, environ.List{"CUDA_INJECTION64_PATH=" + prefix + "/nsys/libToolsInjection64.so"}, libraries, signs)...)
	u = u.with("CUPTI_STUB="+prefix+"/nsys/libcupti.so.13.0", "OTHER_CUPTI="+prefix+"/torch/libcupti.so.13", "CUPTI_STUB_LOG="+u.path("flushes"))
	return cudaUser{u.with(variables...), signs}
}

func (u cudaUser) run(ending string) *Process { return Start(u.t, u.command("kernels", ending)) }

// flushes returns the kernels that reached the log, and the number of flushes with each flag.
func (u cudaUser) flushes() (kernels int, flags map[int]int) {
	log, _ := os.ReadFile(u.path("flushes"))
	flags = map[int]int{}
	for line := range strings.Lines(string(log)) {
		var pid, flag, count int
		if _, err := fmt.Sscan(line, &pid, &flag, &count); err == nil {
			kernels += count
			flags[flag]++
		}
	}
	return kernels, flags
}

func TestFlushSavesEveryWayOfEnding(t *testing.T) {
	for ending, want := range map[string]struct{ kernels, forced int }{
		"exit": {100, 0}, "_exit": {100, 1}, "_Exit": {100, 1}, "handler": {100, 1}, "vfork": {200, 1}, "blocked": {100, 1},
	} {
		u := newCUDAUser(t)
		u.run(ending).Exits(7)
		kernels, flags := u.flushes()
		Equal(t, "kernels after "+ending, kernels, want.kernels)
		Equal(t, "forced flushes after "+ending, flags[1], want.forced)
	}
	plain := newCUDAUser(t, "LD_PRELOAD=", "CUDA_INJECTION64_PATH="+prefix+"/nsys/libToolsInjection64.so")
	plain.run("_exit").Exits(7)
	kernels, _ := plain.flushes()
	Equal(t, "kernels without the library", kernels, 0)
}

func TestFlushKeepsUpWithABusyProcessThatIsKilled(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		u := newCUDAUser(t)
		p := u.run("busy").Await(strings.Repeat(".", 1500))
		_ = p.Process.Signal(signal)
		Equal(t, "signal", p.Finish().Status.Signal(), signal)
		// It launches at most one kernel a millisecond.
		kernels, flags := u.flushes()
		if lost := 100 + len(p.Out.String()) - kernels; lost > 500 || flags[1] > 0 {
			t.Errorf("%d kernels were lost, and %d flushes forced", lost, flags[1])
		}
	}
}

func TestFlushNeverHangsAnExit(t *testing.T) {
	newCUDAUser(t).run("handler-locked").Exits(7)
	newCUDAUser(t, "CUPTI_STUB_FLUSH_MS=600000").run("_exit").Exits(7)
}

func TestFlushSurvivesAForkStorm(t *testing.T) {
	// Slow flushes hold CUPTI's lock for a sixth of the time, and each child needs it.
	u := newCUDAUser(t, "CUPTI_STUB_FLUSH_MS=50")
	u.run("storm").Exits(7)
	kernels, flags := u.flushes()
	Equal(t, "kernels", kernels, 100)
	if flags[0] == 0 || flags[1] != 1 {
		t.Errorf("flushes by flag: %v; want periodic ones, and one forced", flags)
	}
}

func TestFlushDoesNothingWithoutCUDA(t *testing.T) {
	u := newCUDAUser(t)
	const threads = 1
	u.run("no-cuda").Exits(threads)
	Equal(t, "CUDA processes", len(u.signs.CUDAProcesses()), 0)
}

func TestFlushRestsWhileNoWindowIsOpen(t *testing.T) {
	u := newCUDAUser(t)
	u.signs.SetOpen(false)
	command := u.command("kernels", "wait")
	input, _ := command.StdinPipe()
	p := Start(t, command)
	time.Sleep(700 * time.Millisecond)
	_, flags := u.flushes()
	Equal(t, "flushes while closed", len(flags), 0)
	u.signs.SetOpen(true)
	Eventually(t, "a flush", func() bool { kernels, _ := u.flushes(); return kernels == 100 })
	_ = input.Close()
	p.Exits(7)
}

func TestFlushAnnouncesForkedWorkers(t *testing.T) {
	u := newCUDAUser(t, "RANK=3")
	u.run("forked").Exits(0)
	processes := u.signs.CUDAProcesses()
	Equal(t, "announced", fmt.Sprint(len(processes), processes[0].Name, *processes[0].Rank, processes[0].Obstacle), fmt.Sprint(1, "kernels", 3, job.CauseForkedWorker))
	kernels, _ := u.flushes()
	Equal(t, "kernels", kernels, 100)
}

// A missing symbol version in a preloaded library is fatal to the program.
func TestLibrariesLoadUnderAnOldGlibc(t *testing.T) {
	Want(t, exec.Command("sh", "-c", "[ $(uname -m) = x86_64 ]").Run() == nil, "x86-64")
	for _, path := range Glob(prefix, "libexec/gpuwrap/*.so") {
		library, err := elf.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		symbols, _ := library.ImportedSymbols()
		for _, symbol := range symbols {
			var minor int
			if _, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); minor > 17 {
				t.Errorf("%s needs %s@%s", filepath.Base(path), symbol.Name, symbol.Version)
			}
		}
		_ = library.Close()
	}
}
