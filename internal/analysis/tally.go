package analysis

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// maxNames bounds memory when a program numbers each of its ranges.
	maxNames = 20000
	// maxNameLength is in bytes. Template instances run to many kilobytes.
	maxNameLength = 2000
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

// Add counts one event, or another trace's tally.
func (t Tallies) Add(more Tally) {
	tally := t[more.Name]
	if tally == nil && len(t) >= maxNames {
		more.Name, tally = otherNames, t[otherNames]
	}
	if tally == nil {
		tally = &Tally{Name: strings.ToValidUTF8(more.Name[:min(len(more.Name), maxNameLength)], "\ufffd")}
		t[more.Name] = tally
	}
	tally.Count += more.Count
	tally.TotalNS += more.TotalNS
	tally.Bytes += more.Bytes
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
