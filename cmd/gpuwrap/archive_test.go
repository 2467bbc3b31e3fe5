package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	jobDir     = "gpuwrap/testbed/7"
	fakeReport = "NVIDIA report"
)

// editRecord replaces some text in a run's record.
func editRecord(t *testing.T, runDir, old, replacement string) {
	t.Helper()
	path := filepath.Join(runDir, "run.json")
	Contains(t, Content(t, path), old)
	WriteFile(t, path, strings.Replace(Content(t, path), old, replacement, 1))
}

func TestLsListsTheLatestJobs(t *testing.T) {
	h := newHome(t)
	Contains(t, h.run("ls").exits(0).stderr, "no jobs yet")
	record := Content(t, filepath.Join(h.addJob(jobDir), "run.json"))
	Contains(t, h.run("ls").exits(0).stdout, "7", "train", "failed")

	for id := 100; id < 100+listedJobs; id++ {
		renumbered := strings.Replace(record, `"job": "7"`, fmt.Sprintf(`"job": "%d"`, id), 1)
		WriteFile(t, h.path(fmt.Sprintf("gpuwrap/testbed/%d/runs/a/run.json", id)), renumbered)
	}
	var listing struct{ Jobs []struct{ Job string } }
	latest := h.run("ls", "--json").exits(0)
	Must(t, json.Unmarshal([]byte(latest.stdout), &listing))
	Equal(t, "the jobs listed", len(listing.Jobs), listedJobs)
	Contains(t, latest.stderr, "--all lists the 1 older")
	Must(t, json.Unmarshal([]byte(h.run("ls", "--json", "-a").exits(0).stdout), &listing))
	Equal(t, "the jobs listed with -a", len(listing.Jobs), listedJobs+1)
}

func TestWhatDeletesTakesNoMoreThanItIsTold(t *testing.T) {
	h := newHome(t)
	h.addJob(jobDir)
	Contains(t, h.run("prune", "7.extern").exits(1).stderr, "nothing is removed")
	Contains(t, h.run("status", "--release", "7.99").exits(1).stderr, "7.99 is a step; give 7")
}

func TestAnArchivedJobIsReportedAndCompared(t *testing.T) {
	h := newHome(t)
	h.addJob(jobDir)
	Contains(t, h.run("report", "7").exits(0).stdout, "Job 7 (train): failed")
	Contains(t, Content(t, h.path(jobDir+"/report.html")), "<html")
	Equal(t, "the diff being JSON", json.Valid([]byte(h.run("diff", "7", jobDir, "--json").exits(0).stdout)), true)
	Contains(t, h.run("report", "8").exits(exitFailed).stderr, "job 8 is not in")
}

func TestAnUnpackedArchiveRunsNoProgramOfItsOwn(t *testing.T) {
	for _, line := range []string{"report job", "timeline -o out job", "summarize job", "prune job"} {
		t.Run(line, func(t *testing.T) {
			h := newHome(t)
			h.fakeNsys()
			runDir := h.addJob("job")
			WriteFile(t, h.path("job/tool"), "#!/bin/sh\n: > \"$0.ran\"\n")
			editRecord(t, runDir, "/usr/bin/nsys", "./job/tool")
			WriteFile(t, filepath.Join(runDir, "window-1.nsys-rep"), fakeReport)
			Must(t, os.Remove(filepath.Join(runDir, "window-1.summary.json")))

			h.run(strings.Fields(line)...).exits(0)
			Equal(t, "the archive's program having run", h.has("job/tool.ran"), false)
			converted := h.has(filepath.Join(runDir, "window-1.summary.json")) || h.has("out/index.json")
			Equal(t, "the user's own nsys having converted it", converted, true)
		})
	}
}

func TestPruneFollowsRawDirOnlyWithTheSetting(t *testing.T) {
	h := newHome(t)
	h.fakeNsys()
	runDir := h.addJob(jobDir)
	rawDir := h.path("scratch/7/" + filepath.Base(runDir))
	editRecord(t, runDir, `"archive":`, fmt.Sprintf(`"raw_dir": %q, "archive":`, rawDir))
	trace := WriteFile(t, filepath.Join(rawDir, "window-1.nsys-rep"), fakeReport)

	Contains(t, h.run("prune", "7", "--force").exits(exitFailed).stderr, rawDir, "left alone")
	Equal(t, "the trace being there", h.has(trace), true)
	t.Setenv("GPUWRAP_RAW_ARCHIVE", h.path("scratch/{job}"))
	Contains(t, h.run("prune", "7").exits(0).stdout, trace, "removed 1 raw trace")
}

func TestSummarizeRenewsAnOldSummaryAndAppliesTheQuota(t *testing.T) {
	h := newHome(t)
	h.fakeNsys()
	runDir := h.addJob(jobDir)
	Equal(t, "what is said with no raw trace", h.run("summarize").exits(0).stdout, "summarized 0 traces\n")

	trace := WriteFile(t, filepath.Join(runDir, "window-1.nsys-rep"), fakeReport)
	t.Setenv("GPUWRAP_TRACE_QUOTA", "1")
	result := h.run("summarize", "7").exits(0)
	Equal(t, "what is said with one", result.stdout, "summarized 1 trace\n")
	Contains(t, Content(t, filepath.Join(runDir, "window-1.summary.json")), `"revision"`)
	// On a very slow machine the quota runs out of time, and then says that.
	Contains(t, result.stderr, "trace_quota")
	h.run("prune").exits(0)
	Equal(t, "the trace being there", h.has(trace), false)

	Contains(t, h.run("summarize", WriteFile(t, "a.sqlite", "")).exits(exitFailed).stderr, "belongs to no job")
}

func TestKeptTracesAreNotPruned(t *testing.T) {
	h := newHome(t)
	events := WriteFile(t, filepath.Join(h.addJob(jobDir), "event_EXPORT_TASK.log.gz"), "events")
	Contains(t, h.run("prune", "7").exits(0).stdout, "removed 0 raw traces")
	Contains(t, h.run("prune", "--force", "--to", "0", "--dry-run").exits(0).stdout, events, "would remove 1 raw trace")
	Contains(t, h.run("prune", "--force", "--older-than", "1d").exits(0).stdout, "removed 0 raw traces")

	Equal(t, "what keep says", h.run("keep", "7").exits(0).stdout, "keeping the raw traces of job 7\n")
	Contains(t, h.run("prune", "7", "--force").exits(0).stdout, "removed 0 raw traces")
	Contains(t, h.run("keep", "--undo").exits(0).stdout, "no longer keeping")
	Contains(t, h.run("keep", "--undo").exits(exitFailed).stderr, "no mark")
	Contains(t, h.run("prune", "7", "--force").exits(0).stdout, "removed 1 raw trace")
	Contains(t, h.run("keep", "8").exits(exitFailed).stderr, "job 8 is not in")
}

func TestTimelineSaysWhatItReadAndLeftOut(t *testing.T) {
	h := newHome(t)
	WriteFile(t, "a.json", `{"traceEvents": [
		{"ph": "X", "name": "long", "pid": 1, "tid": 1, "ts": 0, "dur": 900},
		{"ph": "X", "name": "short", "pid": 1, "tid": 1, "ts": 1000, "dur": 1}]}`)
	WriteFile(t, "notes.txt", "hello")
	result := h.run("timeline", "a.json", "notes.txt", "gone.json", "-o", "out", "--min-duration", "50us").exits(0)
	Contains(t, result.stdout, "Read 2 events", "The filters left out 1.")
	Contains(t, result.stderr, "notes.txt: not a trace", "gone.json is neither a file nor a job id")
	Contains(t, h.run("timeline", "-o", "out").exits(exitFailed).stderr, "no jobs yet")
}
