package upkeep

// This file is the frame that the Prolog and Epilog run in. A hook that
// fails or hangs drains its node, so here a fault is only ever logged.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// HookDeadline bounds a whole hook, well inside Slurm's default MessageTimeout.
const HookDeadline = 7 * time.Second

// Hook is one run of a hook for one job.
type Hook struct {
	slurm.Hook
	Env        slurm.Env
	Config     config.Config
	ConfigFile string
	Log
	// Started is when the HookDeadline began to run.
	Started time.Time
}

// RunHook calls steps, and returns by the deadline whatever they do.
func RunHook(name, configFile string, steps func(Hook)) {
	call := Hook{Env: os.Getenv, ConfigFile: configFile, Started: time.Now()}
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
	case <-time.After(HookDeadline):
		log.Warn(fmt.Errorf("gave up after %v", HookDeadline))
	}
}

// Within ends early enough to leave the hook this much of its time.
func (c Hook) Within(spare time.Duration) (context.Context, context.CancelFunc) {
	return context.WithDeadline(context.Background(), c.Started.Add(HookDeadline-spare))
}
