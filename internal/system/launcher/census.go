package launcher

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// A launcher starts a node's ranks within milliseconds of each other. They are counted until two counts agree.
const (
	countPause = 30 * time.Millisecond
	maxCounts  = 10
)

// withCensus counts the ranks on this node, for a launcher that tells them their number and nothing else.
func (d dialect) withCensus(r Rank, procfs proc.FS, env environ.List) Rank {
	ranks := d.ranksBelow(procfs, r.PID, env)
	for range maxCounts {
		time.Sleep(countPause)
		earlier := len(ranks)
		ranks = slices.Compact(slices.Sorted(slices.Values(append(ranks, d.ranksBelow(procfs, r.PID, env)...))))
		if len(ranks) == earlier {
			break
		}
	}
	if position := slices.Index(ranks, r.Rank); position >= 0 {
		r.LocalRank = position
		r.LocalRanks = len(ranks)
		r.Ranks = max(r.Ranks, slices.Max(ranks)+1)
	}
	return r
}

// ranksBelow lists the ranks of env's launch among a launcher's children.
func (d dialect) ranksBelow(procfs proc.FS, launcherPID int, env environ.List) (ranks []int) {
	for _, pid := range procfs.Children(launcherPID) {
		theirs, _ := procfs.Environ(pid)
		sibling, speaks := d.read(theirs)
		if speaks && d.launchName(theirs) == d.launchName(env) {
			ranks = append(ranks, sibling.Rank)
		}
	}
	return ranks
}
