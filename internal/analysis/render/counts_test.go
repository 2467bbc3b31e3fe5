//go:build !race

package render

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// A scan inside a loop allocates nothing, and its time depends on the machine. So this test builds the
// package's tests with coverage counters, and compares how often each statement runs for two sizes of job.
// It is left out under the race detector, where that build would share no compiled package with this one.
func TestNoStatementRunsQuadraticallyOften(t *testing.T) {
	const small = 200
	const factor = 4
	program := filepath.Join(t.TempDir(), "counting.test")
	run(t, exec.CommandContext(t.Context(), "go", "test", "-c", "-o", program, "-vet=off",
		"-covermode=atomic", "-coverpkg=.,../report,../findings,../measure"))
	before := countStatements(t, program, small)
	after := countStatements(t, program, factor*small)
	if len(after) == 0 {
		t.Fatal("nothing was counted")
	}
	for place, count := range after {
		// A sort grows a little faster than the job, and a quadratic scan factor times faster.
		growsTooFast := count > 2*factor*before[place]
		runsOften := count > 10*factor*small
		if growsTooFast && runsOften {
			t.Errorf("%s runs %d times for a job of %d, and %d times for one of %d", place, before[place], small, count, factor*small)
		}
	}
}

func countStatements(t *testing.T, program string, size int) map[string]int {
	t.Helper()
	profile := filepath.Join(t.TempDir(), "counts")
	command := exec.CommandContext(t.Context(), program, "-test.run=^TestLargeJobsAreReportedWhole$", "-test.coverprofile="+profile)
	command.Env = append(os.Environ(), fmt.Sprintf("%s=%d", sizeVariable, size))
	run(t, command)
	counts := map[string]int{}
	for line := range strings.Lines(Content(t, profile)) {
		var place string
		var statements, count int
		if _, err := fmt.Sscan(line, &place, &statements, &count); err == nil && count > 0 {
			counts[place] = count
		}
	}
	return counts
}

func run(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}
