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
}

// Filter keeps only the lines that have these names. An empty one keeps all.
type Filter struct {
	Cluster   string `json:"cluster,omitempty"`
	User      string `json:"user,omitempty"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition,omitempty"`
}

func (f Filter) keeps(line *records.Line) bool {
	matches := func(wanted, name string) bool { return wanted == "" || wanted == name }
	return matches(f.Cluster, line.Cluster) && matches(f.User, userName(line)) &&
		matches(f.Account, line.Account) && matches(f.Partition, line.Partition)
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
		workers: min(runtime.GOMAXPROCS(0), mostWorkers),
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
	const linesPerUpdate = 1 << 14
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var visitors []func(*records.Line)
	for range b.workers {
		reducer := reducer{period: b.Period, names: b.names.newCache()}
		var payload []byte
		count := 0
		visitors = append(visitors, func(line *records.Line) {
			count++
			if count%linesPerUpdate == 0 {
				b.Progress.Doing("read " + units.Plural(b.read.Add(linesPerUpdate), "line"))
			}
			if !b.Period.touches(line.Start, line.End) || !b.Only.keeps(line) {
				return
			}
			payload = reducer.reduce(line).encode(payload[:0])
			if err := b.buckets.Add(hashOf(line.Job), payload); err != nil {
				fail(fmt.Errorf("so many lines need temporary space; set TMPDIR to a directory with room: %w", err))
			}
		})
	}
	tally, err := records.Scan(ctx, paths, b.Period.Since, visitors)
	// Every line is excluded until the second pass has met it.
	lines := Lines{Excluded: tally.Lines, Other: tally.Other, Damaged: tally.Damaged, Examples: orEmpty(tally.Examples)}
	return lines, cmp.Or(context.Cause(ctx), err)
}

// addUp is the second pass.
func (b *builder) addUp() (*totals, error) {
	b.Progress.Phase("merging jobs", spill.BucketCount)
	parts := make([]*totals, b.workers)
	var adding errgroup.Group
	for worker := range parts {
		parts[worker] = newTotals(b.Options, b.names.all)
		merger := merger{totals: parts[worker]}
		adding.Go(func() error {
			for bucket := worker; bucket < spill.BucketCount; bucket += b.workers {
				if err := b.buckets.Drain(bucket, merger.take); err != nil {
					return err
				}
				merger.finishBucket()
				b.Progress.Add(1)
			}
			return nil
		})
	}
	if err := adding.Wait(); err != nil {
		return nil, err
	}
	for _, part := range parts[1:] {
		parts[0].absorb(part)
	}
	return parts[0], nil
}

// orEmpty makes JSON show an empty list, and not null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
