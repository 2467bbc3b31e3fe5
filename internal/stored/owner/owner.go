// Package owner finds out whose a job is, for root. It reads only what users cannot write.
package owner

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// recently is the part of the records that is searched first, as all of a large site's take many seconds.
const recently = 7 * 24 * time.Hour

// Sources is where to look.
type Sources struct {
	Slurm slurm.Client
	// StateDir has the manifests of this node's running jobs, and Records the site's lines.
	StateDir, Records string
}

// Find returns the user of the latest job with a name. All parts of an array or a heterogeneous job have the same one.
func (s Sources) Find(ctx context.Context, name slurm.JobName) (uid int, isKnown bool) {
	if usual, err := s.Slurm.Resolve(ctx, name); err == nil {
		name = usual
	}
	for _, search := range []func(context.Context, string) (int, bool){s.inQueue, s.onThisNode, s.inAccounting, s.inRecords} {
		if uid, isKnown := search(ctx, name.Number); isKnown {
			return uid, true
		}
	}
	return 0, false
}

func (s Sources) inQueue(ctx context.Context, id string) (int, bool) {
	queued, _ := s.Slurm.Queue(ctx, id)
	return latestUser(queued)
}

func (s Sources) inAccounting(ctx context.Context, id string) (int, bool) {
	recorded, _ := s.Slurm.Accounting(ctx, id)
	return latestUser(recorded)
}

// latestUser allows for a number that has been used before.
func latestUser(all []slurm.Record) (uid int, isKnown bool) {
	var latest time.Time
	for _, record := range all {
		if record.Step == "" && record.UID >= 0 && !record.Start.Before(latest) {
			uid = record.UID
			isKnown = true
			latest = record.Start
		}
	}
	return uid, isKnown
}

func (s Sources) onThisNode(_ context.Context, id string) (int, bool) {
	manifest, err := spool.Announced(s.StateDir, id)
	return manifest.UID, err == nil
}

func (s Sources) inRecords(ctx context.Context, id string) (int, bool) {
	for _, since := range []time.Time{time.Now().Add(-recently), {}} {
		var found []slurm.Record
		// What cannot be read is no reason to ignore the rest.
		_, _ = records.Read(ctx, []string{s.Records}, since, func(line *records.Line) {
			namesAUser := line.User != "" || line.UID != 0
			if line.Job == id && namesAUser && !line.End.Before(since) && (line.Cluster == "" || s.Slurm.Serves(line.Cluster)) {
				found = append(found, slurm.Record{UID: line.UID, Start: line.Start})
			}
		})
		if uid, isKnown := latestUser(found); isKnown {
			return uid, true
		}
	}
	return 0, false
}

// OfPath returns the user other than root who owns a file, or else the link to it. It is 0 if there is none, or no such file.
func OfPath(path string) (uid int) {
	for _, stat := range []func(string) (os.FileInfo, error){os.Stat, os.Lstat} {
		if info, err := stat(path); err == nil && uid == 0 {
			uid = int(info.Sys().(*syscall.Stat_t).Uid)
		}
	}
	return uid
}
