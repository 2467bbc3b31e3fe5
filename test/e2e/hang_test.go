package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const hangAfter = 1500 * time.Millisecond

// waiting starts testdata/waits.py with a rank for each of the ways.
func (u *user) waiting(python, flags, ways string) *Process {
	program := InCheckout("test/e2e/testdata/waits.py")
	return u.gpuwrap(fmt.Sprint("--profile=off --hang-after=", hangAfter, " ", flags, " -- ", python, " ", program, " ", ways))
}

// hangsInCI are the scenes that CI has time for.
var hangsInCI = []string{
	"polls polls locks polls", "waits_for_a_pool", "spins_in_c spins_in_c sleeps", "sleeps downloads", "serves", "sleeps runs_a_compiler",
}

func hangScene(t *testing.T, ways string, test func(*testing.T, *user)) {
	t.Run(ways, func(t *testing.T) {
		if !slices.Contains(hangsInCI, ways) {
			Lengthy(t)
		}
		t.Parallel()
		test(t, newUser(t))
	})
}

func TestAHangIsNamedAndEnded(t *testing.T) {
	for _, c := range []struct {
		ways, function string
		rank           int
	}{
		{"sleeps", "sleeps", 0},
		{"locks", "locks", 0},
		{"waits_with_a_heartbeat", "waits_with_a_heartbeat", 0},
		{"locks_beside_a_timer", "locks", 0},
		{"locks_beside_a_server", "locks", 0},
		{"joins_beside_a_beat", "locks", 0},
		{"waits_for_a_pool", "sleeps", 0},
		{"polls polls locks polls", "locks", 2},
		{"polls sleeps_again_and_again polls", "sleeps_again_and_again", 1},
		{"spins reads spins", "reads", 1},
		{"spins_in_c spins_in_c sleeps", "sleeps", 2},
		{"sleeps spins sleeps", "spins", 1},
		{"reads accepts reads", "accepts", 1},
		{"stops locks locks", "stops", 0},
		{"locks leaves locks", "", 1},
	} {
		hangScene(t, c.ways, func(t *testing.T, u *user) {
			p := u.withGPU("load 100").waiting(failingPython(t, "3.12"), "--on-hang=end", c.ways).Finish()
			Equal(t, "the signal", p.Status.Signal(), syscall.SIGTERM)
			Equal(t, "lines about it", strings.Count(p.Err.String(), "gpuwrap: hang: no rank has made progress"), 1)
			r := u.report()
			t.Log(p.Err.String())
			Equal(t, "the ending", failedEndedBy(r), "failure")
			Equal(t, "the first finding", r.Findings[0].ID, "hang")
			Equal(t, "its rank", r.Findings[0].Rank, c.rank)
			Contains(t, r.Verdict, "The job hung")
			if c.function != "" {
				Equal(t, "its function", r.Findings[0].Where.Function, c.function)
				Contains(t, u.gpuwrap("stacks --json", r.Jobs[0].Job).Exits(0).Out.String(), `"occasion": "hang"`)
			}
			u.leavesNothing()
		})
	}
}

func isNoHang(t *testing.T, u *user, python, ways string) {
	p := u.waiting(python, "--on-hang=end", ways)
	run := u.awaitRun("time enough for a hang", func(run *job.Run) bool { return run.Exit != nil || run.Elapsed() > 3*hangAfter })
	Equal(t, "its having ended", run.Exit != nil, false)
	for _, below := range proc.Host.Descendants(p.Process.Pid, nil) {
		_ = syscall.Kill(below.PID, syscall.SIGKILL)
	}
	if said := p.Finish().Err.String(); strings.Contains(said, "hang:") {
		t.Error(said)
	}
}

func TestWorkAndIdlenessAreNoHang(t *testing.T) {
	for _, ways := range []string{
		"sleeps steps_slowly", "sleeps counts_slowly", "sleeps steps_in_a_thread", "sleeps steps_in_a_pool", "polls", "polls polls",
		"computes", "sleeps compile_model", "sleeps runs_a_compiler", "sleeps downloads", "sleeps downloads_in_a_pool",
		"serves", "serves serves", "serves_in_a_thread", "serves_with_asyncio", "accepts", "accepts reads reads", "waits_for_lines",
	} {
		hangScene(t, ways, func(t *testing.T, u *user) { isNoHang(t, u, failingPython(t, "3.12"), ways) })
	}
}

func TestEachPythonsPollIsToldFromItsSlowLoop(t *testing.T) {
	Lengthy(t)
	for _, version := range []string{"3.9", "3.10", "3.11", "3.12", "3.13", "3.14"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			python := failingPython(t, version)
			Contains(t, newUser(t).waiting(python, "--on-hang=end", "spins polls polls").Finish().Err.String(), "hang:", "rank 0")
			for _, way := range []string{"steps_slowly", "counts_slowly", "counts_in_an_attribute", "counts_in_an_opened_attribute", "counts_in_a_list"} {
				isNoHang(t, newUser(t), python, "polls "+way)
			}
		})
	}
}

func TestAHangIsOnlyReportedAndMayClear(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	Must(t, syscall.Mkfifo(u.path("fifo"), 0o600))
	program := "import os, time\nopen('fifo').read()\nwhile not os.path.exists('done'): [time.sleep(0.01) for _ in range(30)]"
	p := u.gpuwrap(fmt.Sprint("--profile=off --hang-after=", hangAfter, " --"), failingPython(t, "3.12"), WriteFile(t, u.path("stall.py"), program))
	u.awaitRun("the verdict", func(run *job.Run) bool { return run.Hang != nil && run.Hang.Verdict != nil })
	Contains(t, u.report().Verdict, "The job is hung", "stall.py:2")
	WriteFile(t, u.path("fifo"), "")
	u.awaitRun("it to clear", func(run *job.Run) bool { return !run.Hang.Verdict.Holds() })
	u.touch("done")
	Equal(t, "lines about it", strings.Count(p.Exits(0).Err.String(), "gpuwrap: hang:"), 1)
	r := u.report()
	Equal(t, "the ending", failedEndedBy(r), "exit")
	Contains(t, r.Verdict, "stood still for", "then went on", "stall.py:2")
}

func TestAMonitorBesideTheProgramHidesNoHang(t *testing.T) {
	Lengthy(t)
	t.Parallel()
	script := "vmstat 1 >/dev/null & " + failingPython(t, "3.12") + " " + InCheckout("test/e2e/testdata/waits.py") + " locks"
	p := newUser(t).gpuwrap("--profile=off --hang-after=3s --on-hang=end -- bash -c", script).Finish()
	Contains(t, p.Err.String(), "hang: no rank has made progress", "in locks")
}

func TestTheExceptionThatLedToAHangIsKept(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	program := WriteFile(t, u.path("p.py"), "import threading\nthreading.Thread(target=lambda: threading.Event().wait()).start()\n1 / 0\n")
	u.gpuwrap(fmt.Sprint("--profile=off --on-hang=end --hang-after=", hangAfter, " --"), failingPython(t, "3.12"), program).Finish()
	r := u.report()
	Equal(t, "findings", Findings(r), "hang failed")
	Contains(t, r.Findings[0].Evidence, "p.py:3 in <module>: ZeroDivisionError")
}
