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
	{"report", (*bench).report},
	{"timeline", (*bench).timeline},
	{"ray-events", (*bench).rayEvents},
	{"ray-job", (*bench).rayJob},
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: bench BUILD-DIR [SUITE...]")
		os.Exit(2)
	}
	b := &bench{gpuwrap: must(filepath.Abs(os.Args[1] + "/bin/gpuwrap")), scratch: must(os.MkdirTemp("", "gpuwrap-bench-"))}
	func() {
		defer os.RemoveAll(b.scratch)
		for _, suite := range suites {
			if len(os.Args) == 2 || slices.Contains(os.Args[2:], suite.name) {
				fmt.Println(suite.name)
				suite.run(b)
			}
		}
	}()
	if b.missed {
		os.Exit(1)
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
	verdict := map[bool]string{true: "met", false: "MISSED"}[met]
	b.show(what, fmt.Sprintf("%-12s goal: %s, %s", figure, goal, verdict))
	b.missed = b.missed || !met
}

func (b *bench) command(argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env, command.Dir = []string{"HOME=" + b.scratch, "TMPDIR=" + b.scratch, "PATH=" + os.Getenv("PATH")}, b.scratch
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
	// A child starts with its parent's peak, so that is brought down first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	began := time.Now()
	if err := command.Run(); err != nil {
		panic(fmt.Errorf("%s: %w\n%s", command, err, &complaints))
	}
	state := command.ProcessState
	return cost{time.Since(began), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10}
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
