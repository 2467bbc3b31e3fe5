// Package spool is where the hooks and a job's tasks meet on a node: the
// manifest that the Prolog announces, and the directory in which the job's
// files wait to be archived.
//
//	<spool_dir>/<job>.<random>/   root's
//	    manifest.json             root's; outlives a reboot, unlike the announced copy
//	    attempt.json              root's; the latest try at archiving
//	    runs/                     the user's; root never looks inside
//
// Each Prolog makes a new spool, so a requeued job never meets the archiver of
// its last attempt.
package spool

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Spool is the path of one attempt's spool.
type Spool string

// Runs is the directory that belongs to the job's user.
func (s Spool) Runs() string { return filepath.Join(string(s), job.RunsDir) }

// Job is the id of the job that the spool was made for.
func (s Spool) Job() string {
	id, _, _ := strings.Cut(filepath.Base(string(s)), ".")
	return id
}

// finishedMode lets the job's user through. Create sets it last.
const finishedMode = 0o711

// Create makes a spool for the manifest's job and user.
func Create(root string, manifest job.Manifest) (Spool, error) {
	if err := safefile.EnsureOwnDir(root); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(root, manifest.Job+".")
	if err != nil {
		return "", err
	}
	s := Spool(dir)
	manifest.Spool = dir
	err = errors.Join(
		s.WriteManifest(manifest),
		os.Mkdir(s.Runs(), 0o700),
		os.Chtimes(s.Runs(), time.Time{}, manifest.StartedAt), // see WasUsed
		os.Lchown(s.Runs(), manifest.UID, manifest.GID),
	)
	if err == nil {
		err = os.Chmod(dir, finishedMode)
	}
	if err != nil {
		_ = s.RemoveIfEmpty()
		return "", err
	}
	return s, nil
}

// IsBeingMade reports whether Create has begun the spool within the given time, and not finished it.
func (s Spool) IsBeingMade(within time.Duration) bool {
	info, err := os.Lstat(string(s))
	return err == nil && info.Mode()&finishedMode != finishedMode && time.Since(info.ModTime()) < within
}

// List returns every spool under root.
func List(root string) ([]Spool, error) {
	if err := safefile.CheckOwnDir(root); err != nil {
		return nil, unlessMissing(err)
	}
	entries, err := os.ReadDir(root)
	var spools []Spool
	for _, entry := range entries {
		// Whatever else an admin keeps there is never touched.
		if isSpool, _ := filepath.Match("[0-9]*.[0-9]*", entry.Name()); isSpool && entry.IsDir() {
			spools = append(spools, Spool(filepath.Join(root, entry.Name())))
		}
	}
	return spools, err
}

// Sync makes the spool and its manifest outlive a crash of the node. On a busy disk it can
// block for long, and no signal ends it. A spool that has gone needs no sync.
func (s Spool) Sync() error {
	manifest, err := safefile.OpenRegular(s.manifestFile(), syscall.O_NOFOLLOW)
	if err != nil {
		return unlessMissing(err)
	}
	defer manifest.Close()
	if err := manifest.Sync(); err != nil {
		return err
	}
	// The first Prolog on a node also makes the root, which is a name in its parent.
	root := filepath.Dir(string(s))
	for _, dir := range []string{string(s), root, filepath.Dir(root)} {
		if err := safefile.SyncDir(dir); err != nil {
			return unlessMissing(err)
		}
	}
	return nil
}

// Claim takes the spool for one archiver, until the result is closed.
func (s Spool) Claim() (*os.File, error) {
	dir, err := os.Open(string(s))
	if err != nil {
		return nil, err
	}
	if err := safefile.TryLock(dir, safefile.Exclusive); err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// RemoveIfEmpty deletes a spool in which the user has no files, and fails otherwise.
func (s Spool) RemoveIfEmpty() error {
	if err := unlessMissing(syscall.Rmdir(s.Runs())); err != nil {
		return &os.PathError{Op: "remove", Path: s.Runs(), Err: err}
	}
	// All else in it is root's own, half-written files of a killed hook included.
	return os.RemoveAll(string(s))
}
