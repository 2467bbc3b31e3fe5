package timeline

import (
	"cmp"
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

// readAll reads every input into the sort.
func (b *builder) readAll(ctx context.Context, inputs []*Input) error {
	for _, in := range inputs {
		b.Converter.Progress.Expect(in.file())
	}
	group, reading := errgroup.WithContext(ctx)
	// Each input being read holds the buffers of the sort, so more at once would break the bound on memory.
	group.SetLimit(min(runtime.GOMAXPROCS(0), 3))
	for number, in := range inputs {
		group.Go(func() error { return b.read(reading, number, in) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// read fails only if the events cannot be stored. An input's own faults are noted in it.
func (b *builder) read(ctx context.Context, number int, in *Input) error {
	if in.Error != "" {
		return nil
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var encoders []*encoder
	newVisitor := func() func(*trace.Event) {
		e := b.newEncoder(number, abort)
		encoders = append(encoders, e)
		return e.add
	}
	info, err := b.visitEvents(ctx, in, newVisitor)
	if err != nil {
		in.Error = err.Error()
	} else {
		in.Damage = info.Damage
	}
	in.epoch = info.Epoch
	in.Node = cmp.Or(in.Node, info.Host)
	if in.run == nil && info.Rank != nil {
		in.Rank = *info.Rank
	}
	if setAside := settleWorkAtZero(encoders); setAside > 0 && in.Damage != nil {
		in.Damage["GPU work has no time, and is left out"] += setAside
	}
	in.first = math.MaxInt64
	in.last = math.MinInt64
	var failure error
	for _, e := range encoders {
		failure = cmp.Or(failure, e.sorted.Close())
		in.addTotals(e)
		b.tracks.assignRows(e.places, number, in, info)
	}
	return failure
}

func (b *builder) visitEvents(ctx context.Context, in *Input, newVisitor func() func(*trace.Event)) (info trace.Info, err error) {
	if in.isUsage {
		return info, readUsage(in.file(), newVisitor())
	}
	if in.isStacks {
		return readStacks(ctx, in, newVisitor())
	}
	// The recorded nsys only says which of the reader's own to try first.
	err = b.Converter.Readable(ctx, in.file(), tracingOf(in.run).Nsys, func(path string) (err error) {
		options := trace.Options{Everything: true, Progress: b.Converter.Progress.Share(in.file(), path)}
		info, err = trace.Read(ctx, path, options, newVisitor)
		return err
	})
	return info, err
}

func (in *Input) file() string { return cmp.Or(in.unpacked, in.Path) }

func (in *Input) addTotals(e *encoder) {
	in.Events += e.events
	in.first = min(in.first, e.first)
	in.last = max(in.last, e.last)
	in.writers = append(in.writers, e.sorted)
	if e.badArgs > 0 && in.Damage != nil {
		in.Damage["an event's args are not JSON, and are left out"] += e.badArgs
	}
}

const usageCategory = "usage"

// readUsage gives the mean of each point in a run's usage as a counter.
func readUsage(path string, visit func(*trace.Event)) error {
	set, err := series.Read(path)
	for _, source := range slices.Sorted(maps.Keys(set)) {
		for i := range set[source].Points {
			point := &set[source].Points[i]
			for _, metric := range job.Metrics {
				if value, known := point.Get(metric); known {
					visit(counterEvent(source, metric, point.Start.UnixNano(), value.Mean))
				}
			}
		}
	}
	return err
}

func counterEvent(source string, metric job.Metric, at int64, value float64) *trace.Event {
	args := strconv.AppendFloat([]byte(`{"value":`), value, 'g', 6, 64)
	return &trace.Event{Kind: trace.Other, Start: at, End: at, Original: &trace.Original{
		Phase: 'C', Name: string(metric), Category: usageCategory, Process: "usage of " + source, Args: append(args, '}'),
	}}
}
