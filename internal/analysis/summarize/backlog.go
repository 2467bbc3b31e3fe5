package summarize

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Share is one of several equal parts of the work. Index counts from 0.
type Share struct{ Index, Of int }

// Everything is the share of a process that works alone.
var Everything = Share{Index: 0, Of: 1}

// TaskShare is the share of a task of srun's, or of a launcher's rank.
func TaskShare(task slurm.Task) Share {
	return Share{Index: task.Task, Of: max(task.Tasks, task.Task+1)}
}

// Backlog makes the summaries that a share of the runs' windows lack, and returns how many it made.
// Shares are dealt out over all windows, done or not, so that tasks need not talk to each other.
func (s *Summarizer) Backlog(ctx context.Context, runs []archive.Run, share Share) (done int, err error) {
	type item struct {
		run    archive.Run
		window job.Window
	}
	var urgent, others []item
	position := -1
	for run, window := range windowsOf(runs) {
		position++
		switch {
		case position%share.Of != share.Index:
		case window.Kind == job.WindowStart:
			others = append(others, item{run, window})
		default:
			urgent = append(urgent, item{run, window})
		}
	}
	// The verdict rests on the later windows, so they come first.
	items := slices.Concat(urgent, others)
	s.expected = len(items)
	problems := make([]error, len(items))
	var made atomic.Int64
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(items) && ctx.Err() == nil; i++ {
		workers.Go(func() error {
			_, isNew, err := s.window(ctx, items[i].run, items[i].window)
			if isNew {
				made.Add(1)
			}
			if err != nil && !errors.Is(err, ErrNoFile) {
				problems[i] = fmt.Errorf("%s, window %d: %w", items[i].run.Describe(), items[i].window.Index, err)
			}
			return nil
		})
	}
	_ = workers.Wait() // each keeps its error in problems
	return int(made.Load()), errors.Join(append(problems, ctx.Err())...)
}
