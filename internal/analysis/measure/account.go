package measure

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// Category is what a GPU spent a moment on. Every moment has exactly one.
type Category int

// The categories. Communication and copies count only where no computing hides
// them, and idle time is split by what the host was doing.
const (
	Compute   Category = iota
	PlainMath          // matrix products and convolutions without tensor cores
	Communication
	PageableCopy
	Copy
	IdleHostWork
	IdleSync
	IdleLaunch
	IdleAlloc
	IdleMessage
	IdleCopy
	IdleLoading
	IdleQueued
	// Categories is how many there are.
	Categories
)

var categoryKeys = [Categories]string{
	Compute:       "compute",
	PlainMath:     "compute_without_tensor_cores",
	Communication: "communication",
	PageableCopy:  "pageable_copy",
	Copy:          "copy",
	IdleHostWork:  "idle_host_work",
	IdleSync:      "idle_sync",
	IdleLaunch:    "idle_launch",
	IdleAlloc:     "idle_alloc",
	IdleMessage:   "idle_host_communication",
	IdleCopy:      "idle_copy_staging",
	IdleLoading:   "idle_loading",
	IdleQueued:    "idle_queued",
}

// Times holds nanoseconds, or another figure, by Category.
type Times [Categories]int64

// Sum adds up some categories, or with none given all of them.
func (t *Times) Sum(categories ...Category) (sum int64) {
	if len(categories) == 0 {
		for _, value := range t {
			sum += value
		}
	}
	for _, category := range categories {
		sum += t[category]
	}
	return sum
}

// Busy is the time in which the GPU worked.
func (t *Times) Busy() int64 { return t.Sum(Compute, PlainMath, Communication, PageableCopy, Copy) }

// Largest is the category with the most.
func (t *Times) Largest() Category { return Category(slices.Index(t[:], slices.Max(t[:]))) }

// Key is the category's name in JSON.
func (c Category) Key() string { return categoryKeys[c] }

// Add accumulates other times.
func (t *Times) Add(other *Times) {
	for i := range t {
		t[i] += other[i]
	}
}

// MarshalJSON writes an object without the categories that are 0.
func (t Times) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for category, value := range t {
		if value != 0 {
			out = append(out, '"')
			out = append(out, categoryKeys[category]...)
			out = append(out, '"', ':')
			out = strconv.AppendInt(out, value, 10)
			out = append(out, ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}'), nil
}

// UnmarshalJSON skips the categories of later releases.
func (t *Times) UnmarshalJSON(data []byte) error {
	cursor := jsonscan.Over(data)
	for key := range cursor.Members() {
		if at := slices.Index(categoryKeys[:], string(key)); at >= 0 {
			t[at] = jsonscan.Int(cursor.Raw())
		}
	}
	return cursor.Err
}

// Account says where a stretch of a worker's time went.
type Account struct {
	Start int64 `json:"start_ns"`
	End   int64 `json:"end_ns"`
	Times Times `json:"times_ns"`
	// Count is how often each category came up, Longest its longest single spell,
	// and LongestAt when that began.
	Count     Times `json:"count"`
	Longest   Times `json:"longest_ns"`
	LongestAt Times `json:"longest_at_ns"`
	// Second is the second longest spell, or nil in a summary from before FigureSecondLongest.
	Second *Times `json:"second_longest_ns"`

	Kernels       int64 `json:"kernels"`
	Syncs         int64 `json:"syncs"`
	Collectives   int64 `json:"collectives"`
	Allocations   int64 `json:"allocations"`
	PageableBytes int64 `json:"pageable_bytes"`
	// Steps is 0 unless the program marks its steps.
	Steps int64 `json:"steps"`
	// HostRange is the range that holds most of IdleHostWork. In a summary without FigureHostRanges, it is the one around the longest spell.
	HostRange string `json:"host_range,omitempty"`
	// HostRanges has that range's time, and then that of a range within it which holds nearly as much.
	HostRanges []RangeIdleness `json:"host_ranges,omitempty"`
	// Work is nil in a summary without FigureWork.
	Work *Work `json:"work"`
	// Pauses holds the start and end of the first few long gaps, by which ranks are compared.
	Pauses [][2]int64 `json:"pauses_ns,omitempty"`

	// second and work become Second and Work once the account is finished.
	second Times
	work   Work
	// idleByRange divides IdleHostWork among the ranges that were open.
	idleByRange map[nameID]int64
}

const maxPauses = 24

// addSpell counts one unbroken spell of a category.
func (a *Account) addSpell(category Category, at, length int64) {
	if length <= 0 {
		return
	}
	a.Times[category] += length
	a.Count[category]++
	if length > a.second[category] {
		a.keepIfLongest(category, at, length)
	}
}

func (a *Account) keepIfLongest(category Category, at, length int64) {
	a.second[category] = max(a.second[category], min(a.Longest[category], length))
	if length > a.Longest[category] {
		a.Longest[category] = length
		a.LongestAt[category] = at
	}
}

// Habitual is the time of some categories without one or two spells that
// dominate it, such as checkpoints. Where Second is unknown, only one is left out.
func (a *Account) Habitual(categories ...Category) (sum int64) {
	for _, category := range categories {
		total := a.Times[category]
		longest := a.Longest[category]
		switch {
		case a.Second != nil && longest+a.Second[category] > 3*(total/4):
			total -= longest + a.Second[category]
		case longest > total/2:
			total -= longest
		}
		sum += total
	}
	return sum
}

// absorb adds a later stretch.
func (a *Account) absorb(later *Account) {
	for name, idle := range later.idleByRange {
		a.addIdleIn(name, idle)
	}
	a.work.add(&later.work)
	a.Times.Add(&later.Times)
	a.Count.Add(&later.Count)
	for category, length := range later.Longest {
		a.keepIfLongest(Category(category), later.LongestAt[category], length)
		a.second[category] = max(a.second[category], later.second[category])
	}
	a.End = max(a.End, later.End)
	a.Kernels += later.Kernels
	a.Syncs += later.Syncs
	a.Allocations += later.Allocations
	a.PageableBytes += later.PageableBytes
	a.Collectives += later.Collectives
	fitting := min(len(later.Pauses), maxPauses-len(a.Pauses))
	a.Pauses = append(a.Pauses, later.Pauses[:fitting]...)
}

func (a *Account) addIdleIn(name nameID, idle int64) {
	const mostRanges = 1024
	if a.idleByRange == nil {
		a.idleByRange = map[nameID]int64{}
	}
	if _, known := a.idleByRange[name]; known || len(a.idleByRange) < mostRanges {
		a.idleByRange[name] += idle
	}
}

// finish sets the figures that are known only once all the spells are in.
func (a *Account) finish() {
	a.Second = new(a.second)
	a.Work = new(a.work)
}

// move gives a share of each spell of one category to another, in a finished account.
func (a *Account) move(from, to Category, share float64) {
	part := func(value int64) int64 { return int64(share * float64(value)) }
	if part(a.Longest[from]) > a.Longest[to] {
		a.LongestAt[to] = a.LongestAt[from]
	}
	for _, lengths := range []*Times{&a.Longest, a.Second} {
		lengths[to] = max(lengths[to], part(lengths[from]))
		lengths[from] -= part(lengths[from])
	}
	a.Count[to] += a.Count[from]
	a.Times[to] += part(a.Times[from])
	a.Times[from] -= part(a.Times[from])
}

// detached returns a copy that does not keep its sweep in memory, and with that all of a trace's names. a may be nil.
func (a *Account) detached() *Account {
	if a == nil {
		return nil
	}
	copied := *a
	copied.idleByRange = nil
	return &copied
}
