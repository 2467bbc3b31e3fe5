package archive

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestANodesOwnRunGivesWayToAWrappersOfTheSameAttempt(t *testing.T) {
	run := func(attempt int, byNode bool) Run {
		return Run{Run: &job.Run{Manifest: job.Manifest{Attempt: attempt}, ByNode: byNode}}
	}
	var kept []string
	for _, r := range withoutCovered([]Run{run(0, true), run(1, true), run(1, false)}) {
		kept = append(kept, fmt.Sprint(r.Manifest.Attempt, r.ByNode))
	}
	Equal(t, "attempts, and whether by the node", fmt.Sprint(kept), "[0 true 1 false]")
}

func TestWhatTheWrappersHaveMissedIsNotHidden(t *testing.T) {
	start := time.Unix(1e9, 0)
	run := func(byNode bool, from, to time.Duration, code int) Run {
		return Run{Run: &job.Run{ByNode: byNode, StartedAt: start.Add(from), Exit: &job.Exit{Code: code, At: start.Add(to)}}}
	}
	const hour = time.Hour
	for want, runs := range map[string][]Run{
		"nothing":              {run(true, 0, 4*hour, 1), run(false, 0, 3*hour, 1)},
		"2h0m0s, failed false": {run(true, 0, 5*hour, 0), run(false, hour, 2*hour, 0), run(false, 0, 2*hour, 0)},
		"3h0m0s, failed true":  {run(true, 0, 4*hour, 4), run(false, 0, 3*hour, 0)},
	} {
		got := "nothing"
		if remainder := withoutCovered(runs)[0].Remainder; remainder != nil {
			got = fmt.Sprint(remainder.Wrapped, ", failed ", remainder.HasFailed)
		}
		Equal(t, "the remainder", got, want)
	}
}
