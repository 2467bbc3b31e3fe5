package slurm

import (
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
)

// Launched says what has started a rank, and where.
type Launched struct {
	launcher.Rank
	// SlurmStep is the step in which the launcher runs on this node.
	SlurmStep string
}

// AsRank returns one of the ranks that a launcher has started inside the task.
//
// Its ranks get a step of their own, as in "mpirun-3fa2". Open MPI runs those on the first node
// in the batch step and the others in a new one, and a script may call a launcher many times.
func (t Task) AsRank(rank launcher.Rank) Task {
	t.Launched = &Launched{Rank: rank, SlurmStep: t.Step}
	fillsStep := rank.Launcher == launcher.Torchrun && t.InStep() && rank.Nodes == t.Tasks
	if !fillsStep {
		t.Step = fmt.Sprintf("%s-%04x", rank.Launcher, uint16(rank.Launch^rank.Launch>>16))
	}
	t.Task = rank.Rank
	t.Tasks = rank.Ranks
	// Each of the node's tasks is taken to have a launcher like this one.
	t.LocalTask = t.LocalTask*rank.LocalRanks + rank.LocalRank
	t.NodeTasks *= rank.LocalRanks
	return t
}

// nodesOfLaunch takes ranks that are not all here to be on the job's nodes, as mpirun puts them by default.
func (t Task) nodesOfLaunch() []string {
	nodes, _ := ExpandList(t.NodeList)
	if t.Tasks <= t.Launched.LocalRanks || len(nodes) == 0 {
		return []string{t.Node}
	}
	return nodes
}

// isLaunchersStep recognises the names that AsRank makes.
func isLaunchersStep(step string) bool {
	name, digits, _ := strings.Cut(step, "-")
	return (name == launcher.MPI || name == launcher.Torchrun) && len(digits) == 4 && strings.Trim(digits, "0123456789abcdef") == ""
}
