// Command bench measures gpuwrap beside its peers, and fails if a goal is missed.
//
//	bench BUILD-DIR [SUITE...]
package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

// bench is one run of the suites.
type bench struct {
	gpuwrap string
	// scratch is also the HOME of everything that runs.
	scratch string
	missed  bool
}

var suites = []struct {
	name string
	run  func(*bench)
}{
	{"wrapper", (*bench).wrapper},
	{"tracing", (*bench).tracing},
	{"endings", (*bench).endings},
	{"hooks", (*bench).hooks},
	{"sampler", (*bench).sampler},
	{"node-sampler", (*bench).nodeSampler},
	{"stacks", (*bench).stacks},
	{"report", (*bench).report},
	{"verdict", (*bench).verdict},
	{"quota", (*bench).quota},
	{"array", (*bench).array},
	{"timeline", (*bench).timeline},
	{"ray-events", (*bench).rayEvents},
	{"ray-job", (*bench).rayJob},
	{"fleet", (*bench).fleet},
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: bench BUILD-DIR [SUITE...]")
		os.Exit(2)
	}
	b := &bench{gpuwrap: must(filepath.Abs(os.Args[1] + "/bin/gpuwrap")), scratch: must(os.MkdirTemp("", "gpuwrap-bench-"))}
	b.run(os.Args[2:])
	if b.missed {
		os.Exit(1)
	}
}

// run runs the named suites, or all of them.
func (b *bench) run(names []string) {
	defer os.RemoveAll(b.scratch)
	for _, suite := range suites {
		if len(names) == 0 || slices.Contains(names, suite.name) {
			fmt.Println(suite.name)
			suite.run(b)
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (b *bench) show(what, figure string) { fmt.Printf("  %-58s %s\n", what, figure) }

func (b *bench) goal(what, figure, goal string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.missed = true
	}
	b.show(what, fmt.Sprintf("%-12s goal: %s, %s", figure, goal, verdict))
}

func (b *bench) command(argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = []string{"HOME=" + b.scratch, "TMPDIR=" + b.scratch, "PATH=" + os.Getenv("PATH")}
	command.Dir = b.scratch
	return command
}

// cost is what one command took.
type cost struct {
	wall, cpu time.Duration
	peak      int64
}

func timeRun(command *exec.Cmd) cost {
	var complaints bytes.Buffer
	if command.Stdout != nil {
		command.Stderr = &complaints
	}
	// A child inherits its parent's peak memory, so this process's own is reset first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	began := time.Now()
	if err := command.Run(); err != nil {
		panic(fmt.Errorf("%s: %w\n%s", command, err, &complaints))
	}
	state := command.ProcessState
	peakKiB := state.SysUsage().(*syscall.Rusage).Maxrss
	return cost{wall: time.Since(began), cpu: state.UserTime() + state.SystemTime(), peak: peakKiB << 10}
}

// medians runs the commands in turn, so that a change in the machine's load hits all alike.
func medians(rounds int, commands ...func() *exec.Cmd) []time.Duration {
	times := make([][]time.Duration, len(commands))
	for range rounds {
		for i, command := range commands {
			times[i] = append(times[i], timeRun(command()).wall)
		}
	}
	middle := make([]time.Duration, len(commands))
	for i := range times {
		slices.Sort(times[i])
		middle[i] = times[i][rounds/2]
	}
	return middle
}
