package e2e

import (
	"os"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// tracesListed is the TRACES column of the latest job.
func (u *user) tracesListed() string {
	fields := strings.Fields(u.gpuwrap("ls").Exits(0).Out.String())
	return fields[len(fields)-2]
}

func TestASaveThatNsysGivesUpOnIsNotCalledStuck(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	run := u.gpuwrap("-- sh -c", `probe ranges 3; mkdir "$(echo $TMPDIR/gpuwrap-run-*)"/window-0.qdstrm`).Exits(0)
	Contains(t, run.Err.String(), "nsys-failed: Failed to create", "window-0.qdstrm")
	Equal(t, "the trace", Verdicts(u.report()), "missing:nsys-failed")
	Equal(t, "traces in the list", u.tracesListed(), "0")
}

func TestTheListCountsTracesWhileTheyExist(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	u.gpuwrap("-- probe ranges 3").Exits(0)
	Equal(t, "after the run", u.tracesListed(), "1")
	for _, file := range u.archived("window-*") {
		Must(t, os.Remove(file))
	}
	Equal(t, "once they are deleted", u.tracesListed(), "0")
}
