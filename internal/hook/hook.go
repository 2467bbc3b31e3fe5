// Package hook is the frame that the Prolog and Epilog run in. A hook that
// fails or hangs drains its node, so here a fault is only ever logged.
package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/slurm"
)

// Deadline bounds a whole hook, well inside Slurm's default MessageTimeout.
const Deadline = 7 * time.Second

// Call is one run of a hook for one job.
type Call struct {
	slurm.Hook
	Env        slurm.Env
	Config     config.Config
	ConfigFile string
	Log
	// Started is when the Deadline began to run.
	Started time.Time
}

// Run calls steps, and returns by the deadline whatever they do.
func Run(name, configFile string, steps func(Call)) {
	call := Call{Env: os.Getenv, ConfigFile: configFile, Started: time.Now()}
	var err error
	call.Hook, err = call.Env.ReadHook()
	if call.ID != "" {
		name += ": job " + call.ID
	}
	log := Log{name}
	call.Log = log
	if err != nil {
		call.Warn(err)
		return
	}
	// slurmd drains the node for a hook that a signal ends.
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer call.Recover()
		if call.Config, err = config.ForHook(configFile); err != nil {
			call.Warn(err)
		}
		steps(call)
	}()
	select {
	case <-done:
	case <-signalled.Done():
		log.Warn(errors.New("ended by a signal; the timer finishes its work"))
	case <-time.After(Deadline):
		log.Warn(fmt.Errorf("gave up after %v", Deadline))
	}
}

// Within ends early enough to leave the hook this much of its time.
func (c Call) Within(spare time.Duration) (context.Context, context.CancelFunc) {
	return context.WithDeadline(context.Background(), c.Started.Add(Deadline-spare))
}
