package upkeep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// HookDeadline bounds a whole hook, well inside Slurm's default MessageTimeout.
const HookDeadline = 7 * time.Second

// Hook is one run of the Prolog or the Epilog, for one job.
type Hook struct {
	Job     slurm.Hook
	Env     slurm.Env
	Node    Node
	Started time.Time
}

// RunHook calls steps with the hook's one context, and returns when that ends, whatever
// they do. A hook that fails or hangs drains its node, so a fault is only ever logged.
func RunHook(name, configFile string, steps func(context.Context, Hook)) {
	// slurmd also drains the node if a signal ends the hook.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, HookDeadline)
	defer cancel()
	runHook(ctx, Log{Prefix: name}, os.Getenv, configFile, steps)
}

func runHook(ctx context.Context, log Log, env slurm.Env, configFile string, steps func(context.Context, Hook)) {
	started := time.Now()
	job, err := env.ReadHook()
	if job.ID != "" {
		log = log.ForJob(job.ID)
	}
	if err != nil {
		log.Warn(err)
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer log.Recover()
		node, err := NewNode(configFile, env, log)
		if err != nil {
			log.Warn(err)
		}
		steps(ctx, Hook{Job: job, Env: env, Node: node, Started: started})
	}()
	select {
	case <-done:
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			log.Warn(fmt.Errorf("gave up after %v", HookDeadline))
		} else {
			log.Warn(errors.New("ended by a signal; the timer finishes its work"))
		}
	}
}

// Leaving returns a context that ends early enough to leave spare time before the deadline of ctx.
func Leaving(ctx context.Context, spare time.Duration) (context.Context, context.CancelFunc) {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-spare))
}
