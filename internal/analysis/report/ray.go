package report

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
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
	type cluster struct {
		run     string
		attempt int
	}
	var order []cluster
	members := map[cluster][]archive.Run{}
	for _, run := range r.Runs {
		if run.Ray == nil {
			continue
		}
		key := cluster{run.Name(), run.Manifest.Attempt}
		if members[key] == nil {
			order = append(order, key)
		}
		members[key] = append(members[key], run)
	}
	for _, key := range order {
		nodes = append(nodes, spreadOver(members[key])...)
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
			nodes = append(nodes, RayNode{Run: run.Name(), Node: run.Manifest.Node})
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
		for _, tally := range readTallies(run.Dir) {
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

func readTallies(runDir string) (tallies []job.RayTally) {
	entries, _ := os.ReadDir(runDir)
	for _, entry := range entries {
		var tally job.RayTally
		if job.IsRayTally(entry.Name()) && safefile.ReadJSON(filepath.Join(runDir, entry.Name()), job.Format, &tally) == nil {
			tallies = append(tallies, tally)
		}
	}
	return tallies
}
