package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// splitProgram spends three quarters of its time at line 3, and the rest at line 5.
const splitProgram = `import json, os, sys, time
def slow(secret):
    time.sleep(0.03)
def quick():
    time.sleep(0.01)
for _ in range(int(sys.argv[1])):
    slow(os.environ["API_TOKEN"])
    quick()
`

func (u *user) splitting(flags string, rounds int) string {
	return fmt.Sprint("--profile=off ", flags, " -- python3 ", WriteFile(u.t, u.path("split.py"), splitProgram), " ", rounds)
}

func TestAShortRunHasItsHotSpotsAndNoValues(t *testing.T) {
	u := newUser(t).with("API_TOKEN=hunter2")
	u.gpuwrap(u.splitting("", 75)).Exits(0)
	spots := u.report().Hotspots
	for i, want := range []struct {
		place string
		share float64
	}{{"split.py:3 in slow", 0.75}, {"split.py:5 in quick", 0.25}} {
		Equal(t, "the hot spot", spots[i].String(), want.place)
		Equal(t, fmt.Sprint(spots[i].Share, " being near ", want.share), max(spots[i].Share-want.share, want.share-spots[i].Share) < 0.17, true)
	}
	for _, file := range u.archived("*") {
		Equal(t, "a value in "+filepath.Base(file), strings.Contains(Content(t, file), "hunter2"), false)
	}
}

func TestStacksSurviveSIGKILL(t *testing.T) {
	u := newUser(t).with("API_TOKEN=1")
	p := u.gpuwrap(u.splitting("", 10_000))
	Eventually(t, "stacks in the archive", func() bool {
		files := u.archived(job.StacksFile)
		return len(files) > 0 && strings.Contains(Content(t, files[0]), `"slow"`)
	})
	u.awaitRun("their record", func(run *job.Run) bool { return run.Stacks != nil })
	Must(t, p.Process.Kill())
	p.Finish()
	r := u.report()
	Equal(t, "the job's state", r.Jobs[0].State, "killed")
	Contains(t, fmt.Sprint(r.Hotspots), "split.py:3 in slow")
	Contains(t, u.gpuwrap("stacks").Exits(0).Out.String(), "split.py:")
}

func TestStacksCanBeTurnedOff(t *testing.T) {
	u := newUser(t).with("API_TOKEN=1")
	u.gpuwrap(u.splitting("--stacks=false", 15)).Exits(0)
	Equal(t, "files of stacks", len(u.archived("*stacks*")), 0)
	r := u.report()
	Equal(t, "hot spots", len(r.Hotspots), 0)
	Contains(t, fmt.Sprint(r.StackNotes), "--stacks=false")
}

func TestAnotherProgramHasItsThreadsStates(t *testing.T) {
	for command, want := range map[string]stacks.State{"sleep 0.7": stacks.Asleep, "timeout 0.7 sha256sum /dev/zero": stacks.Running} {
		u := newUser(t)
		u.gpuwrap("--profile=off -- " + command).Finish()
		states := u.report().ThreadStates
		Equal(t, fmt.Sprint("most of ", states, " being ", want), states[want] > 0.8, true)
	}
}

func TestAWaitIsFollowedToTheHelperThatHoldsItUp(t *testing.T) {
	const prologue = `import multiprocessing, os, queue, sys, threading, time
def slow(*_): time.sleep(0.05)
def upload_metrics():
    while True: time.sleep(1)
def produce(put):
    for i in range(30): put(slow())
def start(*work): threading.Thread(target=work[0], args=work[1:], daemon=True).start()
for _ in range(3): start(upload_metrics)
`
	for name, program := range map[string]string{
		"a pool":       "multiprocessing.get_context('fork').Pool(1).map(slow, range(30))",
		"a queue in C": "q = queue.SimpleQueue(); start(produce, q.put)\nfor _ in range(30): q.get()",
		"os.system":    "produce(id) if sys.argv[1:] else os.system(sys.executable + ' p.py child')",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.gpuwrap("--profile=off -- python3", WriteFile(t, u.path("p.py"), prologue+program)).Exits(0)
			Equal(t, "the first hot spot", u.report().Hotspots[0].String(), "p.py:2 in slow")
		})
	}
}
