package ledger

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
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

func TestLedgerFollowsAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	store, model := Store{Dir: t.TempDir(), BootID: "0"}, map[string]bool{}
	for step := range 1000 {
		switch id, draw := fmt.Sprint(random.IntN(6)), random.IntN(50); {
		case draw == 0:
			store.BootID = fmt.Sprint(step)
			clear(model)
		case draw < 25:
			Must(t, store.Update(t.Context(), func(l *Ledger) { l.Reserve(Reservation{Job: id}) }))
			model[id] = true
		default:
			Must(t, store.Update(t.Context(), func(l *Ledger) { l.Release(id) }))
			delete(model, id)
		}
		Equal(t, "jobs", fmt.Sprint(jobsIn(t, store)), fmt.Sprint(slices.Sorted(maps.Keys(model))))
	}
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	var hooks sync.WaitGroup
	for id := range 40 {
		hooks.Go(func() {
			Equal(t, "error", store.Update(t.Context(), func(l *Ledger) { l.Reserve(Reservation{Job: fmt.Sprint(id)}) }), nil)
		})
	}
	hooks.Wait()
	Equal(t, "jobs", len(jobsIn(t, store)), 40)
}

func TestAStuckLockIsGivenUp(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	Must(t, store.Update(t.Context(), func(*Ledger) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		Fails(t, store.Update(ctx, func(*Ledger) {}), "locking the ledger")
	}))
}

func TestANewerLedgerIsLeftAlone(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	WriteFile(t, store.Path(), `{"format": 99}`)
	Fails(t, store.Update(t.Context(), func(*Ledger) {}), safefile.ErrNewerFormat.Error())
	Equal(t, "the file", Content(t, store.Path()), `{"format": 99}`)
}
