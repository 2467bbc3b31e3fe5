package archive

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// fixture is one user's home, with an archive in it.
type fixture struct {
	Layout
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	return &fixture{UserLayout("{home}/gpuwrap/{cluster}/{job}", Getenv("USER=ann HOME="+t.TempDir())), t}
}

func (f *fixture) path(name string) string { return filepath.Join(f.Home, name) }

// newRecord describes the only run of a job, whose id is 123 or 123_4.
func newRecord(id string) *job.Run {
	record := &job.Run{Format: job.Format, Step: "0", Invocation: "a", Finished: true}
	record.Manifest = job.Manifest{Format: job.Format, Cluster: "c", Job: id, Node: "n1"}
	if array, element, inArray := strings.Cut(id, "_"); inArray {
		record.ArrayJob = array
		record.ArrayTask = element
		record.Manifest.Job = "9" + element
	}
	return record
}

func writeJSON(t *testing.T, path string, value any) {
	t.Helper()
	content, err := json.Marshal(value)
	Must(t, err)
	WriteFile(t, path, string(content))
}

// storeIn writes a record below any job directory.
func (f *fixture) storeIn(jobDir string, record *job.Run) Run {
	f.t.Helper()
	dir := filepath.Join(jobDir, job.RunsDir, record.DirName())
	writeJSON(f.t, filepath.Join(dir, job.RunFile), record)
	return Run{Run: record, Dir: dir}
}

// store writes a record where the layout puts it.
func (f *fixture) store(record *job.Run) Run {
	f.t.Helper()
	jobDir, err := f.Dir(record.Manifest.Cluster, record.JobID())
	Must(f.t, err)
	return f.storeIn(jobDir, record)
}

// writeRaw makes a raw trace, written some minutes after longAgo.
func writeRaw(t *testing.T, dir, name string, size, minute int) string {
	t.Helper()
	path := WriteFile(t, filepath.Join(dir, name), strings.Repeat("x", size))
	written := longAgo.Add(time.Duration(minute) * time.Minute)
	Must(t, os.Chtimes(path, written, written))
	return path
}

func writeSummary(t *testing.T, runDir, rawPath string) {
	t.Helper()
	WriteFile(t, filepath.Join(runDir, stem(filepath.Base(rawPath))+job.SummaryExt), "{}")
}

// tracedJob stores a job with one summarised trace, and returns the trace's path.
func (f *fixture) tracedJob(id string, size, minute int) string {
	f.t.Helper()
	run := f.store(newRecord(id))
	path := writeRaw(f.t, run.Dir, "window-0.nsys-rep", size, minute)
	writeSummary(f.t, run.Dir, path)
	return path
}

func (f *fixture) runs(args ...string) []Run {
	f.t.Helper()
	runs, err := f.Select(args, "").OnlyRuns()
	Must(f.t, err)
	return runs
}

func jobIDs(runs []Run) string {
	var ids []string
	for _, run := range runs {
		ids = append(ids, run.JobID())
	}
	return strings.Join(ids, " ")
}

func noSummaries([]Run) error { return nil }
