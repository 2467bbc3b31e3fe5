package measure

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// Category is what a GPU spent a moment on. Every moment has exactly one.
type Category int

// The categories. Communication and copies count only where no computing hides
// them, and idle time is split by what the host was doing.
const (
	Compute Category = iota
	PlainMath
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
	Categories
)

var categoryKeys = [Categories]string{
	"compute", "compute_without_tensor_cores", "communication", "pageable_copy", "copy",
	"idle_host_work", "idle_sync", "idle_launch", "idle_alloc", "idle_host_communication", "idle_copy_staging", "idle_loading", "idle_queued",
}

// Times holds nanoseconds, or another figure, by Category.
type Times [Categories]int64

// Sum adds up some categories, or with none given all of them.
func (t *Times) Sum(categories ...Category) (sum int64) {
	for _, category := range categories {
		sum += t[category]
	}
	for i := 0; len(categories) == 0 && i < len(t); i++ {
		sum += t[i]
	}
	return sum
}

// Busy is the time in which the GPU worked.
func (t *Times) Busy() int64 { return t.Sum(Compute, PlainMath, Communication, PageableCopy, Copy) }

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
			out = fmt.Appendf(out, "%q:%d,", categoryKeys[category], value)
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
	// Second is the longest spell but one.
	Second Times `json:"second_longest_ns"`

	Kernels       int64 `json:"kernels"`
	Syncs         int64 `json:"syncs"`
	Collectives   int64 `json:"collectives"`
	Allocations   int64 `json:"allocations"`
	PageableBytes int64 `json:"pageable_bytes"`
	// Steps is 0 unless the program marks its steps.
	Steps int64 `json:"steps"`
	// HostRange is the NVTX range that covers the longest spell of IdleHostWork.
	HostRange string `json:"host_range,omitempty"`
	// Pauses are the first few long gaps, by which ranks are compared.
	Pauses [][2]int64 `json:"pauses_ns,omitempty"`

	// marks counts each kind of step mark.
	marks [iteration - profilerStep + 1]int64
}

const maxPauses = 24

func (a *Account) note(category Category, at, length int64) {
	if length <= 0 {
		return
	}
	a.Times[category] += length
	a.Count[category]++
	if length > a.Second[category] {
		a.rank(category, at, length)
	}
}

func (a *Account) rank(category Category, at, length int64) {
	a.Second[category] = max(a.Second[category], min(a.Longest[category], length))
	if length > a.Longest[category] {
		a.Longest[category], a.LongestAt[category] = length, at
	}
}

// Habitual is the time of some categories without one or two spells that
// dominate it, such as checkpoints.
func (a *Account) Habitual(categories ...Category) (sum int64) {
	for _, category := range categories {
		rest := a.Times[category]
		if longest, second := a.Longest[category], a.Second[category]; longest+second > 3*(rest/4) {
			rest -= longest + second
		} else if longest > rest/2 {
			rest -= longest
		}
		sum += rest
	}
	return sum
}

// absorb adds a later stretch.
func (a *Account) absorb(later *Account) {
	if later.Longest[IdleHostWork] > a.Longest[IdleHostWork] {
		a.HostRange = later.HostRange
	}
	a.Times.Add(&later.Times)
	a.Count.Add(&later.Count)
	for category, length := range later.Longest {
		a.rank(Category(category), later.LongestAt[category], length)
		a.Second[category] = max(a.Second[category], later.Second[category])
	}
	for i := range a.marks {
		a.marks[i] += later.marks[i]
	}
	a.End, a.Kernels, a.Syncs = max(a.End, later.End), a.Kernels+later.Kernels, a.Syncs+later.Syncs
	a.Allocations, a.PageableBytes = a.Allocations+later.Allocations, a.PageableBytes+later.PageableBytes
	a.Collectives += later.Collectives
	a.Pauses = append(a.Pauses, later.Pauses[:min(len(later.Pauses), maxPauses-len(a.Pauses))]...)
}
