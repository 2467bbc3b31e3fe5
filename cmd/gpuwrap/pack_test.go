package main

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

func (h *home) report(t *testing.T, args ...string) (r report.Report) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(h.run(append([]string{"report", "--json"}, args...)...).exits(0).stdout), &r))
	return r
}

func TestAPackHoldsTheReportAndNoRawTrace(t *testing.T) {
	h := newHome(t)
	run := h.addJob("job")
	WriteFile(t, run+"/window-1.nsys-rep", "NVIDIA report, with SECRET=1")
	WriteFile(t, run+"/notes.txt", "SECRET=2")
	original := h.report(t, "job")
	Contains(t, h.run("pack", "job").exits(0).stdout, "Wrote gpuwrap-7.tar.gz")
	h.run("pack", "job").exits(0)
	Contains(t, h.run("pack", "job", "-o", run+"/window-1.nsys-rep").exits(exitFailed).stderr, "is not overwritten")

	expanded, err := tracefile.Expand(t.Context(), "gpuwrap-7.tar.gz", t.TempDir())
	Must(t, err)
	Contains(t, Content(t, expanded), "gpuwrap-7/report.html", "<h1>Task 0 failed", "gpuwrap-7/report.txt")
	Equal(t, "it holds a raw trace or a stray file", strings.Contains(Content(t, expanded), "SECRET"), false)

	Must(t, os.RemoveAll("job"))
	packed := h.report(t, "gpuwrap-7.tar.gz")
	Equal(t, "the verdict", packed.Verdict, original.Verdict)
	Equal(t, "the totals", packed.Totals, original.Totals)
	Equal(t, "the archive", packed.Jobs[0].Archive, "gpuwrap-7.tar.gz")
	for _, f := range packed.Findings {
		Equal(t, "the command that would need a raw trace", f.Show, "")
	}
}

func starvedTrace(rank int) string {
	p := &testbed.Program{Rank: rank}
	for range 10 {
		p.Host = p.GPU + 9000
		p.Launch("a", 1000)
		p.Launch("b", 1000)
	}
	return p.JSON()
}

func writeZip(t *testing.T, path string, files map[string]string) {
	t.Helper()
	file, err := os.Create(path)
	Must(t, err)
	writer := zip.NewWriter(file)
	for name, content := range files {
		member, err := writer.Create(name)
		Must(t, err)
		_, err = io.WriteString(member, content)
		Must(t, err)
	}
	Must(t, errors.Join(writer.Close(), file.Close()))
}

func TestABundleIsReadAndItsCommandRuns(t *testing.T) {
	h := newHome(t)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	writeZip(t, "-all", map[string]string{"run/node0/trace": starvedTrace(0), "run/node1/trace": starvedTrace(1), "README": "hello"})
	r := h.report(t, "--", "-all")
	Equal(t, "the traces", r.Traces[0].Path+" "+r.Traces[1].Path, "-all/run/node0/trace -all/run/node1/trace")
	Equal(t, "the workers", r.Account.Workers, 2)
	Equal(t, "the skipped files", fmt.Sprint(r.Skipped), "[{-all/README not a trace}]")
	Contains(t, h.run(strings.Fields(r.Findings[0].Show)[1:]...).exits(0).stdout, "from 2 files")
	Equal(t, "what is left of the unpacking", len(Glob(scratch, "*")), 0)
}

func TestTheCommandFindsAnArchiveThatOutputPutElsewhere(t *testing.T) {
	h := newHome(t)
	run := h.addJob("elsewhere")
	var record struct{ Archive string }
	Must(t, json.Unmarshal([]byte(Content(t, run+"/run.json")), &record))
	editRecord(t, run, `"archive": "`+record.Archive+`"`, `"archive": "`+h.path("elsewhere")+`"`)
	WriteFile(t, run+"/window-1.nsys-rep", "NVIDIA report")
	Contains(t, h.run("report", "elsewhere").exits(0).stdout, "input-starved")
	for _, f := range h.report(t, "elsewhere").Findings {
		if f.ID == "input-starved" {
			Contains(t, f.Show, " "+h.path("elsewhere"))
		}
	}
}

func TestNamedFilesFollowTheUmask(t *testing.T) {
	h := newHome(t)
	WriteFile(t, h.path("trace.json"), starvedTrace(0))
	defer syscall.Umask(syscall.Umask(0o027))
	h.run("report", "trace.json", "--html", "page.html").exits(0)
	h.run("pack", "trace.json").exits(0)
	h.run("timeline", "trace.json").exits(0)
	for path, want := range map[string]os.FileMode{
		"page.html": 0o640, "gpuwrap-report.tar.gz": 0o640, "timeline": 0o750, "timeline/index.json": 0o640, "timeline/part-00000.json.gz": 0o640,
	} {
		info, err := os.Stat(path)
		Must(t, err)
		Equal(t, "the mode of "+path, info.Mode().Perm(), want)
	}
}
