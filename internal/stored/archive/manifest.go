package archive

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// NewManifest starts a manifest from what Slurm's variables say. source is job.ByProlog or job.ByWrapper.
func NewManifest(source string, allocation slurm.Job) job.Manifest {
	return job.Manifest{
		Format:    job.Format,
		Source:    source,
		Cluster:   allocation.Cluster,
		Job:       allocation.ID,
		Attempt:   allocation.Attempt,
		Node:      allocation.Node,
		NodeList:  allocation.NodeList,
		CPUs:      allocation.NodeCPUs,
		Partition: allocation.Partition,
		Account:   allocation.Account,
		StartedAt: time.Now().UTC(),
	}
}

// ReadManifest reads a manifest of any released format.
func ReadManifest(path string) (job.Manifest, error) {
	var manifest job.Manifest
	err := safefile.ReadJSON(path, job.Format, &manifest)
	return manifest, err
}
