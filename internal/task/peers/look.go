package peers

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// lookPrefix starts the name of the socket on which a wrapper tells its present state. It is not the
	// socket for captures, since a wrapper of an earlier release opens a window for any request that it gets there.
	lookPrefix = "look-"
	// answerTimeout is how long an asker that does not read may keep the next one waiting.
	answerTimeout = 5 * time.Second
	maxAnswerSize = 32 << 20
)

// ServeLooks sends answer's result, as JSON, to each process of the user's that connects, until stop is called.
// It serves one at a time, so that askers cannot make the wrapper grow.
func ServeLooks(jobIDs []string, answer func() any) (stop func()) {
	return listenAs(jobIDs, lookPrefix+strconv.Itoa(os.Getpid()), func(connection net.Conn) {
		defer connection.Close()
		state := answer()
		_ = connection.SetWriteDeadline(time.Now().Add(answerTimeout))
		_ = json.NewEncoder(connection).Encode(state)
	})
}

// Look returns the answers of the job's wrappers on this node. It leaves out those that have not answered when ctx ends.
func Look[T any](ctx context.Context, jobID string) []*T {
	wrappers := ownGroup(jobID)
	pids := wrappers.listedAs(lookPrefix)
	answers := make([]*T, len(pids))
	var asking sync.WaitGroup
	for i, pid := range pids {
		asking.Go(func() {
			if wrappers.look(ctx, pid, &answers[i]) != nil {
				answers[i] = nil
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(answer *T) bool { return answer == nil })
}

func (g group) look(ctx context.Context, pid int, answer any) error {
	connection, err := g.dial(lookPrefix + strconv.Itoa(pid))
	if err != nil {
		return err
	}
	defer connection.Close()
	stop := context.AfterFunc(ctx, func() { _ = connection.Close() })
	defer stop()
	return json.NewDecoder(io.LimitReader(connection, maxAnswerSize)).Decode(answer)
}
