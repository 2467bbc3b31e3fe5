// Package fleet sums up a site's records: who held the GPUs, how much of that time they were used, and which are faulty.
//
// A year has too many jobs to keep in memory, and a job's lines come in no order. So there are two passes,
// each on all cores. The first reduces each line to a holding, and files that by its job's id in a
// temporary file. The second takes a part of the ids at a time, drops repeats, merges jobs and adds them up.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// mostWorkers bounds the memory on a large login host.
const mostWorkers = 4

// Options says what to report on.
type Options struct {
	Period Period
	Only   Filter
	// TopJobs is how many of the most wasteful jobs to list.
	TopJobs int
	// Zone is where days begin, and how times are shown.
	Zone     *time.Location
	Progress *text.Progress
	// Cores is how many the report may keep busy. 0 means all.
	Cores int
}

// Filter keeps only the lines that have these names. An empty one keeps all.
type Filter struct {
	Cluster   string `json:"cluster,omitempty"`
	User      string `json:"user,omitempty"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition,omitempty"`
}

// verdict is what a filter makes of a line. Of several verdicts, the highest holds.
type verdict int

const (
	wanted verdict = iota
	// unnamed means that the line lacks the name, as those of earlier releases do.
	unnamed
	unwanted
)

func (f *Filter) judge(line *records.Line) verdict {
	found := max(judgeName(f.Cluster, line.Cluster), judgeName(f.Account, line.Account), judgeName(f.Partition, line.Partition))
	if f.User != "" {
		found = max(found, judgeName(f.User, userName(line)))
	}
	return found
}

func judgeName(asked, name string) verdict {
	switch {
	case asked == "" || asked == name:
		return wanted
	case name == "":
		return unnamed
	}
	return unwanted
}

// builder is one report in the making.
type builder struct {
	Options
	workers int
	names   *names
	buckets *spill.Buckets
	// read counts lines for the progress line, in large steps.
	read atomic.Int64
}

// Build reads the paths as records.Read does. The result does not depend on the order of lines or files.
func Build(ctx context.Context, paths []string, options Options) (*Report, error) {
	b := &builder{
		Options: options,
		workers: min(cmp.Or(options.Cores, runtime.GOMAXPROCS(0)), mostWorkers),
		names:   newNames(),
		buckets: spill.NewBuckets([]string{os.TempDir(), "/tmp", "/var/tmp"}),
	}
	defer b.buckets.Close()
	lines, err := b.fileLines(ctx, paths)
	if err != nil {
		return nil, err
	}
	all, err := b.addUp()
	if err != nil {
		return nil, err
	}
	return all.report(lines), nil
}

// fileLines is the first pass.
func (b *builder) fileLines(ctx context.Context, paths []string) (Lines, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var filers []*filer
	var visitors []func(*records.Line)
	for range b.workers {
		f := &filer{builder: b, reducer: reducer{period: b.Period, names: b.names.newCache()}, writer: b.buckets.NewWriter(), fail: fail}
		filers = append(filers, f)
		visitors = append(visitors, f.file)
	}
	tally, err := records.Scan(ctx, paths, b.Period.Since, visitors)
	// Every line is excluded until the second pass has met it.
	lines := Lines{Excluded: tally.Lines, Other: tally.Other, Damaged: tally.Damaged, Examples: orEmpty(tally.Examples)}
	for _, f := range filers {
		lines.Unnamed += f.unnamed
	}
	return lines, cmp.Or(context.Cause(ctx), err)
}

// filer is one goroutine of the first pass.
type filer struct {
	*builder
	reducer reducer
	writer  *spill.BucketWriter
	fail    func(error)
	payload []byte
	count   int
	unnamed int64
}

func (f *filer) file(line *records.Line) {
	const linesPerUpdate = 10_000
	f.count++
	if f.count%linesPerUpdate == 0 {
		f.Progress.Doing("read " + units.Plural(f.read.Add(linesPerUpdate), "line"))
	}
	if !f.Period.touches(line.Start, line.End) {
		return
	}
	if found := f.Only.judge(line); found != wanted {
		f.unnamed += oneIf(found == unnamed)
		return
	}
	f.payload = f.reducer.reduce(line).encode(f.payload[:0])
	if err := f.writer.Add(hashOf(f.payload), f.payload); err != nil {
		f.fail(fmt.Errorf("so many lines need temporary space; set TMPDIR to a directory with room: %w", err))
	}
}

// addUp is the second pass.
func (b *builder) addUp() (*totals, error) {
	b.Progress.Phase("merging jobs", spill.BucketCount)
	parts := make([]*totals, b.workers)
	var adding errgroup.Group
	for worker := range parts {
		parts[worker] = newTotals(b.Options, b.names.all)
		adding.Go(func() error { return b.addBuckets(worker, parts[worker]) })
	}
	if err := adding.Wait(); err != nil {
		return nil, err
	}
	for _, part := range parts[1:] {
		parts[0].absorb(part)
	}
	return parts[0], nil
}

// addBuckets is one goroutine of the second pass.
func (b *builder) addBuckets(worker int, into *totals) error {
	var present bucket
	merger := merger{totals: into}
	for index := worker; index < spill.BucketCount; index += b.workers {
		if err := b.buckets.Drain(index, present.add); err != nil {
			return err
		}
		for holdings := range present.drain {
			merger.merge(holdings)
		}
		b.Progress.Add(1)
	}
	into.repeated += present.copies
	return nil
}

// orEmpty makes JSON show an empty list, and not null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
