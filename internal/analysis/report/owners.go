package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// IndexOnNode is the number by which nvidia-smi on the node knows one of a run's GPUs, or nil.
// Inside a job NVML may count from 0 again, so the Prolog's number comes first, and then Slurm's.
func IndexOnNode(run *job.Run, gpu job.GPU) *int {
	at := slices.IndexFunc(run.Manifest.GPUs, func(known job.GPU) bool { return known.UUID == gpu.UUID && gpu.UUID != "" })
	switch {
	case at >= 0 && run.Manifest.GPUs[at].Index != nil:
		return run.Manifest.GPUs[at].Index
	case gpu.Parent != "" || gpu.Shared:
		return gpu.Index // Slurm numbers the slices or shards, and not the cards
	}
	return cmp.Or(gpu.Position, gpu.Index)
}

// GPUOf finds a worker's GPU among its run's. A trace gives a UUID without NVML's prefix, or none at all.
func GPUOf(w *findings.Worker) (gpu job.GPU, found bool) {
	if w.Run == nil {
		return gpu, false
	}
	given := w.Run.Limits.GPUs
	if len(given) == 1 {
		return given[0], true
	}
	at := slices.IndexFunc(given, func(g job.GPU) bool { return w.GPU.UUID != "" && strings.HasSuffix(g.UUID, w.GPU.UUID) })
	if at < 0 {
		return gpu, false
	}
	return given[at], true
}

// addRanksToGPUs lists, for each GPU, the ranks that the traces show on it.
func (r *Report) addRanksToGPUs() {
	type use struct{ run, node, uuid string }
	names := make(map[*job.Run]string, len(r.Runs))
	for _, run := range r.Runs {
		names[run.Run] = run.Name()
	}
	ranks := make(map[use][]int, len(r.Workers))
	for _, w := range r.Workers {
		if gpu, found := GPUOf(w); found {
			key := use{names[w.Run], w.Run.Manifest.Node, gpu.UUID}
			ranks[key] = append(ranks[key], w.Rank)
		}
	}
	for i := range r.GPUs {
		gpu := &r.GPUs[i]
		if len(gpu.ByRun) == 0 {
			gpu.Ranks = sortedSet(ranks[use{gpu.Run, gpu.Node, gpu.UUID}])
			continue
		}
		for at := range gpu.ByRun {
			share := &gpu.ByRun[at]
			share.Ranks = sortedSet(ranks[use{share.Run, share.Node, share.UUID}])
			gpu.Ranks = append(gpu.Ranks, share.Ranks...)
		}
		gpu.Ranks = sortedSet(gpu.Ranks)
	}
}

func sortedSet(numbers []int) []int {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
