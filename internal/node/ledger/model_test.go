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

// world is a node on which hooks take turns at every step, and may be killed at any.
type world struct {
	t      *testing.T
	random *rand.Rand
	store  Store
	clock  time.Time
	// announced stands for the manifests, and promised for the leases that jobs were told of.
	announced map[string]Reservation
	promised  map[string]time.Time
	paused    bool
	// forgot holds from a hostengine's restart until the next pause.
	forgot, faulty bool
	seen           map[string]int
}

type killed struct{}

// engine is DCGM, as one hook reaches it.
type engine struct {
	*world
	yield func()
}

func (e engine) throw(to bool) error {
	e.yield()
	defer e.yield()
	fault := 9
	if e.faulty {
		fault = e.random.IntN(12)
	}
	switch fault {
	case 0:
		return dcgm.ErrRefused
	case 1:
		return errors.New("no answer")
	}
	if !to && e.store.PausedSince().IsZero() {
		e.t.Fatal("resumed what gpuwrap did not pause")
	}
	e.paused, e.forgot = to, e.forgot && !to
	if fault == 2 {
		return errors.New("no answer")
	}
	return nil
}

func (e engine) Pause(context.Context) error  { return e.throw(true) }
func (e engine) Resume(context.Context) error { return e.throw(false) }

func (w *world) prolog(id string, s Store, e engine) {
	delete(w.announced, id)
	delete(w.promised, id)
	r := Reservation{Job: id}
	if w.random.IntN(3) > 0 {
		r.Lease = &Lease{Until: w.clock.Add(time.Hour), Pauses: true, Pending: true}
	}
	Must(w.t, s.Update(w.t.Context(), func(l *Ledger) { l.Reserve(r) }))
	_ = s.Settle(w.t.Context(), e)
	var lease *Lease
	Must(w.t, s.Update(w.t.Context(), func(l *Ledger) { lease = l.Confirm(id) }))
	if w.announced[id] = (Reservation{Job: id, Lease: lease}); lease != nil {
		w.promised[id] = lease.Until
		w.seen["leases"]++
	}
}

func (w *world) epilog(id string, s Store, e engine) {
	delete(w.announced, id)
	delete(w.promised, id)
	Must(w.t, s.Update(w.t.Context(), func(l *Ledger) { l.Release(id) }))
	_ = s.Settle(w.t.Context(), e)
}

func (w *world) timer(_ string, s Store, e engine) { _ = s.Settle(w.t.Context(), e) }

// start returns a function that runs a hook for one step, and one that kills it.
func (w *world) start(id string, hook func(string, Store, engine)) (step func() (struct{}, bool), kill func()) {
	return iter.Pull(func(yield func(struct{}) bool) {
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
		hook(id, s, engine{w, s.yield})
	})
}

func (w *world) checkPausedWhileLeased() {
	for id, until := range w.promised {
		if w.clock.Before(until) && !w.paused && !w.forgot {
			w.t.Fatalf("job %s holds a lease, and DCGM runs", id)
		}
	}
}

// interleave runs the hooks of up to three jobs at once.
func (w *world) interleave() {
	type process struct {
		step func() (struct{}, bool)
		kill func()
	}
	var running []process
	for _, id := range w.random.Perm(4)[:2+w.random.IntN(2)] {
		step, kill := w.start(strconv.Itoa(id), []func(string, Store, engine){w.prolog, w.prolog, w.epilog, w.epilog, w.epilog, w.timer}[w.random.IntN(6)])
		running = append(running, process{step, kill})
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

func (w *world) mishap() {
	switch w.random.IntN(40) {
	case 0:
		w.paused, w.forgot = false, true
	case 1:
		w.store.BootID, w.paused = strconv.Itoa(w.random.Int()), false
		clear(w.announced)
		clear(w.promised)
	case 2:
		WriteFile(w.t, w.store.Path(), "{broken")
	case 3:
		_ = os.Remove(w.store.Path())
	default:
		w.clock = w.clock.Add(time.Duration(w.random.IntN(10)) * time.Minute)
	}
}

func TestDCGMIsPausedExactlyWhileALeaseIsHeld(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "gpuwrap-model-") //nolint:usetesting // a disk makes it ten times slower
	Must(t, err)
	defer os.RemoveAll(dir)
	w := &world{
		t: t, random: rand.New(rand.NewPCG(5, 5)), clock: time.Now(),
		announced: map[string]Reservation{}, promised: map[string]time.Time{}, seen: map[string]int{},
	}
	w.store = Store{Dir: dir, Warn: func(error) {}, now: func() time.Time { return w.clock }, Recover: func() (all []Reservation) {
		for _, id := range slices.Sorted(maps.Keys(w.announced)) {
			all = append(all, w.announced[id])
		}
		return all
	}}
	for range 10000 {
		w.faulty = true
		w.interleave()
		w.mishap()
		if w.random.IntN(3) > 0 {
			continue // let the damage of several rounds pile up
		}
		w.faulty = false
		w.timer("", w.store, engine{w, func() {}})
		ledger, err := w.store.Read()
		Must(t, err)
		if w.paused != ledger.WantsPause() || w.paused == w.store.PausedSince().IsZero() {
			t.Fatalf("after the timer, paused is %v with %+v", w.paused, ledger)
		}
		w.checkPausedWhileLeased()
		w.seen[fmt.Sprint("paused ", w.paused)]++
	}
	t.Log(w.seen)
	for _, what := range []string{"leases", "kills", "paused true", "paused false"} {
		Equal(t, what+" came up often", w.seen[what] > 300, true)
	}
}
