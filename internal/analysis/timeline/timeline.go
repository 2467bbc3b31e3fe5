// Package timeline merges any number of traces onto one clock, and writes them as
// Trace Event JSON in parts that viewers can open.
//
// Every input is read once into an external sort. The sorted events then fill
// one part after another, so neither memory nor open files grow with the job.
//
// Write has the steps: gather lists the inputs, an encoder turns their events into
// records, align puts them on one clock, and a splitter writes the sorted records.
package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// DefaultMaxSize is below the 256 MB at which chrome://tracing has been known to fail.
const DefaultMaxSize = 200 * units.MiB

// LeastMaxSize is the smallest MaxSize. It has room for one event and the names of its row.
const LeastMaxSize = 4 * units.KiB

// Options say what to write, and where.
type Options struct {
	Dir     string
	MaxSize int64
	Filter  Filter
	// Converter makes .nsys-rep files readable, and shows the progress.
	Converter *summarize.Summarizer
}

// Check reports a fault in the options, in the terms of the command's flags.
func (o Options) Check() error {
	from := o.Filter.From
	to := o.Filter.To
	switch {
	case o.Dir == "":
		return errors.New("name the directory to write in: gpuwrap timeline -o DIR")
	case o.MaxSize < LeastMaxSize:
		return fmt.Errorf("--max-size must be at least %s; write it with a unit, as in 200MiB", units.Size(LeastMaxSize))
	case from != nil && to != nil && from.Absolute == to.Absolute && from.NS > to.NS:
		return errors.New("--from is later than --to")
	}
	return nil
}

// DefaultDir is where a timeline goes unless the user names a directory.
const DefaultDir = "timeline"

// ErrNothing means that no input held an event.
var ErrNothing = errors.New("there is no event to show")

// builder is the state that all inputs share.
type builder struct {
	Options
	sorter spill.Sorter
	heads  heads
	tracks tracks
}

// Write puts the parts, the overview and the index in place together, or changes
// nothing. The index is returned even with an error, as it says what was wrong with the inputs.
func Write(ctx context.Context, selection archive.Selection, options Options) (*Index, error) {
	inputs := gather(selection, options.Filter)
	index := &Index{Format: IndexFormat, Inputs: inputs, Parts: []Part{}}
	output, err := stage(options.Dir, inputs)
	if err != nil {
		return &Index{}, err
	}
	defer output.discard()
	b := &builder{Options: options, sorter: spill.Sorter{Dirs: []string{output.staging}}}
	defer b.sorter.Close()
	if err := b.readAll(ctx, inputs); err != nil {
		return &Index{}, err
	}
	for _, in := range inputs {
		index.EventsRead += in.Events
	}
	if index.EventsRead == 0 {
		return index, ErrNothing
	}
	last := index.align(selection.Runs)
	options.Converter.Progress.Phase("writing", index.EventsRead)
	if err := b.writeParts(ctx, output.staging, index, last); err != nil {
		return index, cmp.Or(ctx.Err(), err)
	}
	if err := safefile.WriteNamed(filepath.Join(output.staging, IndexFile), safefile.JSON(index)); err != nil {
		return index, err
	}
	return index, output.commit()
}
