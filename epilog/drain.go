package epilog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

// Drain moves what is left in a spool's runs directory to the job's archive. It runs
// as the job's user, and deletes a run only once its copy is verified and on disk.
func Drain(runs string, manifest job.Manifest, layout archive.Layout) error {
	entries, err := os.ReadDir(runs)
	if err != nil {
		return err
	}
	var problems []error
	for _, entry := range entries {
		path := filepath.Join(runs, entry.Name())
		var err error
		if entry.IsDir() {
			err = archiveRun(path, manifest, layout)
		}
		if err == nil {
			err = os.RemoveAll(path)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func archiveRun(dir string, manifest job.Manifest, layout archive.Layout) error {
	var jobDir, rawDir string
	run, err := archive.ReadRun(dir)
	switch {
	case err == nil && filepath.IsAbs(run.Archive):
		jobDir = run.ArchiveOnNode()
		rawDir = run.RawDir
		if !filepath.IsAbs(jobDir) {
			jobDir, err = layout.Dir(manifest.Cluster, run.JobID())
		}
		if err != nil {
			return err
		}
		// A container without the home directory could not leave the link by which --output is found.
		if usual, _ := layout.Dir(manifest.Cluster, run.JobID()); run.Container != nil && jobDir != usual {
			_ = layout.Remember(manifest.Cluster, run.JobID(), jobDir)
		}
		// The wrapper removes Ray's directory itself, unless it was killed or Ray outlived it.
		if run.Ray != nil {
			_ = ray.TempDir(run.Ray.TempDir).Salvage(dir) // a failure must not hold up the traces
		}
	case err == nil && run.ByNode:
		return archiveNodeRun(dir, run, layout)
	case errors.Is(err, fs.ErrNotExist) && !archive.HasFiles(dir):
		return nil
	default:
		// The record is lost, but the traces beside it may be whole.
		jobDir, err = layout.Dir(manifest.Cluster, manifest.Job)
		if err != nil {
			return err
		}
	}
	if err := archive.CopyRun(dir, filepath.Join(jobDir, job.RunsDir, filepath.Base(dir)), rawDir); err != nil {
		return err
	}
	// An inferred manifest knows neither the attempt nor when it ended, and would mislead a report.
	if manifest.Source == spool.Inferred {
		return nil
	}
	return safefile.WriteDurably(filepath.Join(jobDir, manifest.FileName()), safefile.JSON(manifest))
}

// archiveNodeRun files what the node's sampler has measured of an unwrapped job.
func archiveNodeRun(dir string, run *job.Run, layout archive.Layout) error {
	cluster := run.Manifest.Cluster
	if run.ArrayJob != "" && layout.HasInheritedArray(cluster, run.JobID(), run.Manifest.Job) {
		run.ArrayJob = ""
		run.ArrayTask = ""
		run.Array = nil
		if err := safefile.WriteJSON(filepath.Join(dir, job.RunFile), run); err != nil {
			return err
		}
	}
	jobDir, err := layout.Dir(cluster, run.JobID())
	if err != nil {
		return err
	}
	if err := archive.CopyRun(dir, filepath.Join(jobDir, job.RunsDir, filepath.Base(dir)), ""); err != nil {
		return err
	}
	return safefile.WriteDurably(filepath.Join(jobDir, run.Manifest.FileName()), safefile.JSON(run.Manifest))
}
