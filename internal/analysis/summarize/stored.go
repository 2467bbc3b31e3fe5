package summarize

import (
	"context"
	"iter"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// Locate returns the most finished trace file of a window, or "". The file is only to be read.
func Locate(run archive.Run, window job.Window) string {
	dirs := run.Dirs()
	if filepath.IsAbs(run.WorkDir) && safefile.IsOwn(run.WorkDir) {
		dirs = append(dirs, run.WorkDir)
	}
	for _, dir := range dirs {
		stem := filepath.Join(dir, window.Stem())
		// An importer that was killed leaves an empty report.
		if info, err := os.Stat(stem + job.ReportExt); err == nil && info.Size() > 0 {
			return stem + job.ReportExt
		}
		if nsys.IsWholeStream(stem + job.StreamExt) {
			return stem + job.StreamExt
		}
	}
	return ""
}

// CountTraces counts the windows that a report could read: those with a summary, or a file to make one from.
func CountTraces(runs []archive.Run) (count int) {
	for run, window := range windowsOf(runs) {
		if _, err := os.Stat(summaryPath(run, window)); err == nil || Locate(run, window) != "" {
			count++
		}
	}
	return count
}

// Stored returns a window's summary, if it has been made.
func Stored(run archive.Run, window job.Window) (*measure.Summary, bool) {
	var summary measure.Summary
	err := safefile.ReadJSON(summaryPath(run, window), measure.Format, &summary)
	return &summary, err == nil
}

// stacksOf reads what was sampled of a run, which may be nil. A summary is whole without it, but names no lines.
func stacksOf(run *archive.Run) measure.Stacks {
	if run == nil {
		return measure.Stacks{}
	}
	recording, err := stacks.ReadWithSamples(filepath.Join(run.Dir, job.StacksFile))
	if err != nil {
		return measure.Stacks{}
	}
	sampled := measure.Stacks{Recording: recording}
	if run.Tracing != nil {
		sampled.Processes = run.Tracing.Processes
	}
	return sampled
}

func summaryPath(run archive.Run, window job.Window) string {
	return filepath.Join(run.Dir, window.Stem()+job.SummaryExt)
}

func canStore(run archive.Run) bool {
	return run.IsOwn() && unix.Access(run.Dir, unix.W_OK) == nil
}

// ownRawFile is the path of a window's raw trace if that may be written and removed, or else "".
func ownRawFile(run archive.Run, window job.Window, extension string) string {
	dir := run.OwnRawDir()
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, window.Stem()+extension)
}

// windowsOf yields every window of the traced runs.
func windowsOf(runs []archive.Run) iter.Seq2[archive.Run, job.Window] {
	return func(yield func(archive.Run, job.Window) bool) {
		for _, run := range runs {
			if run.Tracing == nil {
				continue
			}
			for _, window := range run.Tracing.Windows {
				if !yield(run, window) {
					return
				}
			}
		}
	}
}

// Finished supplies the summaries that have been made already, and converts nothing.
type Finished struct{}

// File always fails, as a loose file's summary is never stored.
func (Finished) File(context.Context, string) (*measure.Summary, error) { return nil, ErrNoFile }

// Locate returns the most finished trace file of a window, or "".
func (Finished) Locate(run archive.Run, window job.Window) string { return Locate(run, window) }

// Window returns the stored summary, even one that is not current.
func (Finished) Window(_ context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	if summary, isStored := Stored(run, window); isStored {
		return summary, nil
	}
	if Locate(run, window) == "" {
		return nil, ErrNoFile
	}
	return nil, Deferred{measure.ErrDeferred}
}
