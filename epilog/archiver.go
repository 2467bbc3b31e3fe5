package epilog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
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

// detachArchiver leaves the slow part to a process that does not hold the node:
// slurmd waits for the hook's output to close, then kills its process group.
func detachArchiver(configFile string, atOnce bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	archiver := exec.Command(self, "hook", ArchiveCommand, "--config", configFile, fmt.Sprint("--", DueFlag, "=", !atOnce))
	archiver.Env = []string{}
	archiver.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := archiver.Start(); err != nil {
		return err
	}
	return archiver.Process.Release()
}

// waiting is the spool of a job that has ended.
type waiting struct {
	spool.Spool
	manifest job.Manifest
	settings config.Config
	log      upkeep.Log
}

// Archive empties the spool of every job that has ended, and keeps those that
// cannot be emptied within the site's limits.
func Archive(settings config.Config, log upkeep.Log, onlyDue bool) {
	// slurmd's children inherit its immunity from the OOM killer.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	spools, err := spool.List(settings.SpoolDir)
	if err != nil {
		log.Warn(err)
	}
	var all []waiting
	// One user's hung home must not hold up another's job.
	var copies sync.WaitGroup
	for _, s := range spools {
		manifest, err := s.Manifest()
		if err != nil || manifest.EndedAt.IsZero() {
			continue
		}
		w := waiting{s, manifest, settings, upkeep.Log{Prefix: log.Prefix + ": job " + manifest.Job}}
		all = append(all, w)
		copies.Go(func() { w.tend(onlyDue) })
	}
	copies.Wait()
	enforceLimit(all, settings.SpoolLimit)
}

func (w waiting) order(task string) (int64, error) {
	return asUser(Order{job.Format, task, w.Runs(), w.manifest, w.settings.Archive, w.settings.SpoolLimit})
}

// isDue spaces the tries out up to an hour, since each may write much before it fails.
func isDue(last spool.Attempt) bool {
	return last.Tries < 2 || time.Since(last.TriedAt) >= min(time.Duration(last.Tries*last.Tries)*30*time.Second, time.Hour)
}

func (w waiting) tend(onlyDue bool) {
	claim, err := w.Claim()
	if err != nil {
		return
	}
	defer claim.Close()
	attempt := w.LastAttempt()
	if limit := w.settings.SpoolRetention; limit > 0 && attempt.Tries > 0 && time.Since(w.manifest.EndedAt) > limit {
		w.drop(dropAll, "it has waited longer than spool_retention")
		return
	}
	if onlyDue && !isDue(attempt) || w.RemoveIfEmpty() == nil {
		return
	}
	// Written first, so that a copy that hangs or is killed shows in the status.
	attempt = spool.Attempt{Tries: attempt.Tries + 1, TriedAt: time.Now().UTC(), Error: spool.Unfinished}
	attempt.Bytes, _ = w.order(measure)
	_ = w.Note(attempt)
	left, err := w.order(copyOut)
	if err == nil {
		err = w.RemoveIfEmpty()
	}
	if err != nil {
		attempt.Error, attempt.Bytes = err.Error(), cmp.Or(left, attempt.Bytes)
		w.log.Warn(errors.Join(fmt.Errorf("%s stays for a later try: %w", w.Spool, err), w.Note(attempt)))
	}
}

// drop returns the bytes that it freed.
func (w waiting) drop(task, why string) int64 {
	attempt := w.LastAttempt()
	left, err := w.order(task)
	freed := max(attempt.Bytes-left, 0)
	what := map[string]string{dropRaw: "the raw traces", dropAll: "all the files"}[task]
	if err != nil {
		w.log.Warn(fmt.Errorf("cannot drop %s in %s: %w", what, w.Spool, err))
		return 0
	}
	if freed > 0 || task == dropAll {
		w.log.Warn(fmt.Errorf("dropped %s of user %s, %s, as %s; archiving last failed with: %s", what, w.manifest.User, units.Size(freed), why, attempt.Error))
	}
	if attempt.Bytes = left; w.RemoveIfEmpty() != nil {
		_ = w.Note(attempt)
	}
	return freed
}

// enforceLimit takes from the largest first, so that nobody's excess costs another's
// files. Summaries and records go only if all the raw traces were not enough.
func enforceLimit(all []waiting, limit int64) {
	var total int64
	sizes := map[spool.Spool]int64{}
	for _, w := range all {
		// A copy that is under way may well succeed. One that hangs ends at its deadline.
		claim, err := w.Claim()
		if err != nil {
			continue
		}
		defer claim.Close()
		if attempt := w.LastAttempt(); attempt.Error != spool.Unfinished {
			sizes[w.Spool] = attempt.Bytes
			total += attempt.Bytes
		}
	}
	for _, task := range []string{dropRaw, dropAll} {
		slices.SortFunc(all, func(a, b waiting) int { return cmp.Compare(sizes[b.Spool], sizes[a.Spool]) })
		for _, w := range all {
			if limit > 0 && total > limit && sizes[w.Spool] > 0 {
				freed := w.drop(task, "the waiting spools exceed spool_limit")
				total, sizes[w.Spool] = total-freed, sizes[w.Spool]-freed
			}
		}
	}
}
