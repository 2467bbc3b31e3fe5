package report

import (
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// RunFiles reads the files beside a run's record, anew at each call: those of a large job would not fit in memory.
// Each result is nil if the file is missing or unreadable, as it is for a short run or one of an earlier release.
type RunFiles map[*job.Run]string

func filesOf(runs []archive.Run) RunFiles {
	dirs := make(RunFiles, len(runs))
	for _, run := range runs {
		dirs[run.Run] = run.Dir
	}
	return dirs
}

// Stacks returns the run's stacks over time, without their samples.
func (f RunFiles) Stacks(run *job.Run) *stacks.Recording {
	return readBeside(f[run], job.StacksFile, stacks.Read)
}

// LastStacks returns the last that was seen of the run's processes.
func (f RunFiles) LastStacks(run *job.Run) *stacks.Snapshot {
	return readBeside(f[run], job.LastStacksFile, stacks.ReadSnapshot)
}

// Usage returns the run's usage over time.
func (f RunFiles) Usage(run *job.Run) series.Set {
	return readBeside(f[run], job.SeriesFile, series.Read)
}

func readBeside[T any](dir, name string, read func(path string) (T, error)) (content T) {
	if dir != "" {
		content, _ = read(filepath.Join(dir, name))
	}
	return content
}
