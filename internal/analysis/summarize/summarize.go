// Package summarize takes a trace from .qdstrm through .nsys-rep and SQLite to a
// small summary. Each step ends with a rename, so the work can be killed at any
// point and done again.
package summarize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// ErrNoFile means that a window has left nothing that could be read.
var ErrNoFile = measure.ErrNoFile

// Deferred is the error for a sound file that cannot be converted here and now.
type Deferred struct{ error }

// Is makes every Deferred a measure.ErrDeferred.
func (Deferred) Is(target error) bool { return target == measure.ErrDeferred }

// Locate returns the most finished trace file of a window, or "".
func (*Summarizer) Locate(run archive.Run, window job.Window) string { return Locate(run, window) }

// Locate returns the most finished trace file of a window, or "".
func (Finished) Locate(run archive.Run, window job.Window) string { return Locate(run, window) }

// Summarizer holds what converting needs. Several goroutines may share one.
type Summarizer struct {
	// Nsys is the user's choice of nsys, if any.
	Nsys string
	Env  environ.List
	// Patience is how long to wait for the job's other workloads on this node to end.
	Patience time.Duration
	Progress *text.Progress

	converting sync.Mutex
	stored     atomic.Bool
}

// HasStored reports whether a summary has been added to an archive.
func (s *Summarizer) HasStored() bool { return s.stored.Load() }

// File summarises a loose trace, and writes nothing beside it.
func (s *Summarizer) File(ctx context.Context, path string) (*measure.Summary, error) {
	return s.convert(ctx, path, "", "")
}

// Locate returns the most finished trace file of a window, or "".
func Locate(run archive.Run, window job.Window) string {
	dirs := run.Dirs()
	if run.WorkDir != "" && safefile.IsOwn(run.WorkDir) {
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

// Stored returns a window's summary, if it has been made.
func Stored(run archive.Run, window job.Window) (*measure.Summary, bool) {
	var summary measure.Summary
	err := safefile.ReadJSON(filepath.Join(run.Dir, window.Stem()+job.SummaryExt), measure.Format, &summary)
	return &summary, err == nil
}

// Finished is a source of the summaries that have been made already.
type Finished struct{}

// File has none: a loose file's summary is never stored.
func (Finished) File(context.Context, string) (*measure.Summary, error) { return nil, ErrNoFile }

// Window converts nothing.
func (Finished) Window(_ context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	if summary, ok := Stored(run, window); ok {
		return summary, nil
	}
	if Locate(run, window) == "" {
		return nil, ErrNoFile
	}
	return nil, Deferred{errors.New("left for later")}
}

// Window returns a window's summary, and makes and stores it if need be.
func (s *Summarizer) Window(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	if summary, ok := Stored(run, window); ok {
		return summary, nil
	}
	source := Locate(run, window)
	if source == "" {
		return nil, ErrNoFile
	}
	// Somebody else's archive is only read, and does not get to name a program to run.
	stem, raw := filepath.Join(run.Dir, window.Stem()), filepath.Join(cmp.Or(run.RawDir, run.Dir), window.Stem())
	var writer, keepAs string
	own := safefile.IsOwn(filepath.Join(run.Dir, job.RunFile))
	if own {
		writer, keepAs = run.Tracing.Nsys, raw+job.ReportExt
	}
	summary, err := s.convert(ctx, source, writer, keepAs)
	if stream := raw + job.StreamExt; err != nil && source != stream && nsys.IsWholeStream(stream) {
		summary, err = s.convert(ctx, stream, writer, keepAs)
	}
	if err != nil {
		// Another process may have finished first, and removed the source.
		if summary, ok := Stored(run, window); ok {
			return summary, nil
		}
		return nil, err
	}
	// A full or read-only archive only means doing this again next time.
	if own && safefile.Write(stem+job.SummaryExt, func(file *os.File) error { return json.NewEncoder(file).Encode(summary) }) == nil {
		// After an import error, another release of nsys may get more out of the stream.
		if Locate(run, window) == keepAs && summary.Cause != job.CauseImportError {
			_ = os.Remove(raw + job.StreamExt)
		}
		s.stored.Store(true)
	}
	return summary, nil
}

func (s *Summarizer) convert(ctx context.Context, path, writer, keepAs string) (summary *measure.Summary, err error) {
	err = s.readable(ctx, path, writer, keepAs, func(readable string) (err error) {
		summary, err = measure.Summarize(ctx, readable, s.Progress.Share(path, readable))
		return err
	})
	return summary, err
}

// Expect tells the progress bar of the files that have yet to be read.
func (s *Summarizer) Expect(selection archive.Selection) {
	if s.Progress == nil {
		return
	}
	for _, path := range selection.Files {
		s.Progress.Expect(path)
	}
	for _, run := range selection.Runs {
		for _, window := range cmp.Or(run.Tracing, &job.Tracing{}).Windows {
			if _, err := os.Stat(filepath.Join(run.Dir, window.Stem()+job.SummaryExt)); err != nil {
				s.Progress.Expect(Locate(run, window))
			}
		}
	}
}
