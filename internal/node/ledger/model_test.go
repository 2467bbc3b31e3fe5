package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// memoryDir is t.TempDir on a tmpfs. On a disk these tests take ten times as long.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "gpuwrap-ledger-") //nolint:usetesting // see above
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// world is a node on which hooks take turns at every step, and may be killed at any.
type world struct {
	t      *testing.T
	random *rand.Rand
	store  Store
	now    time.Time
	// announced stands for the manifests, and promised for the leases that jobs were told of.
	announced map[string]Reservation
	promised  map[string]time.Time
	paused    bool
	// restarted is true from a hostengine's restart, which ends its pause, until the next pause.
	restarted bool
	// faulty makes some of DCGM's calls fail.
	faulty bool
	// seen counts what came up, to show that the test reaches each case.
	seen map[string]int
}

// killed is the panic that ends a hook.
type killed struct{}

// engine is DCGM, as one hook reaches it.
type engine struct {
	*world
	yield func()
}

func (e engine) Pause(context.Context) error  { return e.set(true) }
func (e engine) Resume(context.Context) error { return e.set(false) }

func (e engine) set(paused bool) error {
	const (
		refuses = iota
		hangsBeforeActing
		hangsAfterActing
		obeys
	)
	e.yield()
	defer e.yield()
	behaviour := obeys
	if e.faulty {
		behaviour = min(e.random.IntN(12), obeys)
	}
	switch behaviour {
	case refuses:
		return dcgm.ErrRefused
	case hangsBeforeActing:
		return errors.New("no answer")
	}
	if !paused && !e.store.owesResume() {
		e.t.Fatal("resumed what gpuwrap did not pause")
	}
	e.paused = paused
	if paused {
		e.restarted = false
	}
	if behaviour == hangsAfterActing {
		return errors.New("no answer")
	}
	return nil
}

// hook is the part of a Prolog, an Epilog or the timer that uses the ledger.
type hook func(jobID string, s Store, e engine)

func (w *world) prolog(id string, s Store, e engine) {
	w.announced[id] = Reservation{Job: id}
	delete(w.promised, id)
	r := Reservation{Job: id}
	if w.random.IntN(3) > 0 {
		r.Lease = &Lease{Until: w.now.Add(time.Hour), Pauses: true, Pending: true}
	}
	reserve(w.t, s, r)
	_ = s.Settle(w.t.Context(), e)
	lease, err := s.Confirm(w.t.Context(), id)
	Must(w.t, err)
	if lease != nil {
		w.announced[id] = Reservation{Job: id, Lease: lease}
		w.promised[id] = lease.Until
		w.seen["leases"]++
	}
}

func (w *world) epilog(id string, s Store, e engine) {
	delete(w.announced, id)
	delete(w.promised, id)
	Must(w.t, s.Update(w.t.Context(), func(l *Ledger) { l.Release(id, w.now) }))
	_ = s.Settle(w.t.Context(), e)
}

func (w *world) timer(_ string, s Store, e engine) { _ = s.Settle(w.t.Context(), e) }

// process is a hook that has started. step runs it to its next yield, and returns false once it has ended.
type process struct {
	step func() (struct{}, bool)
	kill func()
}

func (w *world) start(id string, run hook) process {
	step, kill := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if fault := recover(); fault != nil && fault != (killed{}) {
				panic(fault)
			}
		}()
		s := w.store
		s.yield = func() {
			if !yield(struct{}{}) {
				panic(killed{}) // which frees its locks, as a death does
			}
		}
		run(id, s, engine{w, s.yield})
	})
	return process{step, kill}
}

func (w *world) checkPausedWhileLeased() {
	for id, until := range w.promised {
		if w.now.Before(until) && !w.paused && !w.restarted {
			w.t.Fatalf("job %s holds a lease, and DCGM runs", id)
		}
	}
}

// interleave runs the hooks of two or three jobs at once.
func (w *world) interleave() {
	hooks := []hook{w.prolog, w.prolog, w.epilog, w.epilog, w.epilog, w.timer}
	var running []process
	for _, id := range w.random.Perm(4)[:2+w.random.IntN(2)] {
		running = append(running, w.start(strconv.Itoa(id), hooks[w.random.IntN(len(hooks))]))
	}
	for len(running) > 0 {
		at := w.random.IntN(len(running))
		if w.random.IntN(40) == 0 {
			running[at].kill()
			w.seen["kills"]++
		}
		if _, more := running[at].step(); !more {
			running = slices.Delete(running, at, at+1)
		}
		w.checkPausedWhileLeased()
	}
}

// disturb restarts the hostengine or the node, or damages the ledger. Mostly it only lets time pass.
func (w *world) disturb() {
	switch w.random.IntN(40) {
	case 0:
		w.paused = false
		w.restarted = true
	case 1:
		w.store.BootID = strconv.Itoa(w.random.Int())
		w.paused = false
		clear(w.announced)
		clear(w.promised)
	case 2:
		WriteFile(w.t, w.store.Path(), "{broken")
	case 3:
		_ = os.Remove(w.store.Path())
	default:
		w.now = w.now.Add(time.Duration(w.random.IntN(10)) * time.Minute)
	}
}

func (w *world) announcedReservations() (all []Reservation) {
	for _, id := range slices.Sorted(maps.Keys(w.announced)) {
		all = append(all, w.announced[id])
	}
	return all
}

func TestDCGMIsPausedExactlyWhileALeaseIsHeld(t *testing.T) {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(5, 5)), now: time.Now(),
		announced: map[string]Reservation{}, promised: map[string]time.Time{}, seen: map[string]int{},
	}
	w.store = Store{Dir: memoryDir(t), Warn: func(error) {}, Recover: w.announcedReservations, clock: func() time.Time { return w.now }}
	rounds := Rounds(10000)
	for range rounds {
		w.faulty = true
		w.interleave()
		w.disturb()
		if w.random.IntN(3) > 0 {
			continue // let the damage of several rounds pile up
		}
		w.faulty = false
		w.timer("", w.store, engine{w, func() {}})
		ledger, err := w.store.Read()
		Must(t, err)
		if w.paused != ledger.WantsPause() || w.paused != w.store.owesResume() {
			t.Fatalf("after the timer, paused is %v with %+v", w.paused, ledger)
		}
		w.checkPausedWhileLeased()
		w.seen[fmt.Sprint("paused ", w.paused)]++
	}
	t.Log(w.seen)
	for _, what := range []string{"leases", "kills", "paused true", "paused false"} {
		Equal(t, what+" came up in over 3% of the rounds", w.seen[what] > rounds*3/100, true)
	}
}
