// Package hook is the frame that the Prolog and Epilog run in. A hook that
// fails or hangs drains its node, so here a fault is only ever logged.
package hook

import (
	"context"
	"fmt"
	"log/syslog"
	"os"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/ledger"
	"github.com/gpuwrap/gpuwrap/internal/proc"
	"github.com/gpuwrap/gpuwrap/internal/slurm"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// Deadline bounds a whole hook, well inside Slurm's default MessageTimeout.
const Deadline = 7 * time.Second

// ledgerPatience leaves a hook time for its other steps when the lock is stuck.
const ledgerPatience = 2 * time.Second

// Call is one run of a hook for one job.
type Call struct {
	slurm.Hook
	Env        slurm.Env
	Config     config.Config
	ConfigFile string
	Warn       func(error)
}

// Run calls steps, and returns by the deadline whatever they do.
func Run(name, configFile string, steps func(Call)) {
	call := Call{Env: os.Getenv, ConfigFile: configFile}
	var err error
	call.Hook, err = call.Env.ReadHook()
	if call.ID != "" {
		name += ": job " + call.ID
	}
	call.Warn = Logger(name)
	if err != nil {
		call.Warn(err)
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if fault := recover(); fault != nil {
				call.Warn(fmt.Errorf("internal error: %v", fault))
			}
		}()
		if call.Config, err = config.ForHook(configFile); err != nil {
			call.Warn(err)
		}
		steps(call)
	}()
	select {
	case <-done:
	case <-time.After(Deadline):
		call.Warn(fmt.Errorf("gave up after %v", Deadline))
	}
}

// Logger reports to stderr and to syslog, because slurmd drops the output of a
// hook that succeeds. A log that is stuck is not waited for.
func Logger(prefix string) func(error) {
	return func(err error) {
		line := prefix + ": " + text.Printable(err.Error())
		logged := make(chan struct{})
		go func() {
			defer close(logged)
			// A failed write to a copy of stderr does not raise a fatal SIGPIPE.
			if fd, err := syscall.Dup(syscall.Stderr); err == nil {
				stderr := os.NewFile(uintptr(fd), "stderr")
				fmt.Fprintln(stderr, "gpuwrap", line)
				_ = stderr.Close()
			}
			if log, err := syslog.New(syslog.LOG_DAEMON, "gpuwrap"); err == nil {
				_ = log.Warning(line)
				_ = log.Close()
			}
		}()
		select {
		case <-logged:
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// UpdateLedger changes the node's ledger.
func (c Call) UpdateLedger(change func(*ledger.Ledger)) error {
	ctx, cancel := context.WithTimeout(context.Background(), ledgerPatience)
	defer cancel()
	return c.Ledger().Update(ctx, change)
}

// Ledger is the node's ledger.
func (c Call) Ledger() ledger.Store {
	return ledger.Store{Dir: c.Config.StateDir, BootID: proc.Host.BootID(), Warn: c.Warn}
}
