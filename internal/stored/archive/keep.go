package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// KeepFile in a job's directory exempts its raw traces from the quota.
const KeepFile = "keep"

func (r Run) isKept() bool {
	return r.Keep || r.JobDir() != "" && exists(filepath.Join(r.JobDir(), KeepFile))
}

// SetKept makes or removes the KeepFile of each run's job. It returns the ids of
// the jobs that it changed before any error.
func SetKept(runs []Run, kept bool) (jobs []string, err error) {
	done := map[string]bool{}
	for _, run := range runs {
		if done[run.JobDir()] {
			continue
		}
		done[run.JobDir()] = true
		if err := run.setKept(kept); err != nil {
			return jobs, err
		}
		NoteChange(run.Dir)
		jobs = append(jobs, run.JobID())
	}
	return jobs, nil
}

func (r Run) setKept(kept bool) error {
	if r.JobDir() == "" {
		return fmt.Errorf("%s is not in a job's archive, so the quota does not apply to it", r.Dir)
	}
	path := filepath.Join(r.JobDir(), KeepFile)
	if kept {
		return createEmpty(path)
	}
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf(`job %s has no mark of "gpuwrap keep" to undo`, r.JobID())
	}
	return err
}

// createEmpty makes sure that something has this name. It never writes through a link.
func createEmpty(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}
