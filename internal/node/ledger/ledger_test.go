package ledger

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func jobsIn(t *testing.T, store Store) (ids []string) {
	ledger, err := store.Read()
	Must(t, err)
	for _, reservation := range ledger.Reservations {
		ids = append(ids, reservation.Job)
	}
	slices.Sort(ids)
	return ids
}

func reserve(t *testing.T, store Store, r Reservation) {
	t.Helper()
	Must(t, store.Update(t.Context(), func(l *Ledger) { l.Reserve(r) }))
}

func pendingLease() *Lease {
	return &Lease{Until: time.Now().Add(time.Hour), Pauses: true, Pending: true}
}

// countingEngine is a DCGM that always obeys.
type countingEngine struct{ pauses int }

func (e *countingEngine) Pause(context.Context) error {
	e.pauses++
	return nil
}

func (e *countingEngine) Resume(context.Context) error { return nil }

func TestLedgerFollowsAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	store := Store{Dir: memoryDir(t), BootID: "0"}
	model := map[string]bool{}
	for step := range Rounds(2000) {
		id := strconv.Itoa(random.IntN(6))
		draw := random.IntN(50)
		switch {
		case draw == 0:
			store.BootID = fmt.Sprint("boot ", step)
			clear(model)
		case draw < 25:
			reserve(t, store, Reservation{Job: id})
			model[id] = true
		default:
			Must(t, store.Update(t.Context(), func(l *Ledger) { l.Release(id, time.Now()) }))
			delete(model, id)
		}
		Equal(t, "jobs", strings.Join(jobsIn(t, store), " "), strings.Join(slices.Sorted(maps.Keys(model)), " "))
	}
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	store := Store{Dir: memoryDir(t)}
	var hooks sync.WaitGroup
	for id := range 40 {
		hooks.Go(func() {
			err := store.Update(t.Context(), func(l *Ledger) { l.Reserve(Reservation{Job: strconv.Itoa(id)}) })
			Equal(t, "error", err, nil)
		})
	}
	hooks.Wait()
	Equal(t, "jobs", len(jobsIn(t, store)), 40)
}

func TestAStuckLockStopsOnlyWriters(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	reserve(t, store, Reservation{Job: "7"})
	Must(t, store.Update(t.Context(), func(*Ledger) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		Fails(t, store.Update(ctx, func(*Ledger) {}), "locking the ledger")
		current, err := store.Current(ctx)
		Must(t, err)
		Equal(t, "reservations", len(current.Reservations), 1)
	}))
}

func TestANewerLedgerIsLeftAlone(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	WriteFile(t, store.Path(), `{"format": 99}`)
	Fails(t, store.Update(t.Context(), func(*Ledger) {}), safefile.ErrNewerFormat.Error())
	Equal(t, "the file", Content(t, store.Path()), `{"format": 99}`)
}

func TestReleaseLeavesALaterAttempt(t *testing.T) {
	start := time.Now()
	var ledger Ledger
	ledger.Reserve(Reservation{Job: "7", Since: start})
	ledger.Release("7", start.Add(-time.Nanosecond))
	Equal(t, "reservations after an earlier attempt's release", len(ledger.Reservations), 1)
	ledger.Release("7", start)
	Equal(t, "reservations after its own", len(ledger.Reservations), 0)
}

func TestDisplaces(t *testing.T) {
	older := Reservation{Job: "1", Since: time.Unix(100, 0), Exclusive: true, GPUs: []job.GPU{{UUID: "GPU-a", Position: new(0)}}}
	for name, c := range map[string]struct {
		change func(*Reservation)
		want   bool
	}{
		"the same GPU":                  {func(*Reservation) {}, true},
		"the same number, with no UUID": {func(r *Reservation) { r.GPUs = []job.GPU{{Position: new(0)}} }, true},
		"the same number, another UUID": {func(r *Reservation) { r.GPUs = []job.GPU{{UUID: "GPU-b", Position: new(0)}} }, false},
		"an unknown GPU":                {func(r *Reservation) { r.GPUs = []job.GPU{{}} }, false},
		"a shared GPU":                  {func(r *Reservation) { r.Exclusive = false }, false},
		"the same job":                  {func(r *Reservation) { r.Job = "1" }, false},
		"an earlier job":                {func(r *Reservation) { r.Since = time.Unix(50, 0) }, false},
	} {
		newer := Reservation{Job: "2", Since: time.Unix(200, 0), Exclusive: true, GPUs: older.GPUs}
		c.change(&newer)
		Equal(t, name, newer.Displaces(older), c.want)
	}
}

func TestConfirmDropsALeaseThatIsStillPending(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	reserve(t, store, Reservation{Job: "7", Lease: pendingLease()})
	lease, err := store.Confirm(t.Context(), "7")
	Must(t, err)
	Equal(t, "the lease", lease, nil)
	var engine countingEngine
	Must(t, store.Settle(t.Context(), &engine))
	Equal(t, "pauses", engine.pauses, 0)
}

func TestHooksThatWaitTogetherShareOnePause(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	reserve(t, store, Reservation{Job: "7", Lease: pendingLease()})
	var engine countingEngine
	// The second hook overtakes the first once that has read the ledger, and wants the pause's lock.
	first := store
	steps := 0
	first.yield = func() {
		steps++
		if steps == 2 {
			Must(t, store.Settle(t.Context(), &engine))
		}
	}
	Must(t, first.Settle(t.Context(), &engine))
	Equal(t, "pauses", engine.pauses, 1)
	Must(t, store.Settle(t.Context(), &engine))
	Equal(t, "pauses after the timer's round", engine.pauses, 2)
}
