// Package formats keeps files as each released format has them. They are never rewritten.
package formats

import (
	"fmt"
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
	Equal(t, "problems", fmt.Sprint(r.Problems), "[]")
	Equal(t, "the job", fmt.Sprint(r.Jobs[0].Job, r.Jobs[0].Name, r.Tasks[0].Node, *r.Tasks[0].ExitCode), "7trainn13")
	Equal(t, "its traces", fmt.Sprint(r.Traces[0].NVTXRanges, r.Traces[1].Kernels, r.Traces[1].BusyNS, r.Account.Steps), "9 1140 245165847 12")
	Equal(t, "its GPU", fmt.Sprint(r.GPUs[0].UUID, r.GPUs[0].Stats[job.Power].Peak), "GPU-stub400")
	Equal(t, "its findings", testbed.Findings(r), "input-starved no-counters no-cuda traces-pruned")
	set, err := series.Read(Glob("1/archive/runs/*", job.SeriesFile)[0])
	Must(t, err)
	Equal(t, "its series", fmt.Sprint(len(set), set["GPU-stub"].Stats()[job.Utilization].Mean), "2 80")
}

func TestFormat1Node(t *testing.T) {
	held, err := ledger.Store{Dir: "1/state", BootID: "boot"}.Read()
	Must(t, err)
	r := held.Reservations[0]
	Equal(t, "the reservation", fmt.Sprintln(r.Job, r.GPUs[0].UUID, r.Exclusive, held.WantsPause(), r.Lease.Until.Sub(r.Since).Round(time.Minute)), "7 GPU-stub true true 1h0m0s\n")
	announced, err := spool.Announced("1/state", "7")
	Must(t, err)
	Equal(t, "the manifest's lease", ledger.ReservationOf(announced).Lease.Until, r.Lease.Until)
	waiting := spool.Spool(Glob("1/spool/*")[0])
	manifest, err := waiting.Manifest()
	Must(t, err)
	Equal(t, "the spool", fmt.Sprint(manifest.User, waiting.LastAttempt().Tries), "user12")
}
