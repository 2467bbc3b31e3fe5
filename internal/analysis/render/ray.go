package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	rayTitle   = "Ray's tasks by node"
	maxRayRows = 8
)

var rayHeadings = []string{"RUN", "NODE", ">TASKS", ">SHARE", ">TIME IN TASKS", ">CPU TIME", ">CPU SHARE"}

// rayCells leaves the run out where there is only one.
func rayCells(nodes []report.RayNode) func(report.RayNode) []string {
	isOneRun := isOneRayRun(nodes)
	return func(node report.RayNode) []string {
		run := node.Run
		if isOneRun {
			run = ""
		}
		tasks := unknown
		var share, spent string
		if node.Tasks != nil {
			tasks = units.Count(*node.Tasks)
			share = rayShare(node.Share)
			spent = units.Duration(*node.TaskNS)
		}
		if node.Tasks != nil && node.Partial {
			tasks = "at least " + tasks
		}
		return []string{run, node.Node, tasks, share, spent, units.Duration(node.CPUNS), rayShare(node.CPUShare)}
	}
}

func isOneRayRun(nodes []report.RayNode) bool {
	return !slices.ContainsFunc(nodes, func(node report.RayNode) bool { return node.Run != nodes[0].Run })
}

func rayShare(share *float64) string {
	if share == nil {
		return ""
	}
	return wholePercent(*share)
}

// rayExtremes returns the counted nodes with the most tasks and the fewest, if there are any.
func rayExtremes(nodes []report.RayNode) (most, fewest report.RayNode, areCounted bool) {
	counted := slices.DeleteFunc(slices.Clone(nodes), func(node report.RayNode) bool { return node.Tasks == nil })
	if len(counted) == 0 {
		return most, fewest, false
	}
	byTasks := func(a, b report.RayNode) int { return cmp.Compare(*a.Tasks, *b.Tasks) }
	return slices.MaxFunc(counted, byTasks), slices.MinFunc(counted, byTasks), true
}

// pickRayNodes keeps the extremes among the rows.
func pickRayNodes(nodes []report.RayNode, limit int) []report.RayNode {
	most, fewest, _ := rayExtremes(nodes)
	return pickRows(nodes, limit, func(node report.RayNode) bool { return node == most || node == fewest })
}

func rayRemarks(nodes []report.RayNode) (remarks []string) {
	var tasks, dropped int64
	var idle int
	for _, node := range nodes {
		dropped += node.DroppedEventBytes
		if node.Tasks != nil {
			tasks += *node.Tasks
		}
		if node.Tasks != nil && *node.Tasks == 0 && !node.Partial {
			idle++
		}
	}
	most, fewest, areCounted := rayExtremes(nodes)
	switch {
	case !areCounted:
		remarks = append(remarks, "Ray's tasks are counted under --ray-events, and shown once Ray has stopped.")
	case len(nodes) > 1 && tasks > 0 && isOneRayRun(nodes):
		each := units.Count(*most.Tasks)
		if *fewest.Tasks < *most.Tasks {
			each = "from " + units.Count(*fewest.Tasks) + " to " + each
		}
		remark := fmt.Sprintf("%s on %s, %s on each.", units.Plural(tasks, "task"), units.Plural(len(nodes), "node"), each)
		if idle > 0 {
			remark += fmt.Sprintf(" %s finished none.", units.Plural(idle, "node"))
		}
		remarks = append(remarks, remark)
	}
	if dropped > 0 {
		remarks = append(remarks, fmt.Sprintf("The timeline lacks %s of events, for which there was no room (--ray-events-size).", units.Size(dropped)))
	}
	return remarks
}

func rayLines(nodes []report.RayNode) []string {
	if len(nodes) == 0 {
		return nil
	}
	return append(tableLines(rayHeadings, pickRayNodes(nodes, maxRayRows), len(nodes), rayCells(nodes)), rayRemarks(nodes)...)
}

func rayTable(nodes []report.RayNode) *table {
	t := newTable("ray", rayTitle, rayHeadings)
	cells := rayCells(nodes)
	for _, node := range pickRayNodes(nodes, maxPageRows) {
		row := t.addRow(cells(node)...)
		// Adding 1 lets 0 be sorted as a number too.
		row[slices.Index(rayHeadings, ">CPU TIME")].SortBy = 1 + int64(node.CPUNS)
		if node.Tasks != nil {
			row[slices.Index(rayHeadings, ">TASKS")].SortBy = 1 + *node.Tasks
			row[slices.Index(rayHeadings, ">TIME IN TASKS")].SortBy = 1 + int64(*node.TaskNS)
		}
	}
	return t.finish(len(nodes), rayRemarks(nodes))
}
