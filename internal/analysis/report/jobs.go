package report

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Job sums up the runs of one job.
type Job struct {
	Cluster string `json:"cluster"`
	Job     string `json:"job"`
	Name    string `json:"name"`
	// State is running, killed, failed or completed, by its last attempt.
	State     string        `json:"state"`
	StartedAt time.Time     `json:"started_at"`
	ElapsedNS time.Duration `json:"elapsed_ns"`
	Tasks     int           `json:"tasks"`
	// UnrecordedTasks belong to a wrapped step, and have left no record.
	UnrecordedTasks int      `json:"unrecorded_tasks"`
	Nodes           []string `json:"nodes"`
	GPUs            int      `json:"gpus"`
	Windows         int      `json:"windows"`
	Archive         string   `json:"archive"`
}

// Jobs groups runs by job, in their order.
func Jobs(contents *archive.Contents) []Job {
	jobs := []Job{}
	for runs := contents.Runs; len(runs) > 0; {
		count := slices.IndexFunc(runs, func(run archive.Run) bool { return run.JobID() != runs[0].JobID() })
		if count < 0 {
			count = len(runs)
		}
		jobs, runs = append(jobs, sumUp(contents, runs[:count])), runs[count:]
	}
	return jobs
}

func sumUp(contents *archive.Contents, runs []archive.Run) Job {
	first, last := runs[0], runs[len(runs)-1]
	j := Job{
		Cluster: first.Manifest.Cluster, Job: first.JobID(), Name: cmp.Or(first.JobName, first.Program),
		StartedAt: first.StartedAt, Tasks: len(runs), Archive: first.Dir,
	}
	// srun names a job after its command.
	if j.Name == "gpuwrap" {
		j.Name = first.Program
	}
	if parent := filepath.Dir(first.Dir); filepath.Base(parent) == job.RunsDir {
		j.Archive = filepath.Dir(parent)
	}
	var ended time.Time
	gpus, states := map[string]bool{}, map[string]bool{}
	stepSizes, recorded := map[Key]int{}, map[Key]bool{}
	for _, run := range runs {
		if run.StartedAt.Before(j.StartedAt) {
			j.StartedAt = run.StartedAt
		}
		if end := run.StartedAt.Add(run.Elapsed()); end.After(ended) {
			ended = end
		}
		j.Nodes = append(j.Nodes, run.Manifest.Node)
		for i, gpu := range run.Limits.GPUs {
			if gpu.Position != nil {
				i = *gpu.Position
			}
			gpus[run.Manifest.Node+" "+cmp.Or(gpu.UUID, strconv.Itoa(i))] = true
		}
		if run.Tracing != nil {
			j.Windows += len(run.Tracing.Windows)
		}
		if run.Manifest.Attempt == last.Manifest.Attempt {
			states[string(contents.State(run))] = true
			states["failed"] = states["failed"] || run.Exit != nil && run.Exit.Code != 0
		}
		stepSizes[Key{Attempt: run.Manifest.Attempt, Step: run.Step}] = run.Tasks
		recorded[Key{Attempt: run.Manifest.Attempt, Step: run.Step, Task: run.Task}] = true
	}
	for _, size := range stepSizes {
		j.UnrecordedTasks += size
	}
	j.UnrecordedTasks = max(j.UnrecordedTasks-len(recorded), 0)
	slices.Sort(j.Nodes)
	j.Nodes, j.GPUs, j.ElapsedNS = slices.Compact(j.Nodes), len(gpus), ended.Sub(j.StartedAt)
	j.State = "completed"
	for _, state := range []string{"failed", string(archive.Killed), string(archive.Running)} {
		if states[state] {
			j.State = state
		}
	}
	return j
}

// WriteJobs prints a line for each job.
func WriteJobs(out io.Writer, jobs []Job) error {
	t := text.NewTable("JOB", "CLUSTER", "NAME", "STATE", "STARTED", ">TIME", ">TASKS", ">GPUS", ">TRACES")
	for _, j := range jobs {
		t.Add(j.Job, j.Cluster, text.Clip(j.Name, 30), j.State, j.StartedAt.Local().Format("2006-01-02 15:04"),
			units.Duration(j.ElapsedNS), strconv.Itoa(j.Tasks), strconv.Itoa(j.GPUs), strconv.Itoa(j.Windows))
	}
	_, err := io.WriteString(out, strings.Join(t.Lines(), "\n")+"\n")
	return err
}

// OwnArchive is the job's directory, if the report is of just one job, and that is the caller's.
func (r *Report) OwnArchive() string {
	if len(r.Jobs) != 1 || slices.ContainsFunc(r.Traces, func(t Trace) bool { return t.Job == "" }) {
		return ""
	}
	runs := filepath.Dir(r.runs[0].Dir)
	entries, _ := os.ReadDir(runs)
	if filepath.Base(runs) != job.RunsDir || !safefile.IsOwn(runs) || len(r.runs) == 1 && len(entries) > 1 {
		return ""
	}
	return filepath.Dir(runs)
}
