package findings

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAdviceUnderALoweredLimit(t *testing.T) {
	run := memoryRun(0, 2*units.GiB)
	run.Limits.ChangeMemory(3*units.GiB, "/job_7")
	run.Limits.ChangeMemory(units.GiB, "/job_7")
	e := Evidence{Runs: []*job.Run{run}}
	Equal(t, "advice on a peak from before", memoryAdvice(t, e), "")
	killForMemory(run)
	Contains(t, memoryAdvice(t, e), "more than its limit of 1.00 GiB", "lowered from 4.00 GiB to 1.00 GiB", "--mem-update")
}
