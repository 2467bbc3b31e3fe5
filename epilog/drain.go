package epilog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

// CarryOut runs as the job's user, and returns the bytes that are left in the spool.
func (o Order) CarryOut() (left int64, err error) {
	switch o.Task {
	case copyOut:
		o.walk(func(path string, size int64) {
			if o.MaxFile > 0 && size > o.MaxFile {
				err = errors.Join(err, archive.RemoveRaw(path, "it was larger than the site's spool_limit"))
			}
		})
		if err == nil {
			err = Drain(o.Runs, o.Manifest, archive.UserLayout(o.Template, os.Getenv))
		}
	case dropRaw:
		o.walk(func(path string, _ int64) {
			if archive.IsRaw(filepath.Base(path)) {
				err = errors.Join(err, archive.RemoveRaw(path, "the node's spool was full while the archive could not be written"))
			}
		})
	case dropAll:
		o.walk(func(string, int64) {})
		entries, _ := os.ReadDir(o.Runs)
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(o.Runs, entry.Name())))
		}
	}
	o.walk(func(_ string, size int64) { left += min(size, units.TiB) })
	return left, err
}

// walk visits each regular file, follows no link, and opens up directories that the job has closed.
func (o Order) walk(visit func(path string, size int64)) {
	_ = filepath.WalkDir(o.Runs, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
			_ = os.Chmod(path, 0o700)
		} else if err == nil && info.Mode().IsRegular() {
			visit(path, info.Size())
		}
		return nil
	})
}

// Drain moves what is left in a spool's runs directory to the job's archive. It
// runs as the job's user, and deletes a run only once its copy is verified.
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
	switch run, err := archive.ReadRun(dir); {
	case err == nil && filepath.IsAbs(run.Archive):
		jobDir, rawDir = run.Archive, run.RawDir
		// The wrapper removes Ray's directory itself, unless it was killed or Ray outlived it.
		if run.Ray != nil {
			_ = ray.TempDir(run.Ray.TempDir).Salvage(dir) // the traces matter more
		}
	case errors.Is(err, fs.ErrNotExist) && !archive.HasFiles(dir):
		return nil
	default:
		// The record is lost, but the traces beside it may be whole.
		if jobDir, err = layout.Dir(manifest.Cluster, manifest.Job); err != nil {
			return err
		}
	}
	if err := archive.CopyRun(dir, filepath.Join(jobDir, job.RunsDir, filepath.Base(dir)), rawDir); err != nil {
		return err
	}
	return safefile.WriteJSON(filepath.Join(jobDir, manifest.FileName()), manifest)
}
