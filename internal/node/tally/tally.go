// Package tally is what the node's sampler has added up of each GPU job. The sampler writes
// it to the node's state, and the Epilog makes the job's line and its usage report from it.
//
//	<state_dir>/sampler/tally.json            the sums of the running jobs, and of those that have just ended
//	<state_dir>/sampler/<job>.<start>.jsonl   a job's usage over time, under archive_usage
//	<state_dir>/sampler/lock                  see Lock
//
// The Epilog only reads these files, and so never waits for the sampler.
package tally

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Format is the version of the file that this release writes.
const Format = 1

// Dir is the sampler's directory.
type Dir string

// In returns the sampler's directory in a node's state_dir.
func In(stateDir string) Dir { return Dir(filepath.Join(stateDir, "sampler")) }

func (d Dir) file() string { return filepath.Join(string(d), "tally.json") }

// SeriesFile holds the usage over time of one attempt of a job.
func (d Dir) SeriesFile(j *Job) string {
	return filepath.Join(string(d), fmt.Sprintf("%s.%d.jsonl", j.Job, j.StartedAt.UnixNano()))
}

// Node is the content of the file.
type Node struct {
	Format int    `json:"format"`
	Jobs   []*Job `json:"jobs"`
}

// Read gives no jobs if the file is missing or damaged. Their figures are then unknown.
func (d Dir) Read() Node {
	var node Node
	if safefile.CheckOwnDir(string(d)) != nil || safefile.ReadJSON(d.file(), Format, &node) != nil {
		return Node{}
	}
	node.Jobs = slices.DeleteFunc(node.Jobs, func(j *Job) bool { return j == nil })
	return node
}

// Write replaces the file.
func (d Dir) Write(node Node) error {
	node.Format = Format
	encoded, err := json.Marshal(node)
	if err != nil {
		return err
	}
	return safefile.WriteBytes(d.file(), encoded)
}

// Find returns the sums of the attempt that a manifest describes, or nil.
func (n Node) Find(manifest job.Manifest) *Job {
	for _, j := range n.Jobs {
		if j.Job == manifest.Job && j.StartedAt.Equal(manifest.StartedAt) {
			return j
		}
	}
	return nil
}

// Job is one attempt of a job.
type Job struct {
	Job       string    `json:"job"`
	StartedAt time.Time `json:"started_at"`
	// SeenAt is when the ledger last had it.
	SeenAt time.Time `json:"seen_at"`
	// GPUs are by UUID.
	GPUs  map[string]*GPU `json:"gpus"`
	Host  Host            `json:"host"`
	Names *Names          `json:"names,omitempty"`
}

// NewJob returns the empty sums of a job.
func NewJob(manifest job.Manifest) *Job {
	j := &Job{Job: manifest.Job, StartedAt: manifest.StartedAt, SeenAt: manifest.StartedAt}
	for _, g := range manifest.GPUs {
		if count, known := manifest.StartECC[g.Physical()]; known {
			j.GPU(g.UUID).ECCAtStart = &count
		}
	}
	return j
}

// GPU returns the sums of one of the job's GPUs, which start empty.
func (j *Job) GPU(uuid string) *GPU {
	if j.GPUs == nil {
		j.GPUs = map[string]*GPU{}
	}
	if j.GPUs[uuid] == nil {
		j.GPUs[uuid] = &GPU{SampledAt: j.StartedAt}
	}
	return j.GPUs[uuid]
}

// Names is what only a job's own processes are told of it. The user can choose all of it,
// so it goes nowhere but into that user's archive.
type Names struct {
	JobName   string          `json:"job_name,omitempty"`
	ArrayJob  string          `json:"array_job,omitempty"`
	ArrayTask string          `json:"array_task,omitempty"`
	Array     *job.ArrayShape `json:"array,omitempty"`
}
