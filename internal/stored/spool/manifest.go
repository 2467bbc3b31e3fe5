package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

func manifestPath(stateDir, jobID string) string {
	return filepath.Join(stateDir, "jobs", jobID+".json")
}

// Announce puts the manifest where the job's tasks look for it.
func Announce(stateDir string, manifest job.Manifest) error {
	path := manifestPath(stateDir, manifest.Job)
	for _, dir := range []string{stateDir, filepath.Dir(path)} {
		if err := safefile.EnsureOwnDir(dir); err != nil {
			return err
		}
	}
	return safefile.WriteJSON(path, manifest, readableBy(manifest.UID, manifest.GID))
}

// Announced returns the manifest that the Prolog wrote for a running job.
func Announced(stateDir, jobID string) (job.Manifest, error) {
	return readManifest(manifestPath(stateDir, jobID))
}

// AllAnnounced returns the manifests of the jobs that are thought to run here.
func AllAnnounced(stateDir string) (manifests []job.Manifest) {
	entries, _ := os.ReadDir(filepath.Dir(manifestPath(stateDir, "")))
	for _, entry := range entries {
		if manifest, err := Announced(stateDir, strings.TrimSuffix(entry.Name(), ".json")); err == nil {
			manifests = append(manifests, manifest)
		}
	}
	return manifests
}

// Withdraw removes what Announce wrote. Of several callers, one is told that it was there.
func Withdraw(stateDir, jobID string) (was bool, err error) {
	path := manifestPath(stateDir, jobID)
	err = safefile.CheckOwnDir(filepath.Dir(path))
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func readManifest(path string) (job.Manifest, error) {
	var manifest job.Manifest
	err := safefile.ReadJSON(path, job.Format, &manifest)
	return manifest, err
}
