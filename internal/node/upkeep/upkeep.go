// Package upkeep keeps a node's state right: the ledger, DCGM's pause, the
// exporter's job mapping and the spools of jobs that have gone. The Prolog, the
// Epilog, the timer and "gpuwrap status" share it.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// ledgerPatience leaves a hook time for its other steps when the lock is stuck.
const ledgerPatience = 2 * time.Second

// Node acts on one node, as root.
type Node struct {
	Config config.Config
	Slurm  slurm.Conf
	// Node is Slurm's name for this node, where known.
	Node string
	Log
}

// NodeOf returns the steward of a hook's node.
func NodeOf(call Hook) Node {
	return Node{Config: call.Config, Slurm: call.Env.FindConf(), Node: call.Node, Log: call.Log}
}

// Ledger is the node's ledger.
func (s Node) Ledger() ledger.Store {
	boot := proc.Host.BootID()
	return ledger.Store{Dir: s.Config.StateDir, BootID: boot, Warn: s.Warn, Recover: func() (found []ledger.Reservation) {
		for _, manifest := range spool.AllAnnounced(s.Config.StateDir) {
			if len(manifest.GPUs) > 0 && manifest.BootID == boot {
				found = append(found, ledger.ReservationOf(manifest))
			}
		}
		return found
	}}
}

// Update changes the ledger, and the exporter's mapping with it.
func (s Node) Update(change func(*ledger.Ledger)) error {
	if err := safefile.CheckOwnDir(s.Config.StateDir); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), ledgerPatience)
	defer cancel()
	var unmapped error
	err := s.Ledger().Update(ctx, func(l *ledger.Ledger) {
		change(l)
		unmapped = writeMapping(s.Config.JobMappingDir, l.Reservations)
	})
	if unmapped != nil {
		s.Warn(fmt.Errorf("writing dcgm-exporter's job mapping: %w", unmapped))
	}
	return err
}

// Unused reports whether no hook has left any state here.
func (s Node) Unused() bool {
	_, err := os.Lstat(s.Config.StateDir)
	return errors.Is(err, fs.ErrNotExist)
}

// Settle brings DCGM's pause in line with the leases.
func (s Node) Settle(ctx context.Context) error {
	if s.Unused() {
		return nil
	}
	if err := safefile.CheckOwnDir(s.Config.StateDir); err != nil {
		return err
	}
	return s.Ledger().Settle(ctx, dcgm.Of(s.Config))
}

// Ended is a job that End has taken off the node.
type Ended struct {
	job.Manifest
	// How says what ended it, for the accounting line.
	How string
}

// ByEpilog is how a job should end.
const ByEpilog = "epilog"

// End releases a job's GPUs and lease. It returns the job to just one of any
// number of callers. DCGM is resumed by the next Settle.
func (s Node) End(jobID, how string) []Ended {
	manifest, unread := spool.Announced(s.Config.StateDir, jobID)
	// The manifest goes first, so that no rebuilt ledger brings the job back.
	was, err := spool.Withdraw(s.Config.StateDir, jobID)
	if err != nil {
		s.Warn(fmt.Errorf("removing the manifest: %w", err))
	}
	if !s.Unused() {
		if err := s.Update(func(l *ledger.Ledger) { l.Release(jobID) }); err != nil {
			s.Warn(fmt.Errorf("releasing the GPUs: %w", err))
		}
	}
	if !was || unread != nil {
		return nil
	}
	manifest.EndedAt = time.Now().UTC()
	return []Ended{{manifest, how}}
}

// CloseSpools makes the chosen spools due for archiving, and reports whether any holds files.
func (s Node) CloseSpools(chosen func(spool.Spool) bool) (left bool) {
	spools, err := spool.List(s.Config.SpoolDir)
	if err != nil {
		s.Warn(fmt.Errorf("finding the spool: %w", err))
	}
	for _, one := range spools {
		if !chosen(one) || one.RemoveIfEmpty() == nil {
			continue
		}
		if err := one.Close(); err != nil {
			s.Warn(fmt.Errorf("closing the manifest: %w", err))
			continue
		}
		left = true
	}
	return left
}
