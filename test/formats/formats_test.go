// Package formats checks that today's gpuwrap reads the files of every released format.
// Its directories hold such files, and must never be rewritten.
package formats

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestFormat1Archive(t *testing.T) {
	r := report.Build(t.Context(), archive.Layout{}.Select([]string{"1/archive"}, ""), summarize.Finished{})
	Equal(t, "problems", len(r.Problems), 0)
	Equal(t, "the job's id", r.Jobs[0].Job, "7")
	Equal(t, "the job's name", r.Jobs[0].Name, "train")
	Equal(t, "the task's node", r.Tasks[0].Node, "n1")
	Equal(t, "the task's exit code", *r.Tasks[0].ExitCode, 3)
	Equal(t, "the first trace's ranges", r.Traces[0].NVTXRanges, 9)
	Equal(t, "the second trace's kernels", r.Traces[1].Kernels, 1140)
	Equal(t, "the second trace's busy time", r.Traces[1].BusyNS, 245165847)
	Equal(t, "steps", r.Account.Steps, 12)
	Equal(t, "the GPU", r.GPUs[0].UUID, "GPU-stub")
	Equal(t, "its peak power", r.GPUs[0].Stats[job.Power].Peak, 400)
	Equal(t, "findings", testbed.Findings(r), "failed input-starved no-counters no-cuda traces-pruned")
	Equal(t, "how it ended", r.Jobs[0].Ending(), "failure")
	Equal(t, "hot spots, of which it has no record", len(r.Hotspots), 0)
}

func TestFormat1Series(t *testing.T) {
	set, err := series.Read(Glob("1/archive/runs/*", job.SeriesFile)[0])
	Must(t, err)
	Equal(t, "sources", len(set), 2)
	Equal(t, "the GPU's mean utilisation", set["GPU-stub"].Stats()[job.Utilization].Mean, 80)
}

func TestFormat1Node(t *testing.T) {
	held, err := ledger.Store{Dir: "1/state", BootID: "boot"}.Read()
	Must(t, err)
	r := held.Reservations[0]
	Equal(t, "the reservation's job", r.Job, "7")
	Equal(t, "its GPU", r.GPUs[0].UUID, "GPU-stub")
	Equal(t, "it is exclusive", r.Exclusive, true)
	Equal(t, "it wants a pause", held.WantsPause(), true)
	Equal(t, "its lease's length", r.Lease.Until.Sub(r.Since).Round(time.Minute), time.Hour)

	announced, err := spool.Announced("1/state", "7")
	Must(t, err)
	Equal(t, "the manifest's lease", ledger.ReservationOf(announced).Lease.Until, r.Lease.Until)
	waiting := spool.Spool(Glob("1/spool/*")[0])
	manifest, err := waiting.Manifest()
	Must(t, err)
	Equal(t, "the spool's user", manifest.User, "user1")
	Equal(t, "the spool's tries", waiting.LastAttempt().Tries, 2)
}
