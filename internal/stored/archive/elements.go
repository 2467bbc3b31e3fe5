package archive

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// maxUnrecorded bounds the elements without a record that are listed for one array.
const maxUnrecorded = 10_000

// Unrecorded is an element of an array that has no run: it is yet to start, or never reached gpuwrap.
type Unrecorded struct {
	Array string
	Index int
	// State and Reason are Slurm's, and are empty if it no longer knows.
	State, Reason string
}

// Job is the element's id, as in 123_4.
func (u Unrecorded) Job() string { return u.Array + "_" + strconv.Itoa(u.Index) }

// ElementLister is a slurm.Client.
type ElementLister interface {
	Serves(cluster string) bool
	Elements(ctx context.Context, array string) []slurm.Listed
}

// AddUnrecorded completes each array that was selected whole or by a list. Slurm is asked only about one that lacks elements.
func (s *Selection) AddUnrecorded(ctx context.Context, lister ElementLister) {
	named := map[string][]slurm.JobName{}
	for _, name := range s.arrays {
		named[name.Number] = append(named[name.Number], name)
	}
	for _, array := range slices.Sorted(maps.Keys(named)) {
		recorded := map[string]bool{}
		var example Run
		for _, run := range s.Runs {
			if run.ArrayJob == array {
				recorded[run.ArrayTask] = true
				example = run
			}
		}
		if example.Run == nil || example.Array == nil || len(recorded) >= example.Array.Count {
			continue
		}
		isWanted := func(index string) bool {
			covers := func(name slurm.JobName) bool { return name.Covers(array + "_" + index) }
			return !recorded[index] && slices.ContainsFunc(named[array], covers)
		}
		found := unrecordedBeside(example, isWanted, listElements(ctx, lister, example))
		s.Unrecorded = append(s.Unrecorded, found...)
		if slices.ContainsFunc(named[array], func(name slurm.JobName) bool { return !name.IsList() }) {
			s.Unnamed += max(example.Array.Count-len(recorded)-len(found), 0)
		}
	}
}

// listElements starts with those that the array's shape implies. That of a list such as 1,2,7 implies none.
func listElements(ctx context.Context, lister ElementLister, example Run) (all []slurm.Listed) {
	shape := example.Array
	if shape.Stride > 0 && (shape.Last-shape.First)/shape.Stride+1 == shape.Count {
		span := strconv.Itoa(shape.First) + "-" + strconv.Itoa(shape.Last) + ":" + strconv.Itoa(shape.Stride)
		all = append(all, slurm.Listed{Job: example.ArrayJob, Elements: span, UID: example.Manifest.UID})
	}
	if lister.Serves(example.Manifest.Cluster) {
		all = append(all, lister.Elements(ctx, example.ArrayJob)...)
	}
	// Slurm reuses ids.
	return slices.DeleteFunc(all, func(l slurm.Listed) bool { return l.Job != example.ArrayJob || l.UID != example.Manifest.UID })
}

// unrecordedBeside lets a later entry replace an earlier one.
func unrecordedBeside(example Run, isWanted func(index string) bool, all []slurm.Listed) (found []Unrecorded) {
	byIndex := map[int]Unrecorded{}
	for _, listed := range all {
		for index := range listed.Indexes() {
			if !isWanted(strconv.Itoa(index)) {
				continue
			}
			if _, known := byIndex[index]; !known && len(byIndex) == maxUnrecorded {
				break
			}
			byIndex[index] = Unrecorded{Array: example.ArrayJob, Index: index, State: listed.State, Reason: listed.Reason}
		}
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		found = append(found, byIndex[index])
	}
	return found
}
