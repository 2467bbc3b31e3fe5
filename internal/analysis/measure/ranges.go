package measure

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxRangeDepth = 64
	maxThreads    = 256
	maxPaths      = 1 << 15
	// A range shorter than shortRange holds too little of a long gap to matter.
	shortRange = int64(20 * time.Microsecond)
)

// pathID stands for some ranges that are open within each other. It is 0 for none.
type pathID int32

// launchContext says what a thread was in when it asked for work.
type launchContext struct {
	path pathID
	// operator is the innermost, or 0.
	operator nameID
}

// path is a range within the path parent.
type path struct {
	parent pathID
	name   nameID
}

// workTotal is the GPU work that was launched in some context.
type workTotal struct{ count, ns int64 }

// shared is what all the processes of a trace have in common.
type shared struct {
	names *nameTable
	// paths and pathWork are by pathID.
	paths     []path
	pathWork  []workTotal
	pathIDs   map[path]pathID
	operators []workTotal
	// hostNS and isOperator are by nameID, as operators is.
	hostNS     []int64
	isOperator []bool
	// isLoading says which names are of a wait for data; see namesLoading.
	isLoading map[nameID]bool
	// These are the room that is left in the launch tables, the logs of kernels and the lists of steps.
	launchRoom, logRoom, stepRoom int
}

func newShared(names *nameTable) *shared {
	count := len(names.texts)
	return &shared{
		names: names, paths: make([]path, 1), pathWork: make([]workTotal, 1), pathIDs: map[path]pathID{}, isLoading: map[nameID]bool{},
		operators: make([]workTotal, count), hostNS: make([]int64, count), isOperator: make([]bool, count),
		launchRoom: 1 << 16, logRoom: 1 << 18, stepRoom: 1 << 17,
	}
}

// takeLogRoom gives the first workers the longest logs.
func (s *shared) takeLogRoom() int {
	const least = 1 << 13
	room := max(s.logRoom/2, least)
	s.logRoom -= room
	return room
}

// pathTo gives the parent itself once there is no room for more.
func (s *shared) pathTo(parent pathID, name nameID) pathID {
	key := path{parent, name}
	id, known := s.pathIDs[key]
	if !known && len(s.paths) >= maxPaths {
		return parent
	}
	if !known {
		id = pathID(len(s.paths))
		s.pathIDs[key] = id
		s.paths = append(s.paths, key)
		s.pathWork = append(s.pathWork, workTotal{})
	}
	return id
}

func (s *shared) addWork(context launchContext, length int64) {
	s.pathWork[context.path].count++
	s.pathWork[context.path].ns += length
	if context.operator != 0 {
		s.operators[context.operator].count++
		s.operators[context.operator].ns += length
	}
}

// rangeWork has the GPU work by the nameID of each range that it was launched in, and all of it.
type rangeWork struct {
	byName []workTotal
	allNS  int64
}

// workByRange counts work once for a range, even if that is open within itself.
func (s *shared) workByRange() rangeWork {
	work := rangeWork{byName: make([]workTotal, len(s.names.texts))}
	var credited []nameID
	for id, own := range s.pathWork {
		work.allNS += own.ns
		credited = credited[:0]
		for at := pathID(id); at != 0 && own.count > 0; at = s.paths[at].parent {
			if name := s.paths[at].name; !slices.Contains(credited, name) {
				credited = append(credited, name)
				work.byName[name].count += own.count
				work.byName[name].ns += own.ns
			}
		}
	}
	return work
}

func (s *shared) talliesOf(byName []workTotal) Tallies {
	var tallies []Tally
	for id, work := range byName {
		if work.count > 0 {
			tallies = append(tallies, Tally{Name: s.names.texts[id], Count: work.count, TotalNS: work.ns})
		}
	}
	return s.names.regroup(tallies)
}

func (s *shared) namesLoading(name nameID) bool {
	isLoading, known := s.isLoading[name]
	if !known {
		isLoading = namesLoading(s.names.texts[name])
		s.isLoading[name] = isLoading
	}
	return isLoading
}

// thread holds the ranges and operators that are open on one thread, outermost first.
type thread struct {
	ranges, operators []openRange
	hasLaunched       bool
}

type openRange struct {
	end  int64
	name nameID
	// path is 0 until it is needed.
	path pathID
}

func closeRanges(open []openRange, now int64) []openRange {
	for len(open) > 0 && open[len(open)-1].end <= now {
		open = open[:len(open)-1]
	}
	return open
}

// openWithin keeps the ranges in order of their ends. Of two that begin together, either may have come first.
func openWithin(open []openRange, e *sweepEvent) []openRange {
	open = closeRanges(open, e.start)
	if len(open) >= maxRangeDepth {
		return open
	}
	at := len(open)
	for at > 0 && open[at-1].end < e.end {
		at--
		open[at].path = 0
	}
	return slices.Insert(open, at, openRange{end: e.end, name: e.name})
}

func (t *thread) pathAt(now int64, shared *shared) (id pathID) {
	t.ranges = closeRanges(t.ranges, now)
	for i := range t.ranges {
		if t.ranges[i].path == 0 {
			t.ranges[i].path = shared.pathTo(id, t.ranges[i].name)
		}
		id = t.ranges[i].path
	}
	return id
}

// RangeIdleness is the time for which a GPU waited for the host while that was in a range.
type RangeIdleness struct {
	Name   string `json:"name"`
	IdleNS int64  `json:"idle_ns"`
}

// nameHostRanges finds the range that holds most of the idle time. One around the whole loop holds all of it and says
// nothing, so it counts only if no other holds a fair part. Such a range is known by its launching most of the work.
func (a *Account) nameHostRanges(shared *shared, work rangeWork) {
	type candidate struct {
		RangeIdleness
		hostNS, workNS int64
		isOperator     bool
	}
	byName := map[string]*candidate{}
	for id, idle := range a.idleByRange {
		name := shared.names.finalName(shared.names.texts[id])
		if byName[name] == nil {
			byName[name] = &candidate{RangeIdleness: RangeIdleness{Name: name}, isOperator: shared.isOperator[id]}
		}
		byName[name].IdleNS += idle
		byName[name].hostNS += shared.hostNS[id]
		byName[name].workNS += work.byName[id].ns
	}
	var specific, wide, slight []*candidate
	for _, c := range byName {
		switch {
		case 10*c.IdleNS < a.Times[IdleHostWork] || c.Name == otherNames:
		case 4*c.IdleNS < a.Times[IdleHostWork]:
			slight = append(slight, c)
		case 2*c.workNS > work.allNS && !c.isOperator:
			wide = append(wide, c)
		default:
			specific = append(specific, c)
		}
	}
	shortest := func(x, y *candidate) int { return cmp.Or(cmp.Compare(x.hostNS, y.hostNS), cmp.Compare(x.Name, y.Name)) }
	slices.SortFunc(wide, shortest)
	idlest := func(x, y *candidate) int { return cmp.Or(cmp.Compare(y.IdleNS, x.IdleNS), shortest(y, x)) }
	slices.SortFunc(specific, idlest)
	slices.SortFunc(slight, idlest)
	found := slices.Concat(specific, wide, slight)
	if len(found) == 0 {
		return
	}
	outer := found[0]
	for _, c := range wide {
		liesBeside := c.IdleNS+outer.IdleNS <= a.Times[IdleHostWork]*21/20
		if liesBeside && c.IdleNS > outer.IdleNS {
			outer = c
		}
	}
	a.HostRange = outer.Name
	a.HostRanges = []RangeIdleness{outer.RangeIdleness}
	// Two ranges that each hold most of the same time lie within each other.
	isInner := func(c *candidate) bool {
		return c != outer && c.hostNS <= outer.hostNS && c.IdleNS+outer.IdleNS > a.Times[IdleHostWork]*5/4
	}
	if at := slices.IndexFunc(specific, isInner); at >= 0 {
		a.HostRanges = append(a.HostRanges, specific[at].RangeIdleness)
	}
}
