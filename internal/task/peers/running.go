package peers

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// RunningJob is what srun needs to know of a job, to start a step in it.
type RunningJob struct {
	// ID is the only id that srun knows it by: an element's own, or that of a heterogeneous job's first component.
	ID string
	// Name is as squeue lists it, without a component.
	Name  string
	Parts []Part
}

// Part is a component of a heterogeneous job, or all of another job.
type Part struct {
	// Component is "" in a job that has none.
	Component string
	Nodes     int
}

// Nodes counts those of all its parts.
func (j RunningJob) Nodes() (count int) {
	for _, part := range j.Parts {
		count += part.Nodes
	}
	return count
}

// FindRunningJobs returns at least one job, and several only for a list of an array's elements.
func FindRunningJobs(ctx context.Context, id string, env environ.List) ([]RunningJob, error) {
	name, err := slurm.ParseJobName(id)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	var complaint bytes.Buffer
	squeue := subprocess.Command{
		Path:   "squeue",
		Args:   []string{"--noheader", "--states=RUNNING", "--format=%A %D %i", "--jobs=" + name.ForSlurm()},
		Env:    withoutSlurmOptions(env),
		Stderr: &complaint,
	}
	listing, err := squeue.Output(ctx)
	jobs := parseRunning(string(listing), name)
	switch {
	case err != nil && complaint.Len() > 0:
		return nil, fmt.Errorf("job %s is not running: %s", id, bytes.TrimSpace(complaint.Bytes()))
	case err != nil:
		return nil, fmt.Errorf("squeue: %w", err)
	case len(jobs) == 0:
		return nil, fmt.Errorf("job %s is not running", id)
	case len(jobs) > 1 && !name.IsList():
		return nil, fmt.Errorf("job %s is an array; name some of its elements, as in %s_0 or %[2]s_[0-3]", id, name.Number)
	}
	return jobs, nil
}

// parseRunning keeps the jobs that are named, and joins the components of one.
func parseRunning(listing string, name slurm.JobName) (jobs []RunningJob) {
	for line := range strings.Lines(listing) {
		own, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		count, listed, _ := strings.Cut(rest, " ")
		nodes, err := strconv.Atoi(count)
		if listed == "" {
			listed = name.ID()
		}
		if err != nil || !name.Covers(listed) {
			continue
		}
		leader, component, isComponent := strings.Cut(listed, "+")
		if isComponent {
			own = leader
		}
		if len(jobs) == 0 || jobs[len(jobs)-1].ID != own {
			jobs = append(jobs, RunningJob{ID: own, Name: leader})
		}
		last := &jobs[len(jobs)-1]
		last.Parts = append(last.Parts, Part{Component: component, Nodes: nodes})
	}
	return jobs
}

// StepName is the name under which the wrappers of one step answer. With no step, it is that of all the job's.
func StepName(jobID, step string) string {
	if step == "" {
		return jobID
	}
	return jobID + "." + step
}
