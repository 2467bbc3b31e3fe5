package usage

import (
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// company is what shares a cgroup with the workload, where all of that is known: the wrapper, its
// helpers, and under Slurm the batch script that waits for it. The rest of the group's memory is the workload's.
type company struct {
	// anonymous is their memory together.
	anonymous int64
	// helpers are nsys's processes.
	helpers []int
}

// kinship is how a process is related to the wrapper.
type kinship int

const (
	stranger kinship = iota
	ancestor
	descendant
	gone
)

// neighbours finds out whether the workload has its cgroup to itself, as Slurm's tasks mostly do.
type neighbours struct {
	procfs proc.FS
	group  cgroup.Group
	// hasStrangers is for good: from then on, the group's memory cannot be told apart.
	hasStrangers bool
	// known holds the group's processes outside the workload. It is nil before the first survey.
	known map[int]kinship
}

// survey returns nil if the group is shared with unrelated processes, or there is none.
func (n *neighbours) survey(workload []process) *company {
	if n.known == nil && !n.hasStrangers {
		n.hasStrangers = !n.group.IsLeaf()
	}
	if n.hasStrangers {
		return nil
	}
	inWorkload := make(map[int]bool, len(workload))
	for _, p := range workload {
		inWorkload[p.PID] = true
	}
	found := &company{}
	known := map[int]kinship{}
	for _, member := range n.group.Processes() {
		pid := int(member)
		if inWorkload[pid] {
			continue
		}
		kin, isKnown := n.known[pid]
		if !isKnown {
			kin = n.kinshipOf(pid)
		}
		if kin == stranger {
			n.hasStrangers = true
			return nil
		}
		// One that is new may be the workload's, and have started since the walk.
		if kin == descendant && (isKnown || n.known == nil) && !n.isCompanion(pid) {
			found.helpers = append(found.helpers, pid)
		}
		known[pid] = kin
		found.anonymous += n.procfs.Memory(pid).Anonymous
	}
	n.known = known
	if _, holdsWrapper := known[os.Getpid()]; !holdsWrapper {
		n.hasStrangers = true
		return nil
	}
	return found
}

// isCompanion knows the small helpers that the wrapper starts and stops as it likes, and whose
// kills it counts itself. Each is called "exe" for a moment, until it has named itself.
func (n *neighbours) isCompanion(pid int) bool {
	return slices.Contains([]string{"exe", "signal-canary", "oom-witness", "gpuwrap-gpu"}, n.procfs.Name(pid))
}

func (n *neighbours) kinshipOf(pid int) kinship {
	switch {
	case pid == 0:
		return stranger
	case n.isAtOrBelow(pid, os.Getpid()):
		return descendant
	// Outside Slurm, an ancestor is a terminal or a service that may do anything meanwhile.
	case n.group.SlurmPlace().JobPath != "" && n.isAtOrBelow(os.Getpid(), pid):
		return ancestor
	case !n.procfs.IsRunning(pid):
		return gone
	}
	return stranger
}

func (n *neighbours) isAtOrBelow(pid, top int) bool {
	const maxDepth = 64
	for range maxDepth {
		if pid == top {
			return true
		}
		stat, err := n.procfs.Stat(pid)
		if err != nil {
			return false
		}
		pid = stat.Parent
	}
	return false
}
