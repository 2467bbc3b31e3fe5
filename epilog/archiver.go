package epilog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// The subcommands of "gpuwrap hook" under which the Epilog's children run, and the archiver's flag.
const (
	ArchiveCommand = "archive"
	DrainCommand   = "drain"
	DueFlag        = "only-due"
)

// The values of DueFlag.
const (
	onlyDueSpools = true
	allSpools     = false
)

// startArchiver leaves Archive to a detached process.
func startArchiver(node upkeep.Node, onlyDue bool) {
	err := node.Detach(ArchiveCommand, "--config", node.ConfigFile, fmt.Sprintf("--%s=%t", DueFlag, onlyDue))
	node.WarnIf("starting the archiver", err)
}

// Archive empties the spool of every job that has ended, and keeps those that cannot be
// emptied within the site's limits. With onlyDue, it skips those that failed a short while ago.
func Archive(node upkeep.Node, onlyDue bool) {
	// slurmd's children inherit its immunity from the OOM killer, which a copy should not have.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	archiveAll(node, onlyDue, asUser)
}

func archiveAll(node upkeep.Node, onlyDue bool, carryOut orderRunner) {
	node.CloseSpools(nil, node.IsDamagedOrphan)
	all := listWaiting(node, carryOut)
	// One user's hung home must not hold up another's job.
	var copies sync.WaitGroup
	for _, w := range all {
		copies.Go(func() { w.archive(onlyDue) })
	}
	copies.Wait()
	enforceLimit(all, node.Config.SpoolLimit)
}

// waiting is the spool of a job that has ended.
type waiting struct {
	spool.Spool
	manifest job.Manifest
	settings config.Config
	log      upkeep.Log
	carryOut orderRunner
}

func listWaiting(node upkeep.Node, carryOut orderRunner) (all []waiting) {
	spools, _ := spool.List(node.Config.SpoolDir) // CloseSpools has logged any error
	for _, one := range spools {
		manifest, err := one.Manifest()
		if err != nil || manifest.EndedAt.IsZero() {
			continue
		}
		if manifest.Cluster == "" {
			manifest.Cluster = clusterName(node)
		}
		all = append(all, waiting{one, manifest, node.Config, node.ForJob(manifest.Job), carryOut})
	}
	return all
}

// clusterName places the runs of a spool that has lost both its manifest and their records.
func clusterName(node upkeep.Node) string {
	return cmp.Or(append(node.Slurm.Values("ClusterName"), "cluster")...)
}

// order has the job's user carry out a task, and returns the bytes that the spool holds afterwards.
func (w waiting) order(task string) (int64, error) {
	return w.carryOut(Order{
		Format:   job.Format,
		Task:     task,
		Runs:     w.Runs(),
		Manifest: w.manifest,
		Template: w.settings.Archive,
		MaxFile:  w.settings.SpoolLimit,
	})
}

// isDue spaces the tries out up to an hour, since each may write much before it fails.
func isDue(last spool.Attempt) bool {
	pause := min(time.Duration(last.Tries*last.Tries)*30*time.Second, time.Hour)
	return last.Tries < 2 || time.Since(last.TriedAt) >= pause
}

// archive makes one try at emptying the spool, unless another archiver has it.
func (w waiting) archive(onlyDue bool) {
	claim, err := w.Claim()
	if err != nil {
		return
	}
	defer claim.Close()
	last := w.LastAttempt()
	retention := w.settings.SpoolRetention
	switch {
	case retention > 0 && last.Tries > 0 && time.Since(w.manifest.EndedAt) > retention:
		w.drop(dropAll, "it has waited longer than spool_retention")
	case onlyDue && !isDue(last):
	case w.RemoveIfEmpty() != nil:
		w.copyOut(last.Tries + 1)
	}
}

func (w waiting) copyOut(try int) {
	// Recorded first, so that a copy that hangs or is killed shows in the status.
	attempt := spool.Attempt{Tries: try, TriedAt: time.Now().UTC(), Error: spool.Unfinished}
	attempt.Bytes, _ = w.order(measure)
	_ = w.RecordAttempt(attempt)

	left, err := w.order(copyOut)
	if err == nil {
		err = w.RemoveIfEmpty()
	}
	if err == nil {
		return
	}
	attempt.Error = err.Error()
	attempt.Bytes = cmp.Or(left, attempt.Bytes) // a child that was killed gave no size
	recordErr := w.RecordAttempt(attempt)
	w.log.Warn(errors.Join(fmt.Errorf("%s stays for a later try: %w", w.Spool, err), recordErr))
}

// drop deletes the files that a task names, logs that with its reason, and returns the bytes that are left.
func (w waiting) drop(task, why string) int64 {
	what := map[string]string{dropScratch: "the scratch files", dropRaw: "the raw traces", dropAll: "all the files"}[task]
	attempt := w.LastAttempt()
	left, err := w.order(task)
	if err != nil {
		w.log.Warn(fmt.Errorf("cannot drop %s in %s: %w", what, w.Spool, err))
		// Some may have gone all the same. A child that was killed gave no size.
		attempt.Bytes = cmp.Or(left, attempt.Bytes)
		_ = w.RecordAttempt(attempt)
		return attempt.Bytes
	}
	freed := max(attempt.Bytes-left, 0)
	if freed > 0 || task == dropAll {
		w.log.Warn(fmt.Errorf("dropped %s of user %s, %s, as %s; archiving last failed with: %s",
			what, upkeep.UserOf(w.manifest), units.Size(freed), why, attempt.Error))
	}
	if w.RemoveIfEmpty() != nil {
		attempt.Bytes = left
		_ = w.RecordAttempt(attempt)
	}
	return left
}
