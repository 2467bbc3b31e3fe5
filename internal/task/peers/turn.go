package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	turnName = "turn"
	// longestTurn is far more than converting a large trace takes. A holder
	// that needs longer has been stopped, or hangs.
	longestTurn = 15 * time.Minute
)

// TakeTurn waits until no other process of the job holds the turn on this node. The
// turn lasts until the result is closed. It fails if one holder keeps the turn too long.
func TakeTurn(ctx context.Context, jobID string) (io.Closer, error) {
	return ownGroup(jobID).takeTurn(ctx, longestTurn)
}

func (g group) takeTurn(ctx context.Context, longest time.Duration) (io.Closer, error) {
	for {
		// If nobody can be elected, as when another user has bound the name, everybody goes ahead.
		won, holder, _ := g.claim(turnName)
		if holder == nil {
			return turn{won}, nil
		}
		if err := awaitEnd(ctx, holder, longest); err != nil {
			return nil, err
		}
	}
}

// awaitEnd waits for the holder to close the connection.
func awaitEnd(ctx context.Context, holder net.Conn, longest time.Duration) error {
	defer holder.Close()
	stop := context.AfterFunc(ctx, func() { _ = holder.Close() })
	defer stop()
	_ = holder.SetReadDeadline(time.Now().Add(longest))
	_, err := io.Copy(io.Discard, holder)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("another gpuwrap process of this job has been converting a trace on this node for over %v", longest)
	}
	return ctx.Err()
}

// turn has no feed if there was no election.
type turn struct{ feed *Feed }

func (t turn) Close() error {
	if t.feed != nil {
		t.feed.Close()
	}
	return nil
}
