package doctor

import (
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestSampler(t *testing.T) {
	switchedOn := func(s *site) { s.Config.NodeSampler = true }
	withJob := func(s *site) {
		switchedOn(s)
		s.Start(s.Manifest("7", time.Hour))
	}
	running := func(s *site) {
		withJob(s)
		lock, err := tally.In(s.Config.StateDir).TakeLock(s.t.Context(), job.Identity{PID: 1})
		Must(s.t, err)
		s.t.Cleanup(lock.Release)
	}
	hung := func(s *site) {
		running(s)
		Must(s.t, os.Chtimes(s.Path("state/sampler/lock"), time.Time{}, time.Now().Add(-time.Hour)))
	}
	withoutTextfileDir := func(s *site) {
		switchedOn(s)
		s.Config.TextfileDir = s.Path("absent")
	}
	testCheck(t, "sampler", []checkCase{
		{"switched off", nil, Skipped, "node_sampler is off"},
		{"no job", switchedOn, OK, "rests"},
		{"running", running, OK, "measures 1 job"},
		{"missing", withJob, Problem, "does not"},
		{"hung", hung, Problem, "hangs"},
		{"no textfile_dir", withoutTextfileDir, Problem, "absent"},
	})
}

func TestRecords(t *testing.T) {
	notMounted := func(s *site) { s.Config.SharedRecordDir = s.Path("shared") }
	shared := func(s *site) {
		notMounted(s)
		s.mkdir("shared", 0o755)
	}
	failing := func(s *site) {
		notMounted(s)
		Must(s.t, records.Append(s.t.Context(), s.Config.RecordDir, records.Line{Node: "n1", End: time.Now()}))
		s.ShipRecords()
	}
	testCheck(t, "records", []checkCase{
		{"local", nil, OK, "records"},
		{"open to all", func(s *site) { s.mkdir("records", 0o777) }, Problem, "users other than root"},
		{"shared", shared, OK, "are copied to"},
		{"not mounted", notMounted, Problem, "no such file"},
		{"a failed copy", failing, Problem, "no line has been copied since"},
	})
}
