package main

import (
	"encoding/json"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestReportWritesThePageWhereAskedAndInTheArchive(t *testing.T) {
	h := newHome(t)
	h.addJob("job")
	Contains(t, h.run("report", "job", "--html", "page.html").exits(0).stdout, "[input-starved")
	Contains(t, Content(t, "page.html"), "<h1>Task 0 failed on n1: exit status 3", "<h3>The GPU waits")
	Contains(t, Content(t, "job/report.html"), "<h1>Task 0 failed on n1: exit status 3", "<h3>The GPU waits")
	Contains(t, h.run("report", "job", "--html", "no/such/dir").exits(exitFailed).stderr, "--html: ")
}

func TestJSONLeavesWhatWasNotReadToStderr(t *testing.T) {
	h := newHome(t)
	h.addJob("job")
	WriteFile(t, h.path("notes.txt"), "hello")
	result := h.run("report", "--json", "job", "notes.txt").exits(0)
	var decoded report.Report
	Must(t, json.Unmarshal([]byte(result.stdout), &decoded))
	Equal(t, "the number of traces", len(decoded.Traces), 3)
	Contains(t, result.stderr, "notes.txt: not a trace")
}

func TestDiffNeedsSomethingOnBothSides(t *testing.T) {
	h := newHome(t)
	h.addJob("job")
	Contains(t, h.run("diff", "job", "job").exits(0).stdout, "no real change")
	Contains(t, h.run("diff", "job", "nothing").exits(exitFailed).stderr, "nothing is neither")
}
