package summarize

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// Backlog summarises one of several equal shares of the runs' windows, and
// returns how many it did. Shares are dealt out over all windows, done or not,
// so that their takers need not talk to each other.
func (s *Summarizer) Backlog(ctx context.Context, runs []archive.Run, share, shares int) (done int, err error) {
	position := -1
	for _, run := range runs {
		if run.Tracing == nil {
			continue
		}
		for _, window := range run.Tracing.Windows {
			position++
			if _, stored := Stored(run, window); stored || position%shares != share || ctx.Err() != nil {
				continue
			}
			switch _, failed := s.Window(ctx, run, window); {
			case failed == nil:
				done++
			case !errors.Is(failed, ErrNoFile):
				err = errors.Join(err, fmt.Errorf("%s, window %d: %w", run.Describe(), window.Index, failed))
			}
		}
	}
	return done, errors.Join(err, ctx.Err())
}
