// Package trace reads profilers' files into one stream of events.
//
// It knows nsys's SQLite exports, JAX's XSpace, Trace Event JSON as the PyTorch profiler, JAX and "ray timeline"
// write it, and Ray's task export. Read passes a file's events to a visitor without holding them in memory.
package trace

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// CanRead reports whether Read takes a file as it is. Any other must be expanded, unpacked or converted first.
func CanRead(file tracefile.File) bool {
	isReadInPlace := file.Format == tracefile.NsysExport || file.Format == tracefile.XSpace
	return file.Format == tracefile.JSON || isReadInPlace && !file.IsCompressed
}

// Options say how to read.
type Options struct {
	// Everything includes the events of kind Other, and what a damaged export still holds.
	Everything bool
	// Python includes the events of kind Other that have Frames.
	Python bool
	// Operators includes those that are PyTorch's operators.
	Operators bool
	// Progress, if set, is called with the size of each read from the file.
	Progress func(bytes int64)
}

// Read passes each event of a trace to a visitor, in no set
// order. It makes one visitor for each goroutine that it uses. An Event is valid
// only during the call.
func Read(ctx context.Context, path string, options Options, newVisitor func() func(*Event)) (Info, error) {
	identified, err := tracefile.Identify(path)
	if err != nil {
		return Info{}, err
	}
	if !CanRead(identified) {
		return Info{}, errors.New("the file must be unpacked or converted first")
	}
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return Info{}, err
	}
	input := watchedFile{ctx, file, options.Progress}
	var info Info
	if identified.Format == tracefile.XSpace {
		info, err = readXSpace(input, stat.Size(), options, newVisitor())
		return info, cmp.Or(context.Cause(ctx), err)
	}
	if identified.Format == tracefile.JSON {
		info, err = readJSON(io.NewSectionReader(input, 0, stat.Size()), options, newVisitor())
		return info, cmp.Or(context.Cause(ctx), err)
	}
	if err := tracefile.CheckJournals(path); err != nil {
		return Info{}, err
	}
	open := sqlite.Open
	if options.Everything {
		open = sqlite.Salvage
	}
	db, err := open(input, stat.Size())
	if err != nil {
		return Info{}, err
	}
	info, err = readExport(db, options, newVisitor)
	if err == nil && db.Lost() > 0 {
		info.Damage["a page of the database is missing or damaged"] = db.Lost()
	}
	return info, cmp.Or(context.Cause(ctx), err)
}

// emitter is what the readers of JSON and of XSpace have in common.
type emitter struct {
	options Options
	visit   func(*Event)
	info    Info
	names   names
	// events counts all that were read, and visited those that were passed to visit.
	events, visited int64
	// These are reused for each event.
	event    Event
	original Original
}

// emit passes r.event on, if it is wanted.
func (r *emitter) emit() {
	r.events++
	if r.event.Kind != Other || r.options.Everything || r.event.Frames != "" || r.event.IsOperator {
		r.visited++
		r.visit(&r.event)
	}
}

// watchedFile reports progress, and fails once its context has ended.
type watchedFile struct {
	ctx      context.Context
	file     io.ReaderAt
	progress func(int64)
}

func (w watchedFile) ReadAt(data []byte, offset int64) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.ReadAt(data, offset)
	if w.progress != nil {
		w.progress(int64(n))
	}
	return n, err
}
