package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// writeHostileStacks has a run spend a second in a function with a hostile name, and three within a library.
func writeHostileStacks(t *testing.T, runDir string) {
	const library = "/v/lib/python3.12/site-packages/torch/x.py"
	main := job.Frame{File: "/u/a.py", Line: 9, Function: "main"}
	named := stacks.NewStack([]job.Frame{{File: "/u/<b>.py", Line: 2, Function: hostile}, main})
	within := stacks.NewStack([]job.Frame{{File: library, Line: 5, Function: "inside"}, {File: library, Line: 1, Function: "called"}, main})
	var journal stacks.Journal
	lane := stacks.Lane{Role: stacks.RoleRank, PID: 1, Program: "python", Main: true}
	journal.Add(lane, named, stacks.Disk, time.Second)
	journal.Add(lane, within, stacks.Running, 3*time.Second)
	journal.CloseSpan(time.Now().Add(-4*time.Second), time.Now())
	Must(t, journal.Flush(filepath.Join(runDir, job.StacksFile), &stacks.Copy{}))
}

func TestTheFlameGraphShowsEachRankAndZooms(t *testing.T) {
	u := newUser(t)
	Must(t, WriteJob(u.path("job"), "train", 2, Capture(t, "train/healthy.sqlite")))
	writeHostileStacks(t, Glob(u.path("job/runs/*"))[1])
	u.gpuwrap("report job").Exits(0)
	b := OpenBrowser(t, "file://"+u.path("job/report.html"))
	const boxes = "[...document.querySelectorAll('#flames figure:not([hidden]) button')]"
	shown := func() string {
		return b.Eval(boxes + ".map(box => box.className + ' ' + box.style.width + ' ' + box.textContent.slice(0, 22)).join('; ')")
	}
	Equal(t, "the choices", b.Eval("[...document.querySelectorAll('#flames option')].map(o => o.text).join('; ')"), "all 2 ranks; rank 0; rank 1")
	Contains(t, shown(), "train.py:31 in forward", "<b>.py:2 in </td>")

	b.Eval("{ const choice = document.querySelector('#flames select'); choice.selectedIndex = 2; choice.dispatchEvent(new Event('change')) }")
	const folded = "remark 100% all, 4 s; own 100% a.py:9 in main; own 25% <b>.py:2 in </td><scri; library 75% x.py:1 in called"
	Equal(t, "rank 1", shown(), folded)
	b.Eval("document.querySelector('#flames input').click()")
	Equal(t, "every frame", shown(), folded+"; library 75% x.py:5 in inside")

	b.Eval(boxes + "[2].click()")
	Equal(t, "the zoom", shown(), "remark caller 100% all, 4 s; own caller 100% a.py:9 in main; own 100% <b>.py:2 in </td><scri")
	b.Eval(boxes + "[2].dispatchEvent(new Event('mouseenter'))")
	Contains(t, b.Eval("document.querySelector('#flames .detail').textContent"),
		"<script>document.title='run'</script>", "1,000 ms, or 25% of this graph", "waiting for disk 100%")
	Equal(t, "planted elements", b.Eval("document.querySelectorAll('[onerror], #flames b, #flames script').length"), "0")
	Equal(t, "complaints", fmt.Sprint(b.Complaints), "[]")
}
