package spool

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

func announcedDir(stateDir string) string { return filepath.Join(stateDir, "jobs") }

func announcedFile(stateDir, jobID string) string {
	return filepath.Join(announcedDir(stateDir), jobID+".json")
}

// Announce puts the manifest where the job's tasks look for it, in place of any that the job had.
func Announce(stateDir string, manifest job.Manifest) error {
	for _, dir := range []string{stateDir, announcedDir(stateDir)} {
		if err := safefile.EnsureOwnDir(dir); err != nil {
			return err
		}
	}
	return safefile.WriteJSON(announcedFile(stateDir, manifest.Job), manifest, readableBy(manifest.UID, manifest.GID))
}

// Announced returns the manifest that the Prolog wrote for a running job.
func Announced(stateDir, jobID string) (job.Manifest, error) {
	return readManifest(announcedFile(stateDir, jobID))
}

// AllAnnounced returns the manifests of the jobs that are thought to run here.
func AllAnnounced(stateDir string) (manifests []job.Manifest) {
	entries, _ := os.ReadDir(announcedDir(stateDir))
	for _, entry := range entries {
		manifest, err := Announced(stateDir, strings.TrimSuffix(entry.Name(), ".json"))
		if err == nil {
			manifests = append(manifests, manifest)
		}
	}
	return manifests
}

// Withdraw removes what Announce wrote, unless that describes an attempt which began after
// startedBy. Of several callers, one gets the manifest; none does if it is damaged.
func Withdraw(stateDir, jobID string, startedBy time.Time) (*job.Manifest, error) {
	path := announcedFile(stateDir, jobID)
	if err := safefile.CheckOwnDir(announcedDir(stateDir)); err != nil {
		return nil, unlessMissing(err)
	}
	manifest, err := readManifest(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && manifest.StartedAt.After(startedBy) {
		return nil, nil
	}
	return take(path, startedBy)
}

// take removes a manifest. A Prolog takes no lock, and may have replaced the file since it
// was read. So the file is first moved aside, and is put back if it proves to be the new one.
func take(path string, startedBy time.Time) (*job.Manifest, error) {
	aside := filepath.Join(filepath.Dir(path), ".withdrawn-"+rand.Text())
	if err := os.Rename(path, aside); err != nil {
		return nil, unlessMissing(err)
	}
	defer os.RemoveAll(aside)
	manifest, err := readManifest(aside)
	if err != nil {
		return nil, nil
	}
	if !manifest.StartedAt.After(startedBy) {
		return &manifest, nil
	}
	// Unlike a rename, a link does not replace a manifest that is newer still.
	if err := os.Link(aside, path); !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return nil, nil
}

func readManifest(path string) (job.Manifest, error) {
	var manifest job.Manifest
	err := safefile.ReadJSON(path, job.Format, &manifest)
	return manifest, err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
