package measure

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// maxNames is how many distinct names of kernels are counted at a time, and as many of ranges.
	maxNames = 10_000
	// maxNameLength is in bytes. Template instances run to many kilobytes.
	maxNameLength = 1000
	otherNames    = "(other names)"
)

// Tally sums the events that share a name.
type Tally struct {
	Name    string `json:"name"`
	Count   int64  `json:"count"`
	TotalNS int64  `json:"total_ns"`
	Bytes   int64  `json:"bytes,omitempty"`
}

// Tallies gathers events by name. When it is full, the lighter half of its names become one, so the heavy ones stay.
type Tallies map[string]*Tally

// shortened makes a name valid text of a bounded length. Two that differ only beyond that count as one.
func shortened(name string) string {
	if len(name) > maxNameLength {
		name = strings.Clone(name[:maxNameLength])
	}
	return strings.ToValidUTF8(name, "\ufffd")
}

// get may drop other tallies, if isFull.
func (t Tallies) get(name string) *Tally {
	if tally := t[name]; tally != nil {
		return tally
	}
	name = shortened(name)
	if t[name] == nil {
		if t.isFull() {
			t.dropLighterHalf()
		}
		t[name] = &Tally{Name: name}
	}
	return t[name]
}

func (t Tallies) isFull() bool { return len(t) >= maxNames }

func (t Tallies) dropLighterHalf() {
	others := Tally{Name: otherNames}
	for place, tally := range t.Top(len(t)) {
		if place >= maxNames/2 || tally.Name == otherNames {
			others.add(tally)
			delete(t, tally.Name)
		}
	}
	t[otherNames] = &others
}

func (t *Tally) add(more Tally) {
	t.Count += more.Count
	t.TotalNS += more.TotalNS
	t.Bytes += more.Bytes
}

// AddAll accumulates other tallies.
func (t Tallies) AddAll(others []Tally) {
	for _, more := range others {
		t.get(more.Name).add(more)
	}
}

// Top returns the n tallies with the most time. The sum of those that were dropped is no name, and comes last.
func (t Tallies) Top(n int) []Tally {
	top := make([]Tally, 0, len(t))
	for _, tally := range t {
		top = append(top, *tally)
	}
	slices.SortFunc(top, func(a, b Tally) int { return cmp.Or(cmp.Compare(b.TotalNS, a.TotalNS), cmp.Compare(a.Name, b.Name)) })
	at := slices.IndexFunc(top, func(tally Tally) bool { return tally.Name == otherNames })
	if at < 0 || n < 2 {
		return slices.Clone(top[:min(n, len(top))]) // or it would keep all the others in memory
	}
	others := top[at]
	top = slices.Delete(top, at, at+1)
	return append(slices.Clone(top[:min(n-1, len(top))]), others)
}
