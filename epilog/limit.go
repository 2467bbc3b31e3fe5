package epilog

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// dropOrder is the order in which a user's files go, the least valuable first.
var dropOrder = []string{dropScratch, dropRaw, dropAll}

// sized is a waiting spool while the limit is enforced.
type sized struct {
	waiting
	bytes int64
	// drops counts the tasks of dropOrder that it has been through.
	drops int
}

// enforceLimit drops files until the waiting spools fit the limit. Nobody loses
// a file that could have been archived while another user holds more than they do.
func enforceLimit(all []waiting, limit int64) {
	if limit <= 0 {
		return
	}
	var spools []*sized
	for _, w := range all {
		// A copy that is under way may well succeed. One that hangs ends at its deadline.
		claim, err := w.Claim()
		if err != nil {
			continue
		}
		defer claim.Close()
		if last := w.LastAttempt(); last.Error != spool.Unfinished {
			spools = append(spools, &sized{waiting: w, bytes: last.Bytes})
		}
	}
	for {
		// Bytes that cannot be dropped no longer count, or other users would pay for them.
		spools = slices.DeleteFunc(spools, func(s *sized) bool { return s.bytes == 0 || s.drops == len(dropOrder) })
		var total int64
		for _, s := range spools {
			total += s.bytes
		}
		if total <= limit {
			return
		}
		next := nextToDrop(spools)
		next.bytes = next.drop(dropOrder[next.drops], "the waiting spools exceed spool_limit")
		next.drops++
	}
}

// nextToDrop picks the user who holds the most, then their least valuable kind of file, and then their largest spool.
func nextToDrop(spools []*sized) *sized {
	held := map[int]int64{}
	var withScratch []*sized
	for _, s := range spools {
		held[s.manifest.UID] += s.bytes
		if dropOrder[s.drops] == dropScratch {
			withScratch = append(withScratch, s)
		}
	}
	// Scratch files would be deleted anyway, so everybody's go before anybody's traces.
	if len(withScratch) > 0 {
		spools = withScratch
	}
	return slices.MinFunc(spools, func(a, b *sized) int {
		return cmp.Or(
			cmp.Compare(held[b.manifest.UID], held[a.manifest.UID]),
			cmp.Compare(a.drops, b.drops),
			cmp.Compare(b.bytes, a.bytes),
		)
	})
}
