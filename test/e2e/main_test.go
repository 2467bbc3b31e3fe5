// Package e2e uses the installed product as a user would, without Slurm or root.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

var (
	prefix  string // where the product is installed
	anyNsys = sync.OnceValue(AnyNsys)
)

func TestMain(m *testing.M) {
	root, err := os.MkdirTemp("", "gpuwrap-e2e-")
	if err == nil {
		err = Install(root)
	}
	code := 1
	prefix = filepath.Join(root, "usr")
	if err == nil {
		code = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(root)
	os.Exit(code)
}

// user has a home and a temporary directory of its own, and sees no GPU.
type user struct {
	t          *testing.T
	home, temp string
	env        []string
	// cpus confines the user's commands, as taskset -c does, unless it is empty.
	cpus string
}

func newUser(t *testing.T) *user {
	home, err := os.MkdirTemp(filepath.Dir(prefix), "home") //nolint:usetesting // Apptainer's options cannot carry t.TempDir's names
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	u := &user{t: t, home: home, temp: filepath.Join(home, "tmp")}
	if err := os.Mkdir(u.temp, 0o700); err != nil {
		t.Fatal(err)
	}
	u.env = []string{
		"HOME=" + home, "TMPDIR=" + u.temp, "PATH=" + prefix + "/bin:/usr/bin:/bin",
		"LD_LIBRARY_PATH=" + prefix + "/lib:" + SimGPU() + "/lib", "NVML_STUB=" + u.path("nvml"),
	}
	return u
}

// newTracingUser traces everything with real nsys.
func newTracingUser(t *testing.T) *user {
	Need(t, anyNsys() != "", "nsys")
	return newUser(t).with("GPUWRAP_NSYS="+anyNsys(), "GPUWRAP_PROFILE=trace")
}

func (u *user) with(variables ...string) *user {
	changed := *u
	changed.env = slices.Concat(u.env, variables)
	return &changed
}

// withGPU gives the stub NVML a GPU, and further lines of scenario.
func (u *user) withGPU(lines ...string) *user {
	WriteFile(u.t, u.path("nvml"), "gpu GPU-stub 0 /dev/null Stub GPU\n"+strings.Join(append(lines, ""), "\n"))
	return u
}

func (u *user) path(name string) string { return filepath.Join(u.home, name) }

func (u *user) command(name string, args ...string) *exec.Cmd {
	if own := filepath.Join(prefix, "bin", name); len(Glob(own)) > 0 {
		name = own
	}
	command := exec.Command(name, args...)
	if u.cpus != "" {
		command = exec.Command("taskset", append([]string{"-c", u.cpus, name}, args...)...)
	}
	command.Env = u.env
	command.Dir = u.home
	return command
}

// gpuwrap splits its command line at spaces; more arguments follow it as they are.
func (u *user) gpuwrap(line string, more ...string) *Process {
	u.t.Helper()
	return Start(u.t, u.command("gpuwrap", append(strings.Fields(line), more...)...))
}

func (u *user) shell(script string) *Process {
	u.t.Helper()
	return Start(u.t, u.command("bash", "-c", script))
}

func (u *user) report(args ...string) *report.Report {
	u.t.Helper()
	return u.gpuwrap("report --json", args...).Report()
}

func (u *user) touch(name string) { WriteFile(u.t, u.path(name), "") }

// archived lists the files of all runs that match a pattern.
func (u *user) archived(pattern string) []string {
	return Glob(u.home, "gpuwrap/*/*/runs/*", pattern)
}

// awaitRun waits until the only run's archived record meets a condition.
func (u *user) awaitRun(what string, holds func(*job.Run) bool) (run *job.Run) {
	u.t.Helper()
	Eventually(u.t, what, func() bool {
		for _, record := range u.archived(job.RunFile) {
			run, _ = archive.ReadRun(filepath.Dir(record))
		}
		return run != nil && holds(run)
	})
	return run
}

func closed(index int) func(*job.Run) bool {
	return func(run *job.Run) bool {
		return run.Tracing != nil && len(run.Tracing.Windows) > index && !run.Tracing.Windows[index].ClosedAt.IsZero()
	}
}

// leftovers lists the living processes that have this user's home.
func (u *user) leftovers() (names []string) {
	for _, dir := range Glob("/proc/[0-9]*") {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if env, _ := proc.Host.Environ(pid); slices.Contains(env, "HOME="+u.home) {
			stat, _ := proc.Host.Stat(pid)
			names = append(names, stat.Name)
		}
	}
	return names
}

func (u *user) leavesNothing() {
	u.t.Helper()
	Eventually(u.t, "the run's processes to end", func() bool { return len(u.leftovers()) == 0 })
	Equal(u.t, "temporary files", strings.Join(Glob(u.temp, "*"), " "), "")
}

// inBothModes runs a test untraced, and under real nsys with a probe that starts CUDA.
func inBothModes(t *testing.T, test func(*testing.T, *user)) {
	t.Run("untraced", func(t *testing.T) {
		t.Parallel()
		test(t, newUser(t))
	})
	t.Run("traced", func(t *testing.T) {
		t.Parallel()
		test(t, newGPUUser(t))
	})
}
