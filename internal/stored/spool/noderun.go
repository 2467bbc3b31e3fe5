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

// LeaveRun gives the user a run of root's making. Root writes nothing in the user's directory: it fills
// one of its own, gives that away, and puts it in the other's place. That does nothing unless the other is empty.
func (s Spool) LeaveRun(run *job.Run, usage []byte) error {
	// The user can neither list the spool nor guess this name.
	runs := filepath.Join(string(s), ".runs-"+rand.Text())
	if err := os.Mkdir(runs, 0o700); err != nil {
		return unlessMissing(err)
	}
	dir := filepath.Join(runs, run.DirName())
	uid := run.Manifest.UID
	gid := run.Manifest.GID
	giveAway := func(file *os.File) error { return file.Chown(uid, gid) }
	err := errors.Join(os.Mkdir(dir, 0o700), safefile.WriteJSON(filepath.Join(dir, job.RunFile), run, giveAway))
	if len(usage) > 0 {
		series := filepath.Join(dir, job.SeriesFile)
		err = errors.Join(err, os.WriteFile(series, usage, 0o600), os.Lchown(series, uid, gid))
	}
	err = errors.Join(err, os.Lchown(dir, uid, gid), os.Lchown(runs, uid, gid))
	if err == nil {
		// os.Rename refuses to replace a directory.
		err = syscall.Rename(runs, s.Runs())
	}
	if err != nil {
		// Root does not walk a tree that it has given away.
		for _, path := range []string{filepath.Join(dir, job.RunFile), filepath.Join(dir, job.SeriesFile), dir, runs} {
			_ = os.Remove(path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return unlessMissing(err)
}
