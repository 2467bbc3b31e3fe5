package spool

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// WasUsed reports whether anything has ever been put in the runs directory. Create sets that directory's time to the job's start.
func (s Spool) WasUsed(manifest job.Manifest) bool {
	runs, err := os.Lstat(s.Runs())
	return err != nil || runs.ModTime().After(manifest.StartedAt)
}

// LeaveRun gives the user a run of root's making. Root opens nothing in the user's directory: it fills
// one of its own, gives that away, and moves it there. A rename follows no link that the user may have left.
func (s Spool) LeaveRun(run *job.Run, usage []byte) error {
	// The user can neither list the spool nor guess this name.
	dir := filepath.Join(string(s), ".run-"+rand.Text())
	if err := os.Mkdir(dir, 0o700); err != nil {
		return unlessMissing(err)
	}
	record := filepath.Join(dir, job.RunFile)
	series := filepath.Join(dir, job.SeriesFile)
	giveAway := func(path string) error { return os.Lchown(path, run.Manifest.UID, run.Manifest.GID) }
	err := errors.Join(safefile.WriteJSON(record, run), giveAway(record))
	if len(usage) > 0 {
		err = errors.Join(err, os.WriteFile(series, usage, 0o600), giveAway(series))
	}
	err = errors.Join(err, giveAway(dir))
	if err == nil {
		err = syscall.Rename(dir, filepath.Join(s.Runs(), run.DirName()))
	}
	if err == nil {
		return nil
	}
	// Root does not walk a tree that it has given away.
	for _, path := range []string{record, series, dir} {
		_ = os.Remove(path)
	}
	// Another hook has been quicker.
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return unlessMissing(err)
}
