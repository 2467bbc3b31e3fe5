package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

const (
	// archiveLimit is far more than the files of thousands of tasks take, unless their storage hangs.
	archiveLimit = 30 * time.Second
	// readers is how many runs' files are read at once, as each is a round trip to shared storage.
	readers = 16
)

var errArchiveHangs = fmt.Errorf("the archive did not answer in %v", archiveLimit)

// inTime gives up on a reading of the archive. That may then still go on, so it must change nothing of its caller's.
func inTime[T any](ctx context.Context, read func() T) (result T, err error) {
	done := make(chan T, 1)
	go func() { done <- read() }()
	select {
	case result = <-done:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	case <-time.After(archiveLimit):
		return result, errArchiveHangs
	}
}

// archivedTasks describes one job's runs, without their stacks and readings.
func archivedTasks(selection *archive.Selection, jobID string) []Task {
	var tasks []Task
	for _, run := range selection.Runs {
		if run.JobID() != jobID {
			continue
		}
		task := Task{Task: present.Describe(run.Run), dir: run.Dir}
		if run.Exit != nil {
			task.EndedAt = run.Exit.At
		} else if selection.State(run) != archive.Running {
			task.EndedAt = run.UpdatedAt
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func hasLastStacks(task *Task) bool {
	_, err := os.Stat(filepath.Join(task.dir, job.LastStacksFile))
	return err == nil
}

// loadFiles reads the last stacks of the tasks that did not answer, and under watching their GPUs' last minute.
// It takes those that are in loaded from there.
func loadFiles(tasks []Task, loaded map[runKey]Task, watching bool) []Task {
	var reading errgroup.Group
	reading.SetLimit(readers)
	for i := range tasks {
		task := &tasks[i]
		if task.Live {
			task.Unsampled = whyUnsampled(task, nil)
			continue
		}
		if earlier, isLoaded := loaded[keyOf(&task.Task)]; isLoaded {
			task.Task = earlier.Task
			task.Unsampled = earlier.Unsampled
			continue
		}
		reading.Go(func() error {
			loadStacks(task)
			if watching {
				abridge(&task.Stacks)
				loadGPUs(task)
			}
			return nil
		})
	}
	_ = reading.Wait() // each task has its own error
	return tasks
}

func loadStacks(task *Task) {
	snapshot, err := stacks.ReadSnapshot(filepath.Join(task.dir, job.LastStacksFile))
	if err == nil {
		task.Stacks = *snapshot
	}
	task.Unsampled = whyUnsampled(task, err)
}

func whyUnsampled(task *Task, readErr error) string {
	switch {
	case len(task.Stacks.Processes) > 0:
		return ""
	case task.Step == job.WholeJob:
		return "the job ran without gpuwrap"
	case task.StacksOff:
		return "sampling was turned off, as by --stacks=false"
	case readErr != nil && !errors.Is(readErr, fs.ErrNotExist):
		return "their file cannot be read: " + readErr.Error()
	case task.Live:
		return "the workload has not been seen yet"
	case task.HasEnded():
		return "none were saved: the run was too short, or is from an earlier release"
	}
	return "none are in the archive: the run has just begun, or is from an earlier release"
}

// loadGPUs leaves a GPU without figures if another task samples it.
func loadGPUs(task *Task) {
	if len(task.GPUs) == 0 || task.HasEnded() {
		return
	}
	stored, _ := series.Read(filepath.Join(task.dir, job.SeriesFile)) // a damaged file may still have points
	gpus := make([]present.GPU, len(task.GPUs))
	for i, one := range task.GPUs {
		one.FillFromSeries(stored[one.UUID])
		if len(one.Load) == 0 {
			one.Note = cmp.Or(one.Note, "the archive has no readings")
		}
		gpus[i] = one
	}
	task.GPUs = gpus
}
