package tracer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const second = time.Second

func delayed(s *Setup) {
	s.Settings.Delay = 20 * second
	s.Settings.Duration = 5 * second
}

func ranged(s *Setup)   { s.Settings.Range = "cuda" }
func leased(s *Setup)   { s.LeaseEnd = launch.Add(10 * second) }
func shortest(s *Setup) { s.Settings.StartWindow = 5 * second }

// step is one thing that happens to a world. A story is a list of them.
type step func(*world)

func wait(seconds int) step     { return func(w *world) { w.pass(time.Duration(seconds) * second) } }
func load(percent float64) step { return func(w *world) { w.load = percent } }
func fill(mebibytes int64) step { return func(w *world) { w.fill(mebibytes * units.MiB) } }
func then(what event) step      { return func(w *world) { w.handle(what) } }

func captured(mebibytes int64) step {
	return func(w *world) {
		w.storage = nsys.Storage{Events: mebibytes * units.MiB, Largest: mebibytes * units.MiB}
	}
}

var (
	cuInit     step = (*world).startCUDA
	work       step = (*world).work
	rest       step = func(w *world) { w.working = false }
	askCapture step = func(w *world) { w.askCapture(3 * second) }
	killNsys   step = func(w *world) { w.dead = true }
	hangNsys   step = func(w *world) { w.stuck = true }
	beginRange step = func(w *world) { w.collecting = true }
	endRange   step = func(w *world) { _, _ = w.Save(0) }
	finish          = then(workloadEnded)
)

func TestWindows(t *testing.T) {
	for _, c := range []struct {
		name    string
		setup   func(*Setup)
		story   []step
		windows string
		state   state
	}{
		{"a short run", nil, []step{work, wait(5), finish}, "start 0-5", ended},
		{"cuInit alone uses up nothing", nil, []step{cuInit, wait(100), work, wait(40)}, "start 0-130", idle},
		{"nor does another's load", nil, []step{cuInit, load(90), wait(100)}, "start 0-", sampling},
		{"without NVML", nil, []step{work, wait(200)}, "start 0-30, steady 90-100", idle},
		{"without NVML, the steady window waits for work", nil, []step{work, wait(1), rest, wait(199), work, wait(30)},
			"start 0-30, steady 90-210", idle},
		{"a level load", nil, []step{work, load(90), wait(300)}, "start 0-30, steady 30-40", idle},
		{"no load at all", nil, []step{work, wait(1), rest, load(0), wait(900)}, "start 0-30", idle},
		{"a slow first phase", nil, []step{work, load(2), wait(28), load(95), wait(100)}, "start 0-30 atypical, steady 38-48", idle},
		{"both windows in a slow first phase", shortest, []step{work, load(2), wait(28), load(95), wait(100)},
			"start 0-5 atypical, steady 10-20 atypical, steady 38-48", idle},
		{"a run that ends soon after a slow first phase", nil, []step{work, load(2), wait(28), load(95), wait(21), finish},
			"start 0-30, steady 38-48", ended},
		{"a passing dip", nil, []step{work, load(90), wait(300), load(20), wait(10), load(90), wait(100)}, "start 0-30, steady 30-40", idle},
		{"a slowdown late in the run", nil, []step{work, load(95), wait(400), load(20), wait(60)},
			"start 0-30, steady 30-40, steady 418-428 slow since 398 atypical", idle},
		{"a slowdown with no room in the quota", func(s *Setup) { s.HasRoomToRetake = func() bool { return false } },
			[]step{work, load(95), wait(400), load(20), wait(60)}, "start 0-30, steady 30-40", idle},
		{"the same slow phase in each epoch", nil,
			[]step{work, load(95), wait(400), load(20), wait(40), load(95), wait(400), load(20), wait(40)},
			"start 0-30, steady 30-40, steady 418-428 slow since 398 atypical", idle},
		{"a long slow phase", nil, []step{work, load(90), wait(50), load(20), wait(400)},
			"start 0-30 atypical, steady 30-40 atypical, steady 68-78 slow since 48", idle},
		{"a window that opens as the work ends", nil, []step{work, wait(89), rest, wait(5), finish}, "start 0-30", ended},

		{"a default window fills", nil, []step{work, wait(6), captured(80), wait(1)}, "start 0-6 filled", idle},
		{"one that overflows nsys's file", nil, []step{work, wait(6), captured(300), wait(1)}, "start 0-6 size-limit", idle},
		{"a chosen window fills", delayed, []step{work, wait(22), captured(80), wait(1)}, "timed 20-22 size-limit", idle},
		{"the disk fills", nil, []step{wait(3), func(w *world) { w.disk = units.MiB }, wait(1)}, "start 0-3 disk-full", idle},

		{"half the memory at start-up", nil, []step{cuInit, fill(600), wait(5)}, "start 0-", sampling},
		{"half the memory after some work", nil, []step{work, wait(2), fill(600), wait(5)}, "start 0-", sampling},
		{"most of it, before any work", nil, []step{cuInit, fill(850), wait(5)}, "start 0-", sampling},
		{"most of it, after some", nil, []step{work, wait(2), fill(850), wait(5)}, "start 0-3 memory-limit, start 3-", sampling},
		{"a lull after the save", nil, []step{work, wait(2), fill(780), func(w *world) {
			w.room += 40 * units.MiB
			w.pass(2 * rateSpan)
		}, fill(200), wait(1)}, "start 0-3 memory-limit", ended},
		{"nearly all of it", nil, []step{wait(2), fill(930), wait(5)}, "start 0-3 memory-limit", ended},
		{"all of it at once", nil, []step{wait(2), func(w *world) { w.room = 0 }, wait(1)}, "start 0-2 memory-limit", ended},
		{"nearly all, before the window", delayed, []step{fill(930), wait(1)}, "timed memory-limit", ended},
		{"the guard outlasts a failed read", nil, []step{
			func(w *world) { w.unreadable = true }, wait(1), func(w *world) { w.unreadable = false }, fill(930), wait(1),
		}, "start 0-2 memory-limit", ended},

		{"SIGTERM in a window", nil, []step{work, wait(5), then(terminated), wait(200)}, "start 0-7", retired},
		{"SIGTERM between windows", nil, []step{work, wait(40), then(terminated), wait(200)}, "start 0-30", retired},
		{"SIGTERM before the range", ranged, []step{then(terminated), wait(5)}, "range range-never-opened", retired},
		{"SIGTERM just before the range", ranged, []step{then(terminated), wait(1), beginRange, wait(5)}, "range 1-2", retired},

		{"a capture replaces a default window", nil, []step{wait(5), askCapture, wait(10)}, "start 0-5, capture 5-8", idle},
		{"a capture before a delayed window", delayed, []step{wait(5), askCapture, wait(30)}, "timed 20-25, capture 5-8", idle},
		{"a capture leaves a chosen window alone", delayed, []step{wait(21), askCapture, wait(30)}, "timed 20-25", idle},
		{"the run ends before its window", delayed, []step{wait(5), finish}, "timed ended-before-window", ended},
		{"a range", ranged, []step{wait(5), beginRange, wait(4), endRange, wait(100)}, "range 5-9", idle},

		{"the lease ends in a window", leased, []step{work, wait(20)}, "start 0-10", idle},

		{"nsys dies in a window", nil, []step{wait(5), killNsys, wait(1)}, "start 0-5 nsys-died", ended},
		{"nsys dies between windows", nil, []step{work, wait(40), killNsys, wait(1)}, "start 0-30", ended},
		{"nsys hangs", nil, []step{wait(5), hangNsys, finish}, "start 0-20 nsys-stuck", ended},
		{"32 tasks save together", nil, []step{func(w *world) { w.sessions = 32 }, hangNsys, finish}, "start 0-120 nsys-stuck", ended},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.setup)
			for _, next := range c.story {
				next(w)
			}
			Equal(t, "windows", w.windows(), c.windows)
			Equal(t, "state", w.tracer.state, c.state)
		})
	}
}

func TestAnUnopenedRangeGivesUpTheCountersWithTheLease(t *testing.T) {
	w := newWorld(t, func(s *Setup) {
		ranged(s)
		leased(s)
	})
	w.pass(20 * second)
	Equal(t, "calls", strings.Join(w.calls, "; "), "rearm with counters: false")
	Equal(t, "counters", *w.record.Counters, job.CounterUse{Obstacle: job.LeaseExpired})
	Equal(t, "state", w.tracer.state, armed)
}

func TestALaterWindowGoesOnWithoutRefusedCounters(t *testing.T) {
	w := newWorld(t, leased)
	w.refuseStarts = errors.New("already under profiling")
	w.askCapture(second)
	Equal(t, "calls", strings.Join(w.calls, " "), "save open open")
	Equal(t, "obstacle", w.record.Counters.Obstacle, job.OtherProfiler)
}

func TestCapturesAreAnswered(t *testing.T) {
	for _, c := range []struct {
		name    string
		setup   func(*Setup)
		story   []step
		refusal string
	}{
		{"in a default window", nil, nil, ""},
		{"in a chosen window", delayed, []step{wait(21)}, "a window is open already"},
		{"before a range", ranged, nil, "busy with the range"},
		{"just after SIGTERM", nil, []step{then(terminated)}, "the job is being ended"},
		{"after the last window", nil, []step{then(terminated), wait(5)}, "the job is being ended"},
		{"on a full disk", delayed, []step{func(w *world) { w.disk = 0 }}, string(job.CauseDiskFull)},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.setup)
			for _, next := range c.story {
				next(w)
			}
			reply := w.askCapture(second)
			w.pass(2 * second)
			got := (<-reply).Error
			Contains(t, got, c.refusal)
			Equal(t, "it succeeded", got == "", c.refusal == "")
		})
	}
}

func onlyTail(t *testing.T, window job.Window) job.Tail {
	t.Helper()
	if len(window.Tails) != 1 {
		t.Fatalf("the tails are %+v, want one", window.Tails)
	}
	return window.Tails[0]
}

func TestOnlyProcessesThatDiedAtWorkLeaveATail(t *testing.T) {
	w := newWorld(t, nil)
	for range 4 {
		w.startCUDA()
	}
	const exits, isKilled, diesIdle, livesOn = 0, 1, 2, 3
	w.processes[diesIdle].Activity = 5
	w.askCapture(5 * second)
	for _, busy := range []int{exits, isKilled, livesOn} {
		w.processes[busy].Activity = 9
	}
	w.processes[exits].Exited = true
	for _, dead := range []int{exits, isKilled, diesIdle} {
		w.gone[w.processes[dead].PID] = true
	}
	w.pass(6 * second)
	Equal(t, "the tail", onlyTail(t, w.record.Windows[1]), job.Tail{PID: 102, Serial: 2, Activity: 9})
	Equal(t, "seats still taken", len(w.processes), 1)
}

func TestAProcessThatDiesDuringASaveLeavesATailUnlessNsysHasReachedIt(t *testing.T) {
	w := newWorld(t, nil)
	w.startCUDA()
	w.startCUDA()
	const isReached, isNotReached = 0, 1
	w.askCapture(5 * second)
	w.processes[isReached].Activity = 9
	w.processes[isNotReached].Activity = 9
	w.duringSave = func() {
		w.processes[isReached].Saved = true
		for _, process := range w.processes {
			w.gone[process.PID] = true
		}
	}
	w.pass(6 * second)
	Equal(t, "the tail", onlyTail(t, w.record.Windows[1]), job.Tail{PID: 102, Serial: 2, Activity: 9})
}

func TestMemoryBoundsTheProcessesThatNsysEnters(t *testing.T) {
	for _, c := range []struct {
		name            string
		room, processes int64
		allowed         int
	}{
		{"a quarter of the limit", 1000, 0, 8},
		{"less those inside", 1000, 7, 1},
		{"room for one", 130, 0, 1},
		{"those inside need room to save", 130, 1, 0},
		{"no room for one", 110, 0, 0},
	} {
		w := newWorld(t, nil)
		w.room = c.room * units.MiB
		for range c.processes {
			w.startCUDA()
		}
		w.pass(second)
		Equal(t, c.name, w.allowed, c.allowed)
	}
}

func TestAGuardThatCannotReadTheMemorySaysSoOnce(t *testing.T) {
	w := newWorld(t, nil)
	w.unreadable = true
	w.pass(10 * second)
	Equal(t, "warnings", len(w.warnings), 1)
	Contains(t, w.warnings[0], "cannot be read")
}

func TestTheLastSaveWaitsForAProcessThatIsEntering(t *testing.T) {
	w := newWorld(t, nil)
	w.startCUDA()
	w.processes[0].Entering = true
	w.handle(workloadEnded)
	Equal(t, "others are turned away", w.retracted, true)
	Equal(t, "windows", w.windows(), "start 0-3")
}

func TestWindowCanBeSavedInAThirdOfTheGracePeriod(t *testing.T) {
	b := newWorld(t, nil).tracer.setup.Bounds
	Equal(t, "below the bound", b.exceeded(nsys.Storage{Events: 10*saveRate - 1}, units.TiB).Cause, "")
	Equal(t, "at the bound", b.exceeded(nsys.Storage{Events: 10 * saveRate}, units.TiB).Cause, job.CauseSizeLimit)
}

// Whatever happens, in whatever order, every window ends saved or explained, and every capture is answered.
func TestAnyStoryEndsInOrder(t *testing.T) {
	steps := []step{
		wait(1), wait(7), wait(40), work, rest, load(5), load(90), fill(300), captured(80),
		then(terminated), killNsys, hangNsys, func(w *world) { w.room = 1000 * units.MiB },
	}
	for seed := range uint64(Rounds(500)) {
		random := rand.New(rand.NewPCG(seed, 0))
		setups := []func(*Setup){nil, delayed, ranged, leased, shortest}
		w := newWorld(t, setups[random.IntN(len(setups))])
		var replies []func()
		for range 12 {
			steps[random.IntN(len(steps))](w)
			if random.IntN(4) == 0 && w.tracer.state != ended {
				reply := w.askCapture(2 * second)
				replies = append(replies, func() { <-reply })
			}
			Equal(t, "the state agrees with the window", w.tracer.state.hasWindow(), w.tracer.window != nil)
			if w.record != nil {
				expectStoredRecord(t, w)
			}
		}
		w.handle(workloadEnded)
		for _, await := range replies {
			await()
		}
		isUnaccounted := func(window job.Window) bool {
			return window.ClosedAt.IsZero() || window.Cause == "" && !w.saved[window.Stem()]
		}
		if slices.ContainsFunc(w.record.Windows, isUnaccounted) || w.calls[len(w.calls)-1] != "end" {
			t.Fatalf("seed %d: windows %s after %v", seed, w.windows(), w.calls)
		}
	}
}

func TestFollowSavesTheWindowAsTheWorkloadEnds(t *testing.T) {
	w := newWorld(t, func(s *Setup) { s.Guard = func(func()) {} }) // the memory guard would share the world
	workloadDone := make(chan struct{})
	close(workloadDone)
	w.tracer.Follow(launch, workloadDone, nil)
	Equal(t, "the window is saved", w.saved["window-0"], true)
	Equal(t, "the answer to a late capture", w.tracer.Capture(second).Error, NoSession)
}

func TestNoSessionStartsWithoutRoomForAProcess(t *testing.T) {
	w := newWorld(t, nil)
	bounds := w.tracer.setup.Bounds
	Equal(t, "with room", bounds.TooTightToStart(w), Reason{})
	w.room = 150 * units.MiB
	Equal(t, "without", bounds.TooTightToStart(w).Cause, job.CauseMemoryLimit)
	w.unreadable = true
	Equal(t, "where the room is unknown", bounds.TooTightToStart(w), Reason{})
}
