package reportfile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

var healthy = madeup.Always(madeup.Healthy)

func TestSaveReplacesAnOldPageAsTheUmaskSays(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	path := WriteFile(t, filepath.Join(t.TempDir(), "page.html"), "old")
	Must(t, Save(path, healthy.ReportOnFiles("0")))
	Contains(t, Content(t, path), "<h1>GPU-bound")
	info, err := os.Stat(path)
	Must(t, err)
	Equal(t, "the mode", info.Mode().Perm(), 0o640)
}

func TestSaveDoesNotReplaceATrace(t *testing.T) {
	const events = `{"traceEvents":[]}`
	path := WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), events)
	Fails(t, Save(path, healthy.ReportOnFiles("0")), "is a trace, and is not overwritten")
	Equal(t, "the trace", Content(t, path), events)
}

func TestSaveWritesThroughALink(t *testing.T) {
	dir := Tree(t, map[string]string{"target": "old"})
	Must(t, os.Symlink("target", filepath.Join(dir, "link")))
	Must(t, Save(filepath.Join(dir, "link"), healthy.ReportOnFiles("0")))
	Contains(t, Content(t, filepath.Join(dir, "target")), "<h1>GPU-bound")
}

func TestOnlyAReportOnOneWholeJobIsKeptInItsArchive(t *testing.T) {
	for _, c := range []struct {
		name   string
		arg    string
		change func(*archive.Selection)
		isKept bool
	}{
		{"the job", "7", func(*archive.Selection) {}, true},
		{"one step", "7.0", func(*archive.Selection) {}, false},
		{"one run of two", "7", func(s *archive.Selection) { s.Runs = s.Runs[:1] }, false},
		{"two jobs", "7", func(s *archive.Selection) { s.Runs[1].Manifest.Job = "8" }, false},
		{"the job and a file", "7", func(s *archive.Selection) { s.Files = []string{"0"} }, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			for task := range 2 {
				run := madeup.Run(task)
				record, err := json.Marshal(run.Run)
				Must(t, err)
				WriteFile(t, filepath.Join(dir, job.RunsDir, run.DirName(), job.RunFile), string(record))
			}
			selection := archive.Layout{}.Select([]string{dir}, "")
			c.change(&selection)
			KeepInArchive(report.Build(t.Context(), selection, healthy), []string{c.arg})
			Equal(t, "the page is kept", len(Glob(dir, archive.ReportFile)) == 1, c.isKept)
		})
	}
}
