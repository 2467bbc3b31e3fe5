package wrapper

import (
	"crypto/rand"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// Run takes over a whole process, so the tests of it start this program again.
const (
	// asWrapper makes the program wrap its arguments. Its value may name a fault to stage.
	asWrapper = "WRAPPER_TEST_AS_WRAPPER"
	// coverageDir is where it adds to the coverage of the tests.
	coverageDir = "WRAPPER_TEST_COVERAGE_DIR"
)

func TestMain(m *testing.M) {
	fault, isWrapper := os.LookupEnv(asWrapper)
	switch {
	case !isWrapper:
		os.Exit(m.Run())
	case os.Args[1] == "summarize":
		_ = os.WriteFile("summarize-arguments", []byte(strings.Join(os.Args[1:], " ")), 0o600)
		os.Exit(0)
	}
	status, err := Run(os.Args[1:], func() (config.Config, error) { return stagedSettings(fault) })
	if err != nil {
		Warn("%v", err)
		status = 125 << 8
	}
	writeCoverage(m)
	child.ExitAs(status)
}

func stagedSettings(fault string) (config.Config, error) {
	settings, err := config.ForUser("no-site-file", os.Getenv, func(error) {})
	settings.StateDir = filepath.Join(os.Getenv("HOME"), "no-hooks")
	switch fault {
	case "bug":
		panic("a bug")
	case "switched off":
		settings.Enabled = false
	}
	return settings, err
}

// writeCoverage silently runs no tests, after which package testing writes its counters.
func writeCoverage(m *testing.M) {
	dir := os.Getenv(coverageDir)
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if dir == "" || err != nil {
		return
	}
	_ = unix.Dup3(int(null.Fd()), unix.Stdout, 0)
	_ = unix.Dup3(int(null.Fd()), unix.Stderr, 0)
	os.Args = []string{os.Args[0], "-test.run=^$", "-test.gocoverdir=" + dir}
	m.Run()
}

// account is a user with a home of their own, which is also the working directory.
type account struct {
	t          *testing.T
	home, temp string
	env        []string
}

func newAccount(t *testing.T) account {
	a := account{t: t, home: t.TempDir(), temp: t.TempDir()}
	return a.with(
		asWrapper+"=", coverageDir+"="+flag.Lookup("test.gocoverdir").Value.String(), "GORACE=atexit_sleep_ms=0",
		"HOME="+a.home, "TMPDIR="+a.temp, "USER=someone", "PATH="+a.path("bin")+":/usr/bin:/bin",
		"SLURM_CONF="+WriteFile(t, a.path("slurm.conf"), ""), "GPUWRAP_NSYS="+a.path("bin/nsys"),
	)
}

func (a account) path(name string) string { return filepath.Join(a.home, name) }

// install writes a program.
func (a account) install(name, content string) string {
	a.t.Helper()
	return WriteFile(a.t, a.path(name), content)
}

// with adds variables. A later one replaces an earlier one.
func (a account) with(env ...string) account {
	a.env = slices.Concat(a.env, env)
	return a
}

// inJob makes it task 0 of a job whose id no other test has.
func (a account) inJob() account {
	id := strings.Map(func(r rune) rune { return '1' + r%9 }, rand.Text()[:9])
	return a.with("SLURM_JOB_ID="+id, "SLURM_CLUSTER_NAME=test", "SLURM_STEP_ID=0", "SLURM_PROCID=0", "SLURMD_NODENAME=localhost")
}

// wrapped is a running wrapper.
type wrapped struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr strings.Builder
}

func (a account) start(argv ...string) *wrapped {
	a.t.Helper()
	self, err := os.Executable()
	Must(a.t, err)
	w := &wrapped{t: a.t, command: exec.CommandContext(a.t.Context(), self, argv...)}
	w.command.Env = a.env
	w.command.Dir = a.home
	w.command.Stdout = &w.stdout
	w.command.Stderr = &w.stderr
	Must(a.t, w.command.Start())
	return w
}

func (a account) shell(script string) *wrapped {
	a.t.Helper()
	return a.start("sh", "-c", script)
}

// ends waits for the wrapper, and checks how it ended.
func (w *wrapped) ends(want string) *wrapped {
	w.t.Helper()
	_ = w.command.Wait()
	got := child.Describe(w.command.ProcessState.Sys().(syscall.WaitStatus))
	if got != want {
		w.t.Fatalf("the wrapper's end is %q, want %q; it said:\n%s", got, want, &w.stderr)
	}
	return w
}

// untilReleased is a script that runs until release is called.
const untilReleased = "until [ -e released ]; do sleep 0.02; done;"

func (a account) release() { WriteFile(a.t, a.path("released"), "") }

func (a account) runDirs() []string { return Glob(a.home, "gpuwrap/*/*", job.RunsDir, "*") }

// awaitRun returns the first archived record that satisfies holds.
func (a account) awaitRun(what string, holds func(*job.Run) bool) (found *job.Run) {
	a.t.Helper()
	Eventually(a.t, what, func() bool {
		for _, dir := range a.runDirs() {
			run, err := archive.ReadRun(dir)
			if err == nil && holds(run) {
				found = run
				return true
			}
		}
		return false
	})
	return found
}

func anyRun(*job.Run) bool { return true }

// onlyRun returns the one record in the archive.
func (a account) onlyRun() *job.Run {
	a.t.Helper()
	dirs := a.runDirs()
	if len(dirs) != 1 {
		a.t.Fatalf("the archived runs are %q, want one", dirs)
	}
	run, err := archive.ReadRun(dirs[0])
	Must(a.t, err)
	return run
}
