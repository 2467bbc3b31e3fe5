// Package summarize takes a trace from .qdstrm through .nsys-rep and SQLite to a
// small summary. Each step ends with a rename, so the work can be killed at any
// point and done again.
package summarize

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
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

// Summarizer holds what converting needs. Several goroutines may share one.
type Summarizer struct {
	// Nsys is the user's choice of nsys, if any.
	Nsys string
	Env  environ.List
	// Wait is how long to wait, in all, for the job's other workloads on this node to end.
	Wait     time.Duration
	Progress *text.Progress
	// LooseExcerpts asks for the excerpts of loose files too, which only a page needs.
	LooseExcerpts bool

	// root is where the system's files are. Only tests set it.
	root       string
	converters converters
	// expected is how many files have yet to be read, as far as that is known.
	expected int
	waited   time.Duration
	stored   atomic.Bool
}

// HasStored reports whether a summary has been added to an archive.
func (s *Summarizer) HasStored() bool { return s.stored.Load() }

// File summarises a loose trace, and writes nothing beside it.
func (s *Summarizer) File(ctx context.Context, path string) (*measure.Summary, error) {
	return s.summarize(ctx, conversion{path: path})
}

// Locate returns the most finished trace file of a window, or "".
func (*Summarizer) Locate(run archive.Run, window job.Window) string { return Locate(run, window) }

// Window returns a window's summary, and makes and stores it if need be.
func (s *Summarizer) Window(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	summary, _, err := s.window(ctx, run, window)
	return summary, err
}

// window also says whether it made the summary.
func (s *Summarizer) window(ctx context.Context, run archive.Run, window job.Window) (summary *measure.Summary, made bool, err error) {
	if old, isStored := Stored(run, window); isStored {
		if fresh := s.refresh(ctx, run, window, old); fresh != nil {
			return fresh, true, nil
		}
		return old, false, nil
	}
	summary, err = s.fromRaw(ctx, run, window)
	if err != nil {
		// Another process may have finished first, and removed the source.
		if theirs, isStored := Stored(run, window); isStored {
			return theirs, false, nil
		}
		return nil, false, err
	}
	s.store(run, window, summary)
	return summary, true, nil
}

// refresh replaces a summary that lacks some of this release's figures. It returns nil if the old one stays.
func (s *Summarizer) refresh(ctx context.Context, run archive.Run, window job.Window, old *measure.Summary) *measure.Summary {
	// If the result could not be kept, every report would pay for a conversion.
	if old.IsCurrent() || !canStore(run) {
		return nil
	}
	s.Progress.Expect(Locate(run, window))
	fresh, err := s.fromRaw(ctx, run, window)
	if err != nil {
		fresh = s.fromExport(ctx, run, window, old)
	}
	if fresh != nil {
		s.store(run, window, fresh)
	}
	return fresh
}

func (s *Summarizer) fromRaw(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	c := conversion{path: Locate(run, window), keepAs: ownRawFile(run, window, job.ReportExt)}
	if c.path == "" {
		return nil, ErrNoFile
	}
	if run.Tracing != nil {
		c.writer = run.Tracing.Nsys
	}
	c.run = &run
	summary, err := s.summarize(ctx, c)
	// A report that cannot be read may still have its stream beside it.
	stream := strings.TrimSuffix(c.path, filepath.Ext(c.path)) + job.StreamExt
	if err != nil && stream != c.path && nsys.IsWholeStream(stream) {
		c.path = stream
		return s.summarize(ctx, c)
	}
	return summary, err
}

// fromExport reads an SQLite export that the user has left beside the trace. It returns nil unless
// that has all of the old summary's events: an nsys that fails leaves a valid export with none.
func (s *Summarizer) fromExport(ctx context.Context, run archive.Run, window job.Window, old *measure.Summary) *measure.Summary {
	for _, dir := range run.Dirs() {
		fresh, err := s.summarize(ctx, conversion{path: filepath.Join(dir, window.Stem()+job.ExportExt), run: &run})
		if err == nil && fresh.Epoch == old.Epoch && fresh.Kernels >= old.Kernels && fresh.NVTXRanges >= old.NVTXRanges {
			return fresh
		}
	}
	return nil
}

func (s *Summarizer) summarize(ctx context.Context, c conversion) (summary *measure.Summary, err error) {
	err = s.withReadable(ctx, c, func(readable string) (err error) {
		release, err := takeTurnToRead(ctx, readable)
		if err != nil {
			return err
		}
		defer release()
		options := measure.Options{Progress: s.Progress.Share(c.path, readable), Stacks: stacksOf(c.run), Excerpts: c.run != nil || s.LooseExcerpts}
		summary, err = measure.SummarizeWith(ctx, readable, options)
		return err
	})
	return summary, err
}

// store keeps a summary in the user's own archive. If that is full or read-only, the work is done again next time.
func (s *Summarizer) store(run archive.Run, window job.Window, summary *measure.Summary) {
	if !run.IsOwn() {
		return
	}
	// A page is whole without these.
	if summary.Excerpts != nil && safefile.WriteBytes(filepath.Join(run.Dir, window.Stem()+job.ExcerptsExt), summary.Excerpts) == nil {
		summary.Excerpts = nil
	}
	// Once a summary exists the quota may remove the trace, so it must outlive a crash.
	err := safefile.WriteDurably(summaryPath(run, window), func(file *os.File) error { return json.NewEncoder(file).Encode(summary) })
	if err != nil {
		return
	}
	report := ownRawFile(run, window, job.ReportExt)
	isImported := report != "" && Locate(run, window) == report
	// After an import error, another release of nsys may get more out of the stream.
	if isImported && summary.Cause != job.CauseImportError {
		_ = os.Remove(ownRawFile(run, window, job.StreamExt))
	}
	archive.NoteChange(run.Dir)
	s.stored.Store(true)
}

// Expect tells the progress bar of the files that have yet to be read.
func (s *Summarizer) Expect(selection archive.Selection) {
	if s.Progress == nil {
		return
	}
	for _, path := range selection.Files {
		s.Progress.Expect(path)
		s.expected++
	}
	for run, window := range windowsOf(selection.Runs) {
		if _, err := os.Stat(summaryPath(run, window)); err != nil {
			s.Progress.Expect(Locate(run, window))
			s.expected++
		}
	}
}
