package job

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Who wrote a manifest.
const (
	ByProlog  = "prolog"
	ByWrapper = "wrapper"
)

// ManifestPattern matches the manifests in a job's archive.
const ManifestPattern = "manifest.*.json"

// Manifest describes one attempt of a job on one node.
type Manifest struct {
	Format    int    `json:"format"`
	Source    string `json:"source"`
	Cluster   string `json:"cluster"`
	Job       string `json:"job"`
	Attempt   int    `json:"attempt"`
	Node      string `json:"node"`
	NodeList  string `json:"node_list,omitempty"`
	Partition string `json:"partition,omitempty"`
	Account   string `json:"account,omitempty"`
	User      string `json:"user,omitempty"`
	UID       int    `json:"uid"`
	GID       int    `json:"gid"`
	// CPUs is the job's share of this node; 0 where Slurm did not say.
	CPUs int   `json:"cpus,omitempty"`
	GPUs []GPU `json:"gpus,omitempty"`
	// GPUNote says why GPUs lack their UUIDs.
	GPUNote string `json:"gpu_note,omitempty"`
	Cgroup  string `json:"cgroup,omitempty"`
	Spool   string `json:"spool,omitempty"`
	// SlurmConf is slurmd's configuration, by which the node's sampler finds the job's steps.
	SlurmConf string    `json:"slurm_conf,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// BootID shows whether the node has been restarted since.
	BootID   string    `json:"boot_id,omitempty"`
	Counters *Counters `json:"counters,omitempty"`
	// Exclusive means that no other job can have these GPUs while this one lives.
	Exclusive bool `json:"exclusive,omitempty"`
	// Foreign is what was on the GPUs before the job began.
	Foreign Foreign `json:"foreign,omitzero"`
	// StartEnergy holds each physical GPU's meter, in joules, by UUID.
	StartEnergy map[string]float64 `json:"start_energy_joules,omitempty"`
	// StartECC holds each physical GPU's count of uncorrected errors, by UUID.
	StartECC map[string]int `json:"start_ecc_uncorrected,omitempty"`
	// EndedAt is set by the Epilog.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// WaitStatus is the job's end as Slurm told it to the Epilog. It is 0 for some jobs that Slurm has ended.
	WaitStatus *int `json:"wait_status,omitempty"`
	// LimitAt is when the job's time limit was to run out, as a wrapper was told. Slurm says so from 23.02.
	LimitAt time.Time `json:"limit_at,omitzero"`
	// Outcome is filled in by a reader that has asked Slurm. It has a file of its own.
	Outcome *Outcome `json:"-"`
}

// GPU is a whole GPU or a MIG slice. Only the UUID means the same everywhere.
type GPU struct {
	// Position is Slurm's number for it: its place in the node's GRES list.
	Position    *int   `json:"slurm_index,omitempty"`
	UUID        string `json:"uuid,omitempty"`
	Name        string `json:"name,omitempty"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	// Index is NVML's number for the physical GPU. Only the Prolog's is the node's.
	Index *int `json:"nvml_index,omitempty"`
	// Minor is the number of the card's file in /dev.
	Minor *int `json:"minor,omitempty"`
	// Parent, Profile and Instance describe a MIG slice.
	Parent   string `json:"parent_uuid,omitempty"`
	Profile  string `json:"mig_profile,omitempty"`
	Instance *int   `json:"gpu_instance,omitempty"`
	// Shared means that other jobs may use it too, through shards or MPS.
	Shared bool `json:"shared,omitempty"`
	// Lost means that NVML has reported it lost. One that was lost before the job began has no UUID.
	Lost bool `json:"lost,omitempty"`
}

// Physical is the UUID of the card.
func (g GPU) Physical() string { return cmp.Or(g.Parent, g.UUID) }

// Label names the GPU for a person.
func (g GPU) Label() string {
	if g.UUID == "" && g.Position != nil {
		return fmt.Sprint("GPU ", *g.Position)
	}
	if g.UUID == "" && g.Index != nil {
		return fmt.Sprint("GPU ", *g.Index)
	}
	return cmp.Or(g.UUID, "a GPU")
}

// Foreign counts processes that are on a job's GPUs and are not the job's.
type Foreign struct {
	Processes   int   `json:"processes"`
	MemoryBytes int64 `json:"memory_bytes"`
}

// FileName is the manifest's name in the job's archive.
func (m Manifest) FileName() string {
	return fmt.Sprintf("manifest.%d.%s.json", m.Attempt, text.FileName(m.Node))
}
