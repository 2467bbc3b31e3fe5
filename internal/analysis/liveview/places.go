package liveview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// shownLargest is how many of the most crowded places stay when rows are left out, to show what is usual.
const shownLargest = 3

// placeTable has a row for each of the user's lines, in at most room lines.
func (s *Stacks) placeTable(width, room int) []string {
	places := oddFirst(byPlace(s.Groups))
	rows := max(room-1, 2)
	var leftOut []*Group
	foldAt := len(places)
	if len(places) > rows {
		largest := min(shownLargest, (rows-1)/2)
		foldAt = rows - 1 - largest
		leftOut = places[foldAt : len(places)-largest]
		places = slices.Concat(places[:foldAt], places[len(places)-largest:])
	}
	table := text.NewTable("RUN", "RANKS", ">COUNT", "NODE", "STATE", ">FOR", "LINE")
	for _, place := range places {
		table.Add(s.placeCells(place, width)...)
	}
	rowLines := table.Lines()
	spare := room - len(rowLines)
	lines := []string{rowLines[0]}
	for i, place := range places {
		if i == foldAt {
			lines = append(lines, leftOutLine(leftOut))
		}
		lines = append(lines, rowLines[i+1])
		if workers := workerLines(place, 1); len(leftOut) == 0 && len(workers) <= spare {
			lines = append(lines, workers...)
			spare -= len(workers)
		}
	}
	if foldAt == len(places) && len(leftOut) > 0 {
		lines = append(lines, leftOutLine(leftOut))
	}
	return lines
}

// oddFirst takes places with the smallest first. A healthy job has many small groups too, so those that
// have ended, are stopped or stand still go before them, unless they are the largest.
func oddFirst(places []*Group) []*Group {
	isUsual := func(g *Group) int {
		if g.Ended || g.State == stacks.Stopped || g.standing() > 0 {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(places[:len(places)-1], func(a, b *Group) int { return isUsual(a) - isUsual(b) })
	return places
}

func leftOutLine(places []*Group) string {
	ranks := 0
	for _, place := range places {
		ranks += len(place.Ranks)
	}
	return fmt.Sprintf("… and %s at %s", units.Plural(ranks, "rank"), units.Plural(len(places), "other line"))
}

func (s *Stacks) placeCells(g *Group, width int) []string {
	var run, count, standing string
	if len(s.names) > 1 {
		run = s.runName(g.Step, g.Label)
	}
	ranks := ranges(g.Ranks, width/5)
	if len(g.Ranks) == 0 {
		ranks = "task " + ranges(g.Tasks, width/7)
	}
	if g.Threads > 1 {
		count = units.Count(int64(g.Threads))
	}
	node := text.Clip(g.Nodes[0], width/7)
	if len(g.Nodes) > 1 {
		node = units.Plural(len(g.Nodes), "node")
	}
	state := cmp.Or(string(g.State), "unknown")
	if g.Ended {
		state = "ended"
	}
	if g.standing() > 0 {
		standing = roughly(*g.SameFor)
	}
	return []string{run, ranks, count, node, state, standing, placeWords(g)}
}

// placeWords is as in "train.py:88 in step → all_reduce".
func placeWords(g *Group) string {
	place := code.Locate(g.Frames)
	switch {
	case g.Unread != "":
		return g.Program + " (" + g.Unread + ")"
	case len(g.Frames) == 0:
		return g.Program
	case place.Own == nil:
		return g.Frames[0].String()
	case place.Call == nil:
		return place.Own.String()
	}
	return place.Own.String() + " → " + place.Call.Function
}
