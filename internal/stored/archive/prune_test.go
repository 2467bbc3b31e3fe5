package archive

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func (f *fixture) pruneJobs(args ...string) Pruned {
	f.t.Helper()
	pruned, _, err := f.Prune(Pruning{Runs: f.runs(args...), Force: true, Summarize: noSummaries})
	Must(f.t, err)
	return pruned
}

func TestWhatAPruningChooses(t *testing.T) {
	day := 24 * time.Hour
	for _, c := range []struct {
		name      string
		request   Pruning
		wantFreed int64
	}{
		{"the oldest past the quota", Pruning{Quota: 110}, 1},
		{"nothing without a quota", Pruning{}, 0},
		{"down to a size", Pruning{Quota: 1000, To: new(int64(101))}, 11},
		{"by age", Pruning{OlderThan: &day}, 1},
		{"Ray's events only by force", Pruning{To: new(int64(0)), Force: true}, 111},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			old := f.tracedJob("1", 1, 0)
			Must(t, os.Chtimes(f.tracedJob("2", 10, 0), time.Now(), time.Now()))
			writeRaw(t, f.store(newRecord("3")).Dir, "event_EXPORT_TASK.log.gz", 100, 1)
			c.request.WholeArchive = true
			c.request.Summarize = noSummaries

			c.request.DryRun = true
			planned, _, err := f.Prune(c.request)
			Must(t, err)
			Equal(t, "the bytes that would go", planned.Freed, c.wantFreed)
			Equal(t, "the oldest being there after a dry run", exists(old), true)

			c.request.DryRun = false
			pruned, _, err := f.Prune(c.request)
			Must(t, err)
			Equal(t, "the bytes that went", pruned.Freed, c.wantFreed)
			Equal(t, "the bytes left", pruned.Left, 111-c.wantFreed)
			Equal(t, "the oldest being there", exists(old), c.wantFreed == 0)
		})
	}
}

func TestPruningRemovesWhatSummarisingLeaves(t *testing.T) {
	f := newFixture(t)
	run := f.store(newRecord("7"))
	stream := writeRaw(t, run.Dir, "window-0.qdstrm", 10, 0)
	pruned, _, err := f.Prune(Pruning{Runs: f.runs("7"), Summarize: func(runs []Run) error {
		writeSummary(t, runs[0].Dir, writeRaw(t, runs[0].Dir, "window-0.nsys-rep", 4, 0))
		return os.Remove(stream)
	}})
	Must(t, err)
	Equal(t, "the bytes freed", pruned.Freed, 4)
	Equal(t, "the files left", namesIn(run.Dir), "run.json window-0.removed window-0.summary.json")
	Contains(t, run.WhyRemoved(job.Window{}), "pruned by hand")
}

func TestATraceThatCannotBeSummarisedStays(t *testing.T) {
	for _, c := range []struct {
		name     string
		failure  error
		force    bool
		wantGone bool
	}{
		{name: "nsys fails", failure: errors.New("no nsys")},
		{name: "no summary appears"},
		{name: "forced", failure: errors.New("no nsys"), force: true, wantGone: true},
		{name: "forced, but interrupted", failure: context.Canceled, force: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			stream := writeRaw(t, f.store(newRecord("7")).Dir, "window-0.qdstrm", 10, 0)
			_, _, err := f.Prune(Pruning{Runs: f.runs("7"), Force: c.force, Summarize: func([]Run) error { return c.failure }})
			Equal(t, "failing", err != nil, c.failure != nil && !c.wantGone)
			Equal(t, "the trace being gone", !exists(stream), c.wantGone)
		})
	}
}

func TestKeepingAndItsUndoing(t *testing.T) {
	f := newFixture(t)
	trace := f.tracedJob("7", 10, 0)
	second := newRecord("7")
	second.Task = 1
	f.store(second)

	jobs, err := SetKept(f.runs("7"), true)
	Must(t, err)
	Equal(t, "the jobs kept", len(jobs), 1)
	Equal(t, "traces pruned while kept", len(f.pruneJobs("7").Files), 0)
	Equal(t, "traces past the quota while kept", len(f.applyQuota(1).Files), 0)

	_, err = SetKept(f.runs("7"), false)
	Must(t, err)
	f.pruneJobs("7")
	Equal(t, "the trace being there", exists(trace), false)
	_, err = SetKept(f.runs("7"), false)
	Fails(t, err, "job 7 has no mark")
}

func TestRawDirIsPrunedOnlyWhereTheSettingsLead(t *testing.T) {
	for _, c := range []struct {
		name, template, rawDir, jobDir string
		wantGone                       bool
	}{
		{"the user's own", "{home}/scratch/{job}", "scratch/7/attempt0-step0-task0-a", "gpuwrap/c/7", true},
		{"without the setting", "", "scratch/7/attempt0-step0-task0-a", "gpuwrap/c/7", false},
		{"any other directory", "{home}/scratch/{job}", "results", "gpuwrap/c/7", false},
		{"claimed by an unpacked copy", "{home}/scratch/{job}", "scratch/7/attempt0-step0-task0-a", "unpacked", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			f.RawTemplate = c.template
			record := newRecord("7")
			record.RawDir = f.path(c.rawDir)
			f.storeIn(f.path(c.jobDir), record)
			trace := writeRaw(t, record.RawDir, "window-0.nsys-rep", 10, 0)

			run := f.runs(f.path(c.jobDir))[0]
			Equal(t, "the place to read", run.Dirs()[1], record.RawDir)
			Equal(t, "its being a place to write", run.OwnRawDir() == record.RawDir, c.wantGone)
			Equal(t, "traces removed by the quota", len(f.applyQuota(1).Files), 0)
			pruned := f.pruneJobs(f.path(c.jobDir))
			Equal(t, "the trace being gone", !exists(trace), c.wantGone)
			if !c.wantGone {
				Fails(t, pruned.Err, record.RawDir, "left alone", "raw_archive")
			}
		})
	}
}

func TestNothingIsRemovedThroughALink(t *testing.T) {
	for _, c := range []struct{ link, target string }{
		{"gpuwrap/c/7", "out"},
		{"gpuwrap/c/7/runs", "out/runs"},
		{"gpuwrap/c/7/runs/a", "out/runs/attempt0-step0-task0-a"},
		{"gpuwrap/c/7/runs/a/window-0.nsys-rep", "out/runs/attempt0-step0-task0-a/window-0.nsys-rep"},
	} {
		t.Run(c.link, func(t *testing.T) {
			f := newFixture(t)
			victim := f.storeIn(f.path("out"), newRecord("7"))
			trace := writeRaw(t, victim.Dir, "window-0.nsys-rep", 10, 0)
			writeSummary(t, victim.Dir, trace)
			Must(t, os.MkdirAll(filepath.Dir(f.path(c.link)), 0o700))
			Must(t, os.Symlink(f.path(c.target), f.path(c.link)))

			f.applyQuota(1)
			Equal(t, "the trace being there after the quota", exists(trace), true)
			if c.target == "out" {
				return // the user may well name a job that was moved and linked
			}
			byPath := Glob(f.path("gpuwrap/c/7/runs/*"))
			runs := f.Select([]string{"7"}, "").Runs
			runs = append(runs, f.Select(byPath, "").Runs...)
			_, _, err := f.Prune(Pruning{Runs: runs, Force: true, Summarize: noSummaries})
			Must(t, err)
			Equal(t, "the trace being there after pruning", exists(trace), true)
			for _, run := range runs {
				Equal(t, "the run being writable", run.IsOwn(), false)
			}
		})
	}
}

func TestKeepWritesNothingOutsideTheJob(t *testing.T) {
	f := newFixture(t)
	thesis := WriteFile(t, f.path("thesis.tex"), "years of work")
	run := f.store(newRecord("7"))
	Must(t, os.Symlink(thesis, filepath.Join(run.JobDir(), KeepFile)))
	_, err := SetKept(f.runs("7"), true)
	Must(t, err)
	Equal(t, "the file behind the link", Content(t, thesis), "years of work")

	writeJSON(t, f.path("downloads/run/run.json"), newRecord("8"))
	_, err = SetKept(f.runs(f.path("downloads/run")), true)
	Fails(t, err, "not in a job's archive")
	Equal(t, "a mark two levels up", exists(f.path(KeepFile)), false)
}

func TestALinkDoesNotLeakAFileIntoTheReport(t *testing.T) {
	f := newFixture(t)
	run := f.store(newRecord("7"))
	Must(t, os.Symlink(WriteFile(t, f.path("secret"), "key"), filepath.Join(run.Dir, "window-0.removed")))
	Equal(t, "the reason", run.WhyRemoved(job.Window{}), "")
}
