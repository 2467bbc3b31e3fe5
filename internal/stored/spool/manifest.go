package spool

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Inferred is the Source of a manifest that stands in for a damaged one. It knows only the job and its user.
const Inferred = "inferred"

func (s Spool) manifestFile() string { return filepath.Join(string(s), "manifest.json") }

// Manifest reads the spool's own copy. The archiver runs as the user that it names,
// so one that does not fit the spool counts as damaged.
func (s Spool) Manifest() (job.Manifest, error) {
	manifest, err := readManifest(s.manifestFile())
	if err != nil {
		return job.Manifest{}, err
	}
	runs, err := os.Lstat(s.Runs())
	ownerDiffers := err == nil && int(ids(runs).Uid) != manifest.UID
	if manifest.Job != s.Job() || ownerDiffers {
		return job.Manifest{}, fmt.Errorf("%s describes another job or user", s.manifestFile())
	}
	return manifest, nil
}

// InferManifest makes a manifest from the spool's name and from the owner of its runs directory.
func (s Spool) InferManifest() (job.Manifest, error) {
	dir, err := os.Lstat(string(s))
	if err != nil {
		return job.Manifest{}, err
	}
	runs, err := os.Lstat(s.Runs())
	if err != nil {
		return job.Manifest{}, err
	}
	manifest := job.Manifest{
		Format: job.Format, Source: Inferred, Job: s.Job(), Spool: string(s),
		UID: int(ids(runs).Uid), GID: int(ids(runs).Gid),
	}
	// Where Slurm named no group, the directory kept root's, which the user must not get.
	if ids(runs).Gid == ids(dir).Gid {
		manifest.GID = -1
	}
	return manifest, nil
}

// WriteManifest replaces the spool's own copy.
func (s Spool) WriteManifest(manifest job.Manifest) error {
	return safefile.WriteJSON(s.manifestFile(), manifest)
}

// Close writes the manifest with the job's end in it, which makes the spool due for archiving.
func (s Spool) Close(manifest job.Manifest) error {
	manifest.EndedAt = time.Now().UTC()
	return s.WriteManifest(manifest)
}

func ids(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
