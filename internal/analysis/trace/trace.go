// Package trace reads profilers' files into one stream of events.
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
	return 0, fmt.Errorf("%w: gpuwrap reads .nsys-rep, .qdstrm, nsys's SQLite exports, and the JSON of PyTorch's profiler and of Ray", ErrNotATrace)
}

// Options say how to read.
type Options struct {
	// Everything includes the events of kind Other, and what a damaged export still holds.
	Everything bool
	// Progress, if set, hears of the bytes read.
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
	input := watched{ctx, file, options.Progress}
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
	if info, err = readExport(db, options, newVisitor); err == nil && db.Lost() > 0 {
		info.Damage["a page of the database is missing or damaged"] = db.Lost()
	}
	return info, cmp.Or(context.Cause(ctx), err)
}

// watched reports progress, and fails once the reading is called off.
type watched struct {
	ctx      context.Context
	file     io.ReaderAt
	progress func(int64)
}

func (w watched) ReadAt(data []byte, offset int64) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.ReadAt(data, offset)
	if w.progress != nil {
		w.progress(int64(n))
	}
	return n, err
}
