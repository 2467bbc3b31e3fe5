package summarize

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Share is one of several equal parts of the work. Index counts from 0.
type Share struct{ Index, Of int }

// Everything is the share of a process that works alone.
var Everything = Share{Index: 0, Of: 1}

// TaskShare is the calling task's share under srun, and else Everything.
func TaskShare(getenv func(string) string) Share {
	task, inJob := slurm.Env(getenv).ReadTask()
	if !inJob || task.Task < 0 || task.Task >= task.Tasks {
		return Everything
	}
	return Share{Index: task.Task, Of: task.Tasks}
}

// Backlog makes the summaries that a share of the runs' windows lack, and returns how many it made.
// Shares are dealt out over all windows, done or not, so that tasks need not talk to each other.
func (s *Summarizer) Backlog(ctx context.Context, runs []archive.Run, share Share) (done int, err error) {
	var problems []error
	position := -1
	for run, window := range windowsOf(runs) {
		if ctx.Err() != nil {
			break
		}
		position++
		if position%share.Of != share.Index {
			continue
		}
		_, made, err := s.window(ctx, run, window)
		if made {
			done++
		}
		if err != nil && !errors.Is(err, ErrNoFile) {
			problems = append(problems, fmt.Errorf("%s, window %d: %w", run.Describe(), window.Index, err))
		}
	}
	return done, errors.Join(append(problems, ctx.Err())...)
}
