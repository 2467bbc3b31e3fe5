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

func TestAnAgentThatDiesAtItsStartGetsASecondTry(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	const once = `#!/bin/sh
if [ $1 = profile ] && [ $2 != --help ] && mkdir died; then
	echo "Connection to Agent lost. This is most likely a bug. Internal reason: 'End of file'."
	exit 0
fi
exec `
	u.gpuwrap("--nsys", WriteFile(t, u.path("nsys"), once+anyNsys()+` "$@"`), "--", "probe", "ranges", "3").Exits(0)
	Equal(t, "failed starts", len(Glob(u.path("died"))), 1)
	Equal(t, "the trace", Verdicts(u.report()), "complete")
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
