package archive

import (
	"fmt"
	"testing"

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
