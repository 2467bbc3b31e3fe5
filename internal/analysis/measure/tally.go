package measure

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// maxNames bounds memory when a program numbers each of its ranges.
	maxNames = 20000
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

// Tallies gathers events by name.
type Tallies map[string]*Tally

func (t Tallies) get(name string) *Tally {
	if tally := t[name]; tally != nil {
		return tally
	}
	if len(t) >= maxNames {
		name = otherNames
	}
	if t[name] == nil {
		t[name] = &Tally{Name: strings.ToValidUTF8(name[:min(len(name), maxNameLength)], "\ufffd")}
	}
	return t[name]
}

// AddAll accumulates other tallies.
func (t Tallies) AddAll(others []Tally) {
	for _, more := range others {
		tally := t.get(more.Name)
		tally.Count += more.Count
		tally.TotalNS += more.TotalNS
		tally.Bytes += more.Bytes
	}
}

// Top returns the n tallies with the most time.
func (t Tallies) Top(n int) []Tally {
	top := make([]Tally, 0, len(t))
	for _, tally := range t {
		top = append(top, *tally)
	}
	slices.SortFunc(top, func(a, b Tally) int { return cmp.Or(cmp.Compare(b.TotalNS, a.TotalNS), cmp.Compare(a.Name, b.Name)) })
	return top[:min(n, len(top))]
}
