// Package epilog is what gpuwrap does on a node, as root, after a job ends.
//
// An Epilog may run twice, or without its Prolog, and Slurm's GPU variables may
// be wrong by then. So it works from saved state alone, and each step is harmless
// when there is nothing to do.
package epilog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/hook"
	"github.com/gpuwrap/gpuwrap/internal/ledger"
	"github.com/gpuwrap/gpuwrap/internal/spool"
)

// Run takes each step whatever became of the ones before it.
func Run(call hook.Call) {
	if err := release(call); err != nil {
		call.Warn(fmt.Errorf("releasing the GPUs: %w", err))
	}
	if err := spool.Withdraw(call.Config.StateDir, call.ID); err != nil {
		call.Warn(fmt.Errorf("removing the manifest: %w", err))
	}
	if closeSpools(call) {
		if err := detachArchiver(call.ConfigFile); err != nil {
			call.Warn(fmt.Errorf("starting the archiver: %w", err))
		}
	}
}

func release(call hook.Call) error {
	if _, err := os.Lstat(call.Ledger().Path()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := spool.CheckOwnDir(call.Config.StateDir); err != nil {
		return err
	}
	return call.UpdateLedger(func(l *ledger.Ledger) { l.Release(call.ID) })
}

// closeSpools reports whether the job left anything to archive.
func closeSpools(call hook.Call) (left bool) {
	spools, err := spool.List(call.Config.SpoolDir)
	if err != nil {
		call.Warn(fmt.Errorf("finding the spool: %w", err))
	}
	for _, s := range spools {
		if s.Job() != call.ID || s.RemoveIfEmpty() == nil {
			continue
		}
		if err := s.Close(); err != nil {
			call.Warn(fmt.Errorf("closing the manifest: %w", err))
			continue
		}
		left = true
	}
	return left
}
