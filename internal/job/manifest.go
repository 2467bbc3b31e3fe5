package job

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/slurm"
	"github.com/gpuwrap/gpuwrap/internal/text"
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
	GPUNote   string    `json:"gpu_note,omitempty"`
	Cgroup    string    `json:"cgroup,omitempty"`
	Spool     string    `json:"spool,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is set by the Epilog.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// GPU is a whole GPU or a MIG slice. Only the UUID means the same everywhere.
type GPU struct {
	// Position is Slurm's number for it: its place in the node's GRES list.
	Position    *int   `json:"slurm_index,omitempty"`
	UUID        string `json:"uuid,omitempty"`
	Name        string `json:"name,omitempty"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
}

// NewManifest starts a manifest from what Slurm's variables say.
func NewManifest(source string, allocation slurm.Job) Manifest {
	return Manifest{
		Format: Format, Source: source,
		Cluster: allocation.Cluster, Job: allocation.ID, Attempt: allocation.Attempt,
		Node: allocation.Node, NodeList: allocation.NodeList, CPUs: allocation.NodeCPUs,
		Partition: allocation.Partition, Account: allocation.Account,
		StartedAt: time.Now().UTC(),
	}
}

// FileName is the manifest's name in the job's archive.
func (m Manifest) FileName() string {
	return fmt.Sprintf("manifest.%d.%s.json", m.Attempt, text.FileName(m.Node))
}

// ReadManifest reads a manifest of any released format.
func ReadManifest(path string) (Manifest, error) {
	var manifest Manifest
	err := ReadFile(path, Format, &manifest)
	return manifest, err
}
