package render

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func flameRun(t *testing.T, task int, record func(*stacks.Journal)) archive.Run {
	run := madeup.Run(task)
	run.Dir = t.TempDir()
	var journal stacks.Journal
	record(&journal)
	journal.CloseSpan(madeup.Start, madeup.Start.Add(time.Minute))
	Must(t, journal.Flush(filepath.Join(run.Dir, job.StacksFile), &stacks.Copy{}))
	return run
}

func flameLane(role stacks.Role, rank int) stacks.Lane {
	return stacks.Lane{Role: role, PID: 100 + rank, Rank: &rank, Program: "python", Main: true}
}

func calledByMain(file, function string) *stacks.Stack {
	return stacks.NewStack([]job.Frame{{File: file, Line: 2, Function: function}, {File: "/u/a.py", Line: 9, Function: "main"}})
}

// flameBoxes lists a panel's boxes below its root as in "2 step* 3000/3000/0": depth, function, a star if it is own, and its times.
func flameBoxes(t *testing.T, graphs *flameGraphs, choice string, panel int) string {
	var data flameData
	Must(t, json.Unmarshal([]byte(graphs.Data), &data))
	var boxes []string
	for box := range slices.Chunk(data.Graphs[slices.Index(graphs.Choices, choice)][panel], 5) {
		frame := data.Frames[4*box[1]:]
		boxes = append(boxes, fmt.Sprintf("%d %s%s %d/%d/%d", box[0], data.Texts[frame[1]], strings.Repeat("*", frame[3]), box[2], box[3], box[4]))
	}
	return strings.Join(boxes[1:], ", ")
}

func TestEachRankHasAFlameGraph(t *testing.T) {
	const library = "/v/lib/python3.12/site-packages/torch/x.py"
	graphs := newFlameGraphs(healthy.Report(flameRun(t, 0, func(journal *stacks.Journal) {
		journal.Add(flameLane(stacks.RoleRank, 0), calledByMain("/u/a.py", "step"), stacks.Running, 3*time.Second)
		journal.Add(flameLane(stacks.RoleRank, 1), calledByMain(library, "wait"), stacks.Asleep, 2*time.Second)
		journal.Add(flameLane(stacks.RoleWorker, 1), calledByMain("/u/a.py", "read"), stacks.Disk, time.Second)
		journal.Add(flameLane(stacks.RoleSupport, 0), calledByMain(library, "launch"), stacks.Running, time.Second)
		thread := flameLane(stacks.RoleRank, 1)
		thread.Main = false
		journal.Add(thread, calledByMain(library, "idle"), stacks.Asleep, time.Second)
		journal.Add(thread, &stacks.Stack{}, stacks.Running, time.Second)
	})))
	Equal(t, "the choices", strings.Join(graphs.Choices, "; "), "all 2 ranks; rank 0; rank 1, of task 0")
	Equal(t, "all", flameBoxes(t, graphs, "all 2 ranks", mainPanel), "1 main* 5000/3000/0, 2 step* 3000/3000/0, 2 wait 2000/0/0")
	Equal(t, "rank 0", flameBoxes(t, graphs, "rank 0", mainPanel), "1 main* 3000/3000/0, 2 step* 3000/3000/0")
	Equal(t, "its workers", flameBoxes(t, graphs, "rank 0", workersPanel), "")
	Equal(t, "rank 1's", flameBoxes(t, graphs, "rank 1, of task 0", workersPanel), "1 main* 1000/0/1000, 2 read* 1000/0/1000")
	Equal(t, "its threads", flameBoxes(t, graphs, "rank 1, of task 0", threadsPanel), "1 python 1000/1000/0, 2 running 1000/1000/0")
}

func TestAPageWithoutStacksHasNoFlameGraph(t *testing.T) {
	Equal(t, "it has one", strings.Contains(asHTML(t, healthy.Report(madeup.Run(0))), "<h2>Flame graph"), false)
}

func TestAFunctionsNameNeverBecomesMarkup(t *testing.T) {
	content := asHTML(t, healthy.Report(flameRun(t, 0, func(journal *stacks.Journal) {
		journal.Add(flameLane(stacks.RoleRank, 0), calledByMain(markup, "</script>"+markup), stacks.Running, time.Second)
	})))
	Contains(t, content, "<h2>Flame graph", `\u003cplanted onload=x\u003e`)
	Equal(t, "the ends of scripts", strings.Count(content, "</script>"), 1)
	for _, raw := range []string{"<planted", `"'>`, "\x1b", "\u202e"} {
		Equal(t, fmt.Sprintf("the page has %q", raw), strings.Contains(content, raw), false)
	}
}

func TestALargeJobsFlameGraphsKeepTheRankThatIsWarnedOf(t *testing.T) {
	const tasks, ranksInTask = maxFlameRuns + 2, 4
	var runs []archive.Run
	for task := range tasks {
		runs = append(runs, flameRun(t, task, func(journal *stacks.Journal) {
			for local := range ranksInTask {
				journal.Add(flameLane(stacks.RoleRank, task*ranksInTask+local), calledByMain("/u/a.py", "step"), stacks.Running, time.Second)
			}
		}))
	}
	r := healthy.Report(runs...)
	r.Findings = []report.Finding{{Severity: "warning", Rank: tasks*ranksInTask - 1, Node: runs[tasks-1].Manifest.Node}}
	graphs := newFlameGraphs(r)
	Equal(t, "the count of choices", len(graphs.Choices), 1+maxFlameRanks)
	Equal(t, "the first", graphs.Choices[0], "128 ranks together")
	Equal(t, "the last", graphs.Choices[maxFlameRanks], "rank 135, of task 33")
	Contains(t, strings.Join(graphs.Remarks, " "), "Not drawn: 2 of 34 tasks.", "only together with the others: 64 ranks.")
}

func TestPruningKeepsTheWidestBoxesAndTheirCallers(t *testing.T) {
	var root flameNode
	for width := 1; width <= 100; width++ {
		frames := calledByMain("/u/a.py", fmt.Sprint("f", width)).Frames
		root.add(boxesOf(frames, stacks.Lane{}, stacks.Running), stacks.Running, time.Duration(width))
	}
	root.prune(4)
	main := root.sortedChildren()[0]
	Equal(t, "the caller's width", main.total, 5050)
	Equal(t, "the boxes below it", len(main.children), 2)
	Equal(t, "the narrowest", main.sortedChildren()[1].Function, "f99")
}
