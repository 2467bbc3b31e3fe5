package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// fakeProduct returns a prefix whose gpuwrap runs one script in place of a workload, and prints the given report.
func fakeProduct(t *testing.T, workload, report string) string {
	script := "#!/bin/sh\ncase $1 in\n--version) echo fake ;;\nreport) echo '" + report + "' ;;\n*) " + workload + " ;;\nesac\n"
	return Tree(t, map[string]string{"bin/gpuwrap": script})
}

func TestRowThatRaisesFailsAndTheTableGoesOn(t *testing.T) {
	run := start(t, suite(t, fakeProduct(t, "true", "{}"), "2025.3", "ending/exit", "ending/sigkill"))
	rows := table(t, run)
	Equal(t, "the row that raised", rows["ending/exit"].result, "FAILED")
	Contains(t, rows["ending/exit"].figures, "KeyError", "traces")
	Equal(t, "the next row", rows["ending/sigkill"], row{result: "FAILED", figures: "gpuwrap ended with status 0, not SIGKILL"})
	Contains(t, run.Exits(1).Out.String(), "2 FAILED")
}

func TestLostKernelFailsItsRow(t *testing.T) {
	const report = `{"traces": [{"state": "complete", "cause": null}], "top_kernels": [{"name": "spin_kernel", "count": 99}]}`
	run := start(t, suite(t, fakeProduct(t, "true", report), "2025.3", "ending/exit"))
	Equal(t, "the row", table(t, run)["ending/exit"], row{result: "FAILED", figures: "kept 99 of 100, complete"})
	run.Exits(1)
}

func TestBudgetStopsARowAndLeavesOutTheRest(t *testing.T) {
	t.Parallel()
	pidFile := filepath.Join(t.TempDir(), "pid")
	// Like nsys, the helper has a session of its own.
	neverEnds := "setsid sleep 600 & echo $! >" + pidFile + "; wait"
	run := start(t, suite(t, fakeProduct(t, neverEnds, "{}"), "2025.3", "--budget=10", "ending/exit", "ending/_exit"))
	rows := table(t, run)
	Equal(t, "the running row", rows["ending/exit"], row{result: "left out", figures: "the time ran out during it: gpuwrap did not end"})
	Equal(t, "the next row", rows["ending/_exit"], row{result: "left out", figures: "no time was left for it"})
	run.Exits(1)
	_, err := os.Stat("/proc/" + strings.TrimSpace(Content(t, pidFile)))
	Equal(t, "the helper has gone", os.IsNotExist(err), true)
}
