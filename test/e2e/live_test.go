package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/liveview"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// liveProgram stands at line 3 until it is ended.
const liveProgram = `import signal
def wait_here():
    signal.pause()
wait_here()
`

// startLiveJob returns once "gpuwrap stacks" has found the program at its line.
func startLiveJob(u *user) (workload *Process, id string) {
	WriteFile(u.t, u.path("live.py"), liveProgram)
	workload = u.gpuwrap("--profile=off -- python3 live.py")
	u.t.Cleanup(func() {
		_ = workload.Process.Signal(syscall.SIGCONT)
		_ = workload.Process.Signal(syscall.SIGTERM)
		workload.Finish()
	})
	id = u.awaitRun("the run's record", func(*job.Run) bool { return true }).JobID()
	Eventually(u.t, "the program to reach its line", func() bool { return livePlace(liveView(u, "stacks --wait=1m")) == "live.py:3 in wait_here" })
	return workload, id
}

func liveView(u *user, line string) *liveview.Watch {
	u.t.Helper()
	view := &liveview.Watch{Stacks: &liveview.Stacks{}}
	Must(u.t, json.Unmarshal([]byte(u.gpuwrap(line, "--json").Exits(0).Out.String()), view))
	return view
}

func livePlace(view *liveview.Watch) string {
	if len(view.Groups) != 1 || len(view.Groups[0].Frames) == 0 {
		return ""
	}
	return view.Groups[0].Frames[0].String()
}

func TestStacksAreLiveAndThenTheLast(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	workload, id := startLiveJob(u)
	view := liveView(u, "stacks --wait=1m "+id)
	Equal(t, "live", view.Live, true)
	Equal(t, "the ranks", fmt.Sprint(view.Groups[0].Ranks), "[0]")
	Contains(t, u.gpuwrap("stacks --wait=1m").Exits(0).Out.String(), "Live stacks of 1 rank", "live.py:3 in wait_here", "live.py:4 in <module>")

	Eventually(t, "the line to be archived", func() bool { return livePlace(liveView(u, "stacks --wait=0")) == "live.py:3 in wait_here" })
	Must(t, workload.Process.Signal(syscall.SIGSTOP))
	Eventually(t, "the wrapper to stop", func() bool {
		return strings.Contains(Content(t, fmt.Sprintf("/proc/%d/stat", workload.Process.Pid)), ") T ")
	})
	Contains(t, u.gpuwrap("stacks --wait=100ms").Exits(0).Out.String(), "Not live: task 0", "live.py:3 in wait_here")
	Must(t, workload.Process.Signal(syscall.SIGCONT))

	Must(t, workload.Process.Signal(syscall.SIGTERM))
	workload.Finish()
	Contains(t, u.gpuwrap("stacks", u.path("gpuwrap/local/"+id)).Exits(0).Out.String(), "has ended", "kept at SIGTERM", "live.py:3 in wait_here")
	Contains(t, u.gpuwrap("watch").Exits(0).Out.String(), "has ended", "gpuwrap report "+id)
	Contains(t, u.gpuwrap("watch local-none").Exits(1).Err.String(), "job local-none is not in")
}

func TestWatchFollowsAJobOnATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t).withGPU(Hopper)
	workload, id := startLiveJob(u)
	interrupted, keyboard := StartOnTerminal(t, u.command("gpuwrap", "watch"))
	staying, _ := StartOnTerminal(t, u.command("gpuwrap", "watch", id))
	interrupted.Await("400 W")
	_, err := keyboard.Write([]byte{'C' - '@'})
	Must(t, err)
	interrupted.Exits(0)

	view := liveView(u, "watch --wait=1m")
	Equal(t, "the GPU", view.GPUs[0].UUID, "GPU-stub")
	Equal(t, "its load", *view.GPUs[0].MeanLoad, 80)
	staying.Await("live.py:3 in wait_here").Await("GPU-stub")
	Must(t, workload.Process.Signal(syscall.SIGTERM))
	staying.Await("has ended").Exits(0)
}

func TestGoToolPprofReadsARunsProfile(t *testing.T) {
	Lengthy(t) // go builds pprof on its first use
	t.Parallel()
	u := newUser(t)
	workload, id := startLiveJob(u)
	Eventually(t, "the line to be in the profile", func() bool {
		u.gpuwrap("stacks --pprof out.pb.gz", id).Finish()
		top, _ := exec.Command("go", "tool", "pprof", "-top", "-lines", "-tagfocus=rank=^0$", u.path("out.pb.gz")).CombinedOutput()
		return strings.Contains(string(top), "live.wait_here ") && strings.Contains(string(top), "live.py:3\n")
	})
	Must(t, workload.Process.Signal(syscall.SIGTERM))
}
