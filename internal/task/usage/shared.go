package usage

import "github.com/gpuwrap/gpuwrap/internal/base/units"

// leastUnclaimed is the least shared memory that is worth a search among the workload's open files.
const leastUnclaimed = 8 * units.MiB

// sharedMemory follows the workload's part of the shared memory in its cgroup, or on the node.
//
// A file in /dev/shm belongs to no process, so only the group's total shows it. Where the workload is
// alone in the group, all growth is its own. Elsewhere it is charged no more than it has done the work for.
type sharedMemory struct {
	// total is the group's at the last look, and earlier is what it has held throughout.
	total, earlier int64
	own            int64
	// A long write shows in the total before it shows in the workload's counts, and other work the other way round.
	// So unclaimed growth is kept for as long as the total rises, and unused work for one more look.
	unclaimed, unusedWork int64
	// searchedAt is how much was other processes' when the workload's open files were last searched.
	searchedAt int64
}

func (s *sharedMemory) begin(total int64) {
	s.total = total
	s.earlier = total
}

// update returns the workload's part. made is the most that it can have added since the
// last look. inUse is slower, and says how much it has mapped or open.
func (s *sharedMemory) update(total, made int64, isAlone bool, inUse func() int64) int64 {
	growth := total - s.total
	s.total = total
	s.earlier = min(s.earlier, total)
	added := total - s.earlier
	if isAlone {
		s.own = added
		return s.own
	}

	s.unclaimed += max(growth, 0)
	claimed := min(s.unclaimed, made+s.unusedWork)
	s.unusedWork = max(made-claimed, 0)
	s.unclaimed -= claimed
	if growth <= 0 {
		s.unclaimed = 0
	}
	// Nothing says whose pages were freed. Taking them for the workload's never makes up a leak.
	s.own = min(max(s.own+claimed+min(growth, 0), 0), added)

	others := added - s.own
	s.searchedAt = min(s.searchedAt, others)
	if others-s.searchedAt >= leastUnclaimed {
		s.own = max(s.own, min(inUse(), added))
		s.searchedAt = added - s.own
		s.unclaimed = min(s.unclaimed, s.searchedAt)
	}
	return s.own
}
