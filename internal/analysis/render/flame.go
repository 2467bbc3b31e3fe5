package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// These bound what is read for the flame graphs, and their part of the page.
const (
	maxFlameRuns  = 32
	maxFlameRanks = 64
	maxFlameBoxes = 60_000
	// maxPanelBoxes is more than a screen can show.
	maxPanelBoxes = 3000
)

// The panels of a rank's graph, as flame.html has them.
const (
	mainPanel = iota
	workersPanel
	threadsPanel
	panelCount
)

// flameGraphs is what flame.html shows.
type flameGraphs struct {
	// Choices names the graphs in Data, which is JSON for flame.js.
	Choices []string
	Data    string
	Remarks []string
}

// rankFlames is the graph of one rank, or of all.
type rankFlames struct {
	label    string
	isWarned bool
	panels   [panelCount]flameNode
}

// newFlameGraphs returns nil for a report without stacks.
func newFlameGraphs(r *report.Report) *flameGraphs {
	sampled := sampledRuns(r.Runs)
	runs := pickFlameRuns(r, sampled)
	labels := labelRuns(r.Tasks)
	var all rankFlames
	var ranks []*rankFlames
	rankCount := 0
	for _, run := range runs {
		for _, rank := range flamesOfRun(r, run, labels) {
			rankCount++
			for panel := range rank.panels {
				rank.panels[panel].prune(maxPanelBoxes)
				all.panels[panel].merge(&rank.panels[panel])
			}
			ranks = pickRows(append(ranks, rank), maxFlameRanks, func(rank *rankFlames) bool { return rank.isWarned })
		}
		for panel := range all.panels {
			all.panels[panel].prune(4 * maxPanelBoxes)
		}
	}
	if rankCount == 0 {
		return nil
	}
	graphs := &flameGraphs{}
	all.label = "all " + units.Plural(rankCount, "rank")
	if unread := len(sampled) - len(runs); unread > 0 {
		all.label = units.Plural(rankCount, "rank") + " together"
		remark := fmt.Sprintf("Not drawn: %s of %s.", units.Count(int64(unread)), units.Plural(len(sampled), "task"))
		graphs.Remarks = append(graphs.Remarks, remark)
	}
	if hidden := rankCount - len(ranks); hidden > 0 {
		graphs.Remarks = append(graphs.Remarks, fmt.Sprintf("Drawn only together with the others: %s.", units.Plural(hidden, "rank")))
	}
	if rankCount > 1 {
		ranks = slices.Insert(ranks, 0, &all)
	}
	graphs.encode(ranks)
	return graphs
}

// sampledRuns leaves out the runs whose records show that they have no stacks, such as the very short ones of a sweep.
// If no record speaks of stacks, only the files can tell.
func sampledRuns(runs []archive.Run) []archive.Run {
	someSay := slices.ContainsFunc(runs, func(run archive.Run) bool { return run.Stacks != nil })
	return slices.DeleteFunc(slices.Clone(runs), func(run archive.Run) bool { return someSay && (run.Stacks == nil || run.Stacks.Off) })
}

// pickFlameRuns prefers the runs that a warning names.
func pickFlameRuns(r *report.Report, runs []archive.Run) []archive.Run {
	tasks := map[int]bool{}
	nodes := map[string]bool{}
	for _, warning := range r.Warnings() {
		// Under torchrun a rank is not a task, but its node tells which task has it.
		if warning.Node != "" {
			nodes[warning.Node] = true
		} else {
			tasks[warning.Rank] = true
		}
	}
	return pickRows(runs, maxFlameRuns, func(run archive.Run) bool { return tasks[run.Task] || nodes[run.Manifest.Node] })
}

// flamesOfRun returns a graph for each of a run's ranks, in their order.
func flamesOfRun(r *report.Report, run archive.Run, labels runLabels) (ranks []*rankFlames) {
	recording := r.Files.Stacks(run.Run)
	if recording == nil {
		return nil
	}
	hasRanks := slices.ContainsFunc(recording.Lanes, func(lane stacks.Lane) bool { return lane.Role == stacks.RoleRank })
	byNumber := map[int]*rankFlames{}
	for spent, total := range totalsOf(recording) {
		lane := recording.Lanes[spent.Lane]
		panel := panelOf(lane)
		// A process has many threads that only ever wait, and they would hide the few that work.
		if lane.Role == stacks.RoleSupport && hasRanks || panel == threadsPanel && spent.State == stacks.Asleep {
			continue
		}
		number := *cmp.Or(lane.Rank, &run.Task)
		if byNumber[number] == nil {
			byNumber[number] = &rankFlames{label: rankLabel(number, labels.of(report.KeyOf(run.Run))), isWarned: isWarnedOf(r, number)}
		}
		byNumber[number].panels[panel].add(boxesOf(recording.Stacks[spent.Stack], lane, spent.State), spent.State, total)
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		ranks = append(ranks, byNumber[number])
	}
	return ranks
}

// totalsOf sums a recording over its spans. The keys have no Time.
func totalsOf(recording *stacks.Recording) map[stacks.Spent]time.Duration {
	totals := map[stacks.Spent]time.Duration{}
	for _, span := range recording.Spans {
		for _, spent := range span.Spent {
			if spent.Time > 0 {
				totals[stacks.Spent{Lane: spent.Lane, Stack: spent.Stack, State: spent.State}] += spent.Time
			}
		}
	}
	return totals
}

func panelOf(lane stacks.Lane) int {
	switch {
	case !lane.Main:
		return threadsPanel
	case lane.Role == stacks.RoleWorker:
		return workersPanel
	}
	return mainPanel
}

func rankLabel(rank int, task string) string {
	number := strconv.Itoa(rank)
	if task == number {
		return "rank " + number
	}
	return fmt.Sprintf("rank %s, of task %s", number, task)
}

// encode shares out the page's boxes. The first graph is the one that most people look at, so it keeps all of its own.
func (g *flameGraphs) encode(ranks []*rankFlames) {
	data := newFlameData()
	for number, rank := range ranks {
		limit := min(maxFlameBoxes/(len(ranks)*panelCount), maxPanelBoxes)
		if number == 0 {
			limit = maxPanelBoxes
		}
		var panels [panelCount][]int64
		for panel := range rank.panels {
			rank.panels[panel].prune(limit)
			panels[panel] = data.flatten(nil, &rank.panels[panel], 0)
		}
		data.Graphs = append(data.Graphs, panels)
		g.Choices = append(g.Choices, rank.label)
	}
	encoded, _ := json.Marshal(data) // It holds only strings and integers.
	g.Data = string(encoded)
}
