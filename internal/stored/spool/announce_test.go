package spool

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// announce returns the state directory in which it has announced ownManifest.
func announce(t *testing.T) string {
	state := filepath.Join(t.TempDir(), "state")
	Must(t, Announce(state, ownManifest()))
	return state
}

func filesIn(t *testing.T, state string) int {
	entries, err := os.ReadDir(announcedDir(state))
	Must(t, err)
	return len(entries)
}

func TestAnAnnouncedManifestIsHiddenFromOtherUsers(t *testing.T) {
	state := announce(t)
	WriteFile(t, announcedFile(state, "8"), "{damaged")
	all := AllAnnounced(state)
	Equal(t, "manifests", len(all), 1)
	Equal(t, "user", all[0].User, "ann")
	// With an access list, the group's bits show its mask.
	Equal(t, "its mode", mode(t, announcedFile(state, "7")), 0o640)
}

func TestOneOfManyCallersWithdrawsAManifest(t *testing.T) {
	state := announce(t)
	var winners atomic.Int32
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			manifest, err := Withdraw(state, "7", ownManifest().StartedAt)
			Equal(t, "error", err, nil)
			if manifest != nil {
				winners.Add(1)
			}
		})
	}
	callers.Wait()
	Equal(t, "callers that got it", winners.Load(), 1)
	Equal(t, "files left", filesIn(t, state), 0)
}

func TestALaterAttemptsManifestStays(t *testing.T) {
	earlier := ownManifest().StartedAt.Add(-time.Nanosecond)
	for name, withdraw := range map[string]func(state string) (*job.Manifest, error){
		"announced before Withdraw looks": func(state string) (*job.Manifest, error) { return Withdraw(state, "7", earlier) },
		"announced after it has looked":   func(state string) (*job.Manifest, error) { return take(announcedFile(state, "7"), earlier) },
	} {
		state := announce(t)
		withdrawn, err := withdraw(state)
		Must(t, err)
		Equal(t, name+": withdrawn", withdrawn, nil)
		Equal(t, name+": files", filesIn(t, state), 1)
		Equal(t, name+": manifests", len(AllAnnounced(state)), 1)
	}
}

func TestADamagedManifestIsWithdrawn(t *testing.T) {
	state := announce(t)
	WriteFile(t, announcedFile(state, "7"), "{damaged")
	withdrawn, err := Withdraw(state, "7", time.Time{})
	Must(t, err)
	Equal(t, "withdrawn", withdrawn, nil)
	Equal(t, "files left", filesIn(t, state), 0)
}
