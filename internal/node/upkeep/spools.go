package upkeep

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// SyncCommand is the subcommand of "gpuwrap hook" that calls SyncSpool.
const SyncCommand = "sync"

// SyncLater has a detached process sync the spool. A hook cannot do that itself: on a busy disk
// fsync may outlast the deadline, and a process cannot even exit while one of its threads is in it.
func (n Node) SyncLater(one spool.Spool) {
	n.WarnIf("starting to sync the spool", n.Detach(SyncCommand, string(one)))
}

// SyncSpool is the work of the process that SyncLater starts.
func SyncSpool(log Log, path string) {
	log.WarnIf("syncing the spool", spool.Spool(path).Sync())
}

// CloseSpools makes spools due for archiving: those of the ended jobs, and any for which
// also returns true. It removes the empty ones, and reports whether any others are left.
func (n Node) CloseSpools(ended []Ended, also func(spool.Spool) bool) (filesLeft bool) {
	spools, err := spool.List(n.Config.SpoolDir)
	n.WarnIf("finding the spool", err)
	for _, one := range spools {
		var announced *job.Manifest
		if at := slices.IndexFunc(ended, func(e Ended) bool { return namesSpool(e.Manifest, one) }); at >= 0 {
			announced = &ended[at].Manifest
		} else if also == nil || !also(one) {
			continue
		}
		if announced == nil {
			n.accountLostInReboot(one)
		}
		n.leaveUsage(one, announced)
		if one.RemoveIfEmpty() == nil {
			continue
		}
		err := n.closeSpool(one, announced)
		// An archiver may have emptied and removed it meanwhile.
		if !errors.Is(err, fs.ErrNotExist) {
			n.WarnIf("closing the spool", err)
		}
		filesLeft = filesLeft || err == nil
	}
	return filesLeft
}

// closeSpool replaces a damaged manifest with the announced copy, or else with what the spool itself shows.
func (n Node) closeSpool(one spool.Spool, announced *job.Manifest) error {
	manifest, err := one.Manifest()
	switch {
	case err == nil && !manifest.EndedAt.IsZero():
		return nil
	case errors.Is(err, safefile.ErrNewerFormat):
		return err
	case err != nil:
		damage := err
		manifest, err = one.InferManifest()
		if err != nil {
			return err
		}
		if announced != nil && announced.UID == manifest.UID {
			manifest = *announced
		}
		n.Warn(fmt.Errorf("replacing the damaged manifest of job %s: %w", one.Job(), damage))
	}
	if err := one.Close(manifest); err != nil {
		return err
	}
	n.SyncLater(one)
	return nil
}

// IsOrphan reports whether a spool's job has ended, though nothing has closed the spool.
func (n Node) IsOrphan(one spool.Spool) bool {
	if one.IsBeingMade(hookGrace) {
		return false
	}
	manifest, err := one.Manifest()
	if errors.Is(err, safefile.ErrNewerFormat) {
		return false
	}
	closed := !manifest.EndedAt.IsZero()
	// Its Prolog may be about to announce it.
	young := manifest.BootID == n.Proc.BootID() && time.Since(manifest.StartedAt) < hookGrace
	return !closed && !young && n.isAbandoned(one)
}

// IsDamagedOrphan reports whether a spool's job has ended, and the spool's manifest cannot be used.
func (n Node) IsDamagedOrphan(one spool.Spool) bool {
	_, err := one.Manifest()
	return err != nil && n.IsOrphan(one)
}

// isAbandoned reports whether no announced manifest names the spool, and no step of its job runs.
func (n Node) isAbandoned(one spool.Spool) bool {
	announced, err := spool.Announced(n.Config.StateDir, one.Job())
	withdrawn := errors.Is(err, fs.ErrNotExist)
	replaced := err == nil && !namesSpool(announced, one)
	return (withdrawn || replaced) && !n.steps().Alive(one.Job())
}

// namesSpool compares only the unique last element, in case spool_dir is now spelled in another way.
func namesSpool(manifest job.Manifest, one spool.Spool) bool {
	return filepath.Base(manifest.Spool) == filepath.Base(string(one))
}
