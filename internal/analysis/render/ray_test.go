package render

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func rayAddress(task int) string { return fmt.Sprint("10.0.0.", task) }

// rayRun has a tally for each count, of tasks that took a second each.
func rayRun(t *testing.T, task int, counts ...int64) archive.Run {
	run := madeup.Run(task)
	run.Dir = t.TempDir()
	run.Ray = &job.Ray{IP: rayAddress(task)}
	for i, count := range counts {
		work := job.RayWork{Tasks: count, Time: time.Duration(count) * time.Second}
		tally := job.RayTally{Format: job.Format, Nodes: map[string]job.RayWork{rayAddress(task): work}, DroppedBytes: int64(i) * 2048}
		Must(t, safefile.WriteJSON(filepath.Join(run.Dir, job.RayTallyFile(fmt.Sprint(i))), tally))
	}
	return run
}

func TestEachFormSaysHowRaysTasksSpread(t *testing.T) {
	r := healthy.Report(rayRun(t, 0, 20, 10), rayRun(t, 1, 10), rayRun(t, 2, 0), rayRun(t, 3))
	const remark = "40 tasks on 4 nodes, from 0 to 30 on each. 1 node finished none."
	Contains(t, oneLine(asText(t, r, false)), "Ray's tasks by node NODE TASKS SHARE", "n0 30 75% 30.0 s", "n2 0 0%", "n3 unknown", remark, "lacks 2.00 KiB")
	var page strings.Builder
	Must(t, HTML(&page, r))
	Contains(t, page.String(), `<table id="ray">`, remark)
	encoded, err := json.Marshal(r)
	Must(t, err)
	Contains(t, string(encoded), `"ray_nodes":[`, `"node":"n0","tasks":30,"share":0.75,"task_ns":30000000000`, `"node":"n3","tasks":null`)
}

func TestRaysTasksAreUnknownWithoutItsEvents(t *testing.T) {
	printed := oneLine(asText(t, healthy.Report(rayRun(t, 0), rayRun(t, 1)), false))
	Contains(t, printed, "NODE TASKS CPU TIME CPU SHARE n0 unknown 4h00m 50%", "counted under --ray-events")
}

func TestAKilledRayNodesCountIsALowerBound(t *testing.T) {
	killed := rayRun(t, 1, 10)
	killed.Exit = nil
	Contains(t, oneLine(asText(t, healthy.Report(rayRun(t, 0, 30), killed), false)), "n1 at least 10")
}

func TestAnOwnScriptsStepsAreOneCluster(t *testing.T) {
	var runs []archive.Run
	for i, after := range []time.Duration{0, time.Second, 48 * time.Hour} {
		run := rayRun(t, i, 20)
		run.Ray = &job.Ray{TempDir: "/tmp/ray-gw12345678"}
		run.Step = fmt.Sprint(i)
		run.StartedAt = run.StartedAt.Add(after)
		run.Exit.At = run.Exit.At.Add(after)
		runs = append(runs, run)
	}
	var shares []float64
	for _, node := range healthy.Report(runs...).RayNodes {
		shares = append(shares, *node.Share)
	}
	Equal(t, "the shares of two steps together, and of a later one", fmt.Sprint(shares), "[0.5 0.5 1]")
}

func TestTasksOnOneNodeShareARowOfRays(t *testing.T) {
	second := rayRun(t, 1, 10)
	second.Manifest.Node = "n0"
	nodes := healthy.Report(rayRun(t, 0, 30), second).RayNodes
	Equal(t, "rows", len(nodes), 1)
	Equal(t, "tasks", *nodes[0].Tasks, 40)
}
