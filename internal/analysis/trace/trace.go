// Package trace reads profilers' files into one stream of events.
//
// It knows nsys's SQLite exports, Trace Event JSON as the PyTorch profiler and
// "ray timeline" write it, and Ray's task export. Sniff tells a file's format, and
// Read passes its events to a visitor without holding them in memory.
package trace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Format is a kind of file.
type Format int

// The formats that Sniff tells apart. The last two need nsys before they can be read.
const (
	NsysExport Format = iota + 1
	JSON
	NsysReport
	NsysStream
)

const knownFormats = ".nsys-rep, .qdstrm, nsys's SQLite exports, and the JSON of PyTorch's profiler and of Ray"

// StreamMark begins a .qdstrm file, and ends a whole one.
const StreamMark = "U3w[END]"

// ErrNotATrace marks a file of some other kind.
var ErrNotATrace = errors.New("not a trace")

// Sniff tells a file's format by its content, whatever its name.
func Sniff(path string) (Format, error) {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 256))
	if err != nil {
		return 0, err
	}
	startsWith := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	text := bytes.TrimLeft(head, "\ufeff \t\r\n")
	switch {
	case len(head) == 0:
		return 0, fmt.Errorf("%w: the file is empty", ErrNotATrace)
	case startsWith(sqlite.Magic):
		return NsysExport, nil
	case startsWith(StreamMark):
		return NsysStream, nil
	case startsWith("NVIDIA "):
		return NsysReport, nil
	case startsWith(gzipMagic), len(text) > 0 && (text[0] == '{' || text[0] == '['):
		return JSON, nil
	}
	return 0, fmt.Errorf("%w: gpuwrap reads %s", ErrNotATrace, knownFormats)
}

// Options say how to read.
type Options struct {
	// Everything includes the events of kind Other, and what a damaged export still holds.
	Everything bool
	// Python includes the events of kind Other that have Frames.
	Python bool
	// Progress, if set, is called with the size of each read from the file.
	Progress func(bytes int64)
}

// Read passes each event of an export or a JSON trace to a visitor, in no set
// order. It makes one visitor for each goroutine that it uses. An Event is valid
// only during the call.
func Read(ctx context.Context, path string, options Options, newVisitor func() func(*Event)) (Info, error) {
	format, err := Sniff(path)
	if err != nil {
		return Info{}, err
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
	if format == JSON {
		info, err = readJSON(io.NewSectionReader(input, 0, stat.Size()), options, newVisitor())
		return info, cmp.Or(context.Cause(ctx), err)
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
