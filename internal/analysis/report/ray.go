package report

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// RayNode is one node's part in the work of a Ray cluster. Tasks of Slurm's that share a node are one RayNode.
type RayNode struct {
	// Run is the argument that selects the cluster's run.
	Run  string `json:"run"`
	Node string `json:"node"`
	// Tasks counts Ray's tasks and actors' methods that ran to their end, and TaskNS is the time that they took.
	// Those and Share, the node's part of the cluster's tasks, are nil unless Ray's events were counted.
	Tasks  *int64         `json:"tasks"`
	Share  *float64       `json:"share"`
	TaskNS *time.Duration `json:"task_ns"`
	// CPUNS is the CPU time of all that ran there, Ray itself and the driver included.
	CPUNS    time.Duration `json:"cpu_ns"`
	CPUShare *float64      `json:"cpu_share"`
	// Partial means that the node's wrapper did not finish, so its last tasks may be uncounted.
	Partial bool `json:"partial"`
	// DroppedEventBytes is the size of the events that were counted, but are not in the archive.
	DroppedEventBytes int64 `json:"dropped_event_bytes"`
}

// spreadOfRay has the nodes of each cluster together, in the order of their tasks.
func (r *Report) spreadOfRay() (nodes []RayNode) {
	type kin struct {
		name    string
		attempt int
	}
	type cluster struct {
		runs []archive.Run
		end  time.Time
	}
	var clusters []*cluster
	latest := map[kin]*cluster{}
	for _, run := range r.Runs {
		if run.Ray == nil {
			continue
		}
		key := kin{run.Name(), run.Manifest.Attempt}
		// A user's own script starts each node in a step of its own. Those that overlap in one directory are one cluster.
		isOwnScript := run.Ray.IP == "" && run.Ray.TempDir != ""
		if isOwnScript {
			key.name = run.Ray.TempDir
		}
		own := latest[key]
		if own == nil || isOwnScript && run.StartedAt.After(own.end) && run.Name() != own.runs[0].Name() {
			own = &cluster{}
			latest[key] = own
			clusters = append(clusters, own)
		}
		own.runs = append(own.runs, run)
		if end := run.StartedAt.Add(run.Elapsed()); end.After(own.end) {
			own.end = end
		}
	}
	for _, one := range clusters {
		nodes = append(nodes, spreadOver(one.runs)...)
	}
	return nodes
}

// spreadOver returns nothing for a cluster that never came up.
func spreadOver(runs []archive.Run) []RayNode {
	var nodes []RayNode
	places := map[string]int{}
	placesByAddress := map[string]int{}
	for _, run := range runs {
		place, isKnown := places[run.Manifest.Node]
		if !isKnown {
			place = len(nodes)
			places[run.Manifest.Node] = place
			nodes = append(nodes, RayNode{Run: runs[0].Name(), Node: run.Manifest.Node})
		}
		if run.Ray.IP != "" {
			placesByAddress[run.Ray.IP] = place
		}
		nodes[place].CPUNS += run.Usage.CPU
		nodes[place].Partial = nodes[place].Partial || run.Exit == nil
	}
	work := make([]job.RayWork, len(nodes))
	isCounted := make([]bool, len(nodes))
	for _, run := range runs {
		own := places[run.Manifest.Node]
		for _, tally := range run.RayTallies() {
			isCounted[own] = true
			nodes[own].DroppedEventBytes += tally.DroppedBytes
			for address, done := range tally.Nodes {
				// Where nodes share Ray's directory, one counts for another.
				place, isKnown := placesByAddress[address]
				if !isKnown {
					place = own
				}
				work[place].Add(done)
				isCounted[place] = true
			}
		}
	}
	if !slices.Contains(isCounted, true) && len(placesByAddress) == 0 {
		return nil
	}
	var total job.RayWork
	var cpu time.Duration
	for i := range nodes {
		total.Add(work[i])
		cpu += nodes[i].CPUNS
	}
	for i := range nodes {
		node := &nodes[i]
		node.CPUShare = partOf(int64(node.CPUNS), int64(cpu))
		if isCounted[i] {
			node.Tasks = &work[i].Tasks
			node.TaskNS = &work[i].Time
			node.Share = partOf(work[i].Tasks, total.Tasks)
		}
	}
	return nodes
}

func partOf(part, whole int64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}
