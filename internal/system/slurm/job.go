package slurm

import (
	"errors"
	"slices"
	"strconv"
)

// Job is what hooks and tasks both learn about the allocation.
type Job struct {
	ID        string
	Cluster   string
	Node      string
	NodeList  string
	Partition string
	Account   string
	Attempt   int
	NodeIndex int // the node's position in the allocation, or -1
	NodeCPUs  int // the job's CPUs on this node, or 0
}

// ReadJob returns false outside a Slurm job. The id is known to be a number, so
// it is safe in a path.
func (env Env) ReadJob() (Job, bool) {
	id, ok := env.Number("SLURM_JOB_ID", "SLURM_JOBID")
	if !ok {
		return Job{}, false
	}
	job := Job{
		ID:        strconv.Itoa(id),
		Cluster:   env("SLURM_CLUSTER_NAME"),
		Node:      env("SLURMD_NODENAME"),
		NodeList:  env.First("SLURM_JOB_NODELIST", "SLURM_NODELIST"),
		Partition: env("SLURM_JOB_PARTITION"),
		Account:   env("SLURM_JOB_ACCOUNT"),
	}
	if job.Cluster == "" {
		job.Cluster = "cluster"
	}
	job.Attempt, _ = env.Number("SLURM_JOB_RESTART_COUNT", "SLURM_RESTART_COUNT")
	nodes, _ := ExpandList(job.NodeList) // a malformed list leaves the position unknown
	job.NodeIndex = slices.Index(nodes, job.Node)
	cpus, _ := ExpandCounts(env("SLURM_JOB_CPUS_PER_NODE"))
	if job.NodeIndex >= 0 && job.NodeIndex < len(cpus) {
		job.NodeCPUs = cpus[job.NodeIndex]
	}
	return job, true
}

// Hook is the environment of a Prolog or Epilog.
type Hook struct {
	Job
	User string
	// GID is -1 where Slurm does not give it.
	UID, GID int
}

// ReadHook fails when the variables that every hook gets are absent.
func (env Env) ReadHook() (Hook, error) {
	job, ok := env.ReadJob()
	if !ok {
		return Hook{}, errors.New("SLURM_JOB_ID is not set to a number: slurmd runs this hook")
	}
	hook := Hook{Job: job, User: env("SLURM_JOB_USER")}
	hook.UID, ok = env.Number("SLURM_JOB_UID", "SLURM_UID")
	if !ok {
		return hook, errors.New("SLURM_JOB_UID is not set to a number")
	}
	hook.GID, ok = env.Number("SLURM_JOB_GID")
	if !ok {
		hook.GID = -1
	}
	return hook, nil
}
