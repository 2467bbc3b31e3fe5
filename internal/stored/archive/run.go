package archive

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Run is a run's record and the directory that it was found in.
type Run struct {
	*job.Run
	Dir string
	// Launch is shared by the runs that were started together. Select sets it; see also NameLaunches.
	Launch *Launch
	// Remainder is nil unless the node has measured much of the job that no wrapper has.
	Remainder *Remainder
	// WasNamedByPath means that the user gave its directory, so its job's id may not find it.
	WasNamedByPath bool
	// Bundle is the tar or zip file that Dir was unpacked from, if any.
	Bundle string
	// rawDirConfirmed means that the reader's settings name the record's RawDir too.
	rawDirConfirmed bool
}

// ReadRun reads the record in a run's directory.
func ReadRun(dir string) (*job.Run, error) {
	var run job.Run
	if err := safefile.ReadJSON(filepath.Join(dir, job.RunFile), job.Format, &run); err != nil {
		return nil, err
	}
	noteOOMKill(dir, &run)
	return &run, nil
}

// Describe names a run for a message.
func (r Run) Describe() string {
	return fmt.Sprintf("job %s, step %s, task %d", r.JobID(), r.Step, r.Task)
}

// JobDir is the directory of the run's job, or "" for a run that lies outside one.
func (r Run) JobDir() string { return jobDirOf(r.Dir) }

func jobDirOf(runDir string) string {
	runs := filepath.Dir(runDir)
	if filepath.Base(runs) != job.RunsDir {
		return ""
	}
	return filepath.Dir(runs)
}

// Dirs are the places to read a run's archived files from.
func (r Run) Dirs() []string {
	if r.hasSeparateRawDir() {
		return []string{r.Dir, r.RawDir}
	}
	return []string{r.Dir}
}

func (r Run) hasSeparateRawDir() bool { return filepath.IsAbs(r.RawDir) && r.RawDir != r.Dir }

// IsOwn reports whether files may be added to the run's directory: it holds the
// caller's own record, and no link in the archive led to it.
func (r Run) IsOwn() bool {
	return safefile.IsOwn(filepath.Join(r.Dir, job.RunFile)) && !r.isBehindLink()
}

// isBehindLink reports whether the run's directory, or the job's runs directory, is a link, which could lead anywhere.
func (r Run) isBehindLink() bool {
	return !isPlainDir(r.Dir) || r.JobDir() != "" && !isPlainDir(filepath.Dir(r.Dir))
}

func isPlainDir(path string) bool {
	info, err := os.Lstat(filepath.Clean(path))
	return err == nil && info.IsDir()
}

// OwnRawDir is the directory in which the run's raw traces may be written and removed, or "".
func (r Run) OwnRawDir() string {
	switch {
	case !r.IsOwn():
		return ""
	case !r.hasSeparateRawDir():
		return r.Dir
	case r.rawDirConfirmed:
		return r.RawDir
	}
	return ""
}

// confirmRawDirs allows writing in each RawDir that the layout would have chosen itself. The run
// must also lie in its proper place, or a copy of a record could claim the original's traces.
func (l Layout) confirmRawDirs(runs []Run) {
	for i, run := range runs {
		if !run.hasSeparateRawDir() || run.RawDir != l.RawDir(run.Run) {
			continue
		}
		jobDir, err := l.Dir(run.Manifest.Cluster, run.JobID())
		runs[i].rawDirConfirmed = err == nil && isSameFile(run.Dir, filepath.Join(jobDir, job.RunsDir, run.DirName()))
	}
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// RayTallies reads the run's counts of Ray's tasks.
func (r Run) RayTallies() (tallies []job.RayTally) {
	if r.Ray == nil {
		return nil
	}
	entries, _ := os.ReadDir(r.Dir)
	for _, entry := range entries {
		var tally job.RayTally
		if job.IsRayTally(entry.Name()) && safefile.ReadJSON(filepath.Join(r.Dir, entry.Name()), job.Format, &tally) == nil {
			tallies = append(tallies, tally)
		}
	}
	return tallies
}
