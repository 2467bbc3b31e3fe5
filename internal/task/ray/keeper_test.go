package ray

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// executions returns lines as a worker of Ray 2.54 exports them, for tasks of 5 µs each.
func executions(first, count int) string {
	const line = `{"event_data":{"profile_events":{"component_type":"worker","events":[` +
		`{"end_time":"1798738587618444278","event_name":"task:deserialize_arguments","extra_data":"{}","start_time":"1798738587616436192"},` +
		`{"end_time":"1798738587618505000","event_name":"task:execute","extra_data":"{}","start_time":"1798738587618500000"}],` +
		`"node_ip_address":"10.0.0.1"},"task_id":"%d"},"source_type":"EXPORT_TASK"}` + "\n"
	var lines strings.Builder
	for task := range count {
		fmt.Fprintf(&lines, line, first+task)
	}
	return lines.String()
}

// exporting returns a cluster's directory, and an export file that is open as Ray has it.
func exporting(t *testing.T) (TempDir, *os.File) {
	dir := leftDir(t, map[string]string{exportFile: ""})
	file, err := os.OpenFile(dir.path(exportFile), os.O_WRONLY|os.O_APPEND, 0)
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return dir, file
}

func export(t *testing.T, file *os.File, events string) {
	t.Helper()
	_, err := file.WriteString(events)
	Must(t, err)
}

// kept returns the events in a run's directory, and the tasks that its tallies count.
func kept(t *testing.T, runDir string) (events string, work job.RayWork) {
	for _, path := range Glob(runDir, "*.log.gz") {
		events += unzip(t, path)
	}
	for _, path := range Glob(runDir, job.RayTallyFile("*")) {
		var tally job.RayTally
		Must(t, safefile.ReadJSON(path, job.Format, &tally))
		work.Add(tally.Nodes["10.0.0.1"])
	}
	return events, work
}

func TestEventsLeaveTheNodesDiskWhileRayRuns(t *testing.T) {
	dir, file := exporting(t)
	runDir := t.TempDir()
	keeper := NewKeeper(dir, runDir, 0)
	written := executions(0, 10000)
	export(t, file, written+`{"event_data":`)
	Must(t, keeper.Sweep())
	events, work := kept(t, runDir)
	Equal(t, "the whole lines are kept", events == written, true)
	Equal(t, "the work", work, job.RayWork{Tasks: 10000, Time: 50 * time.Millisecond})
	Equal(t, "at most 64 KiB stay with Ray", keeper.backlog() <= 64*units.KiB, true)
}

func TestEachEventIsTakenOnceWhoeverSweeps(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	dir, file := exporting(t)
	runDir := t.TempDir()
	keepers := []*Keeper{NewKeeper(dir, runDir, 0), NewKeeper(dir, runDir, 0)}
	written := executions(0, 500)
	for rest := written; rest != ""; {
		cut := min(random.IntN(9000), len(rest))
		export(t, file, rest[:cut])
		rest = rest[cut:]
		if rest != "" {
			Must(t, keepers[random.IntN(2)].Sweep())
		}
	}
	Must(t, dir.Salvage(runDir))
	events, work := kept(t, runDir)
	Equal(t, "tasks", work.Tasks, 500)
	Equal(t, "bytes", len(events), len(written))
	for line := range strings.Lines(written) {
		Equal(t, "copies of an event", strings.Count(events, line), 1)
	}
}

func TestEventsPastTheLimitAreOnlyCounted(t *testing.T) {
	dir, file := exporting(t)
	runDir := t.TempDir()
	keeper := NewKeeper(dir, runDir, 2000)
	early := executions(0, 10)
	late := executions(10, 3000)
	for _, events := range []string{early, late} {
		export(t, file, events)
		Must(t, keeper.Sweep())
	}
	Must(t, dir.Remove(runDir, false))
	events, work := kept(t, runDir)
	Equal(t, "the events", events, early)
	Equal(t, "tasks", work.Tasks, 3010)
	Equal(t, "dropped bytes", keeper.Dropped(), int64(len(late)))
}

func TestEventsThatCannotBeSavedAreBoundedToo(t *testing.T) {
	dir, file := exporting(t)
	keeper := NewKeeper(dir, filepath.Join(t.TempDir(), "absent"), 256*units.KiB)
	export(t, file, executions(0, 10))
	Fails(t, keeper.Sweep(), "task events stay in")
	Equal(t, "bytes dropped below the limit", keeper.Dropped(), 0)
	export(t, file, executions(10, 3000))
	Fails(t, keeper.Sweep(), "task events stay in")
	Equal(t, "the backlog is within the limit", keeper.backlog() <= 256*units.KiB, true)
}

func TestRotatedFilesAreEmptiedAndTheirLinksRemoved(t *testing.T) {
	dir, file := exporting(t)
	keeper := NewKeeper(dir, t.TempDir(), 0)
	export(t, file, executions(0, 10))
	rotated := file.Name() + ".1"
	Must(t, os.Rename(file.Name(), rotated))
	Must(t, keeper.Sweep())
	Equal(t, "the rotated file", Content(t, rotated), "")
	Must(t, os.Remove(rotated))
	Must(t, keeper.Sweep())
	Equal(t, "links", len(Glob(dir.path(keptDir), "*")), 0)
	Equal(t, "tasks", keeper.tally.Nodes["10.0.0.1"].Tasks, 10)
}

func TestANodeWithoutTasksLeavesATally(t *testing.T) {
	dir, _ := exporting(t)
	runDir := t.TempDir()
	Must(t, NewKeeper(dir, runDir, 0).Finish())
	Must(t, NewKeeper(leftDir(t, nil), runDir, 0).Finish())
	Equal(t, "tallies, of a node with Ray and one without", len(Glob(runDir, job.RayTallyFile("*"))), 1)
}

func TestDamagedEventsAreNeverCountedTwice(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range Rounds(5000) {
		line := []byte(executions(0, 1))
		line[random.IntN(len(line))] = `{}[]",: x`[random.IntN(9)]
		tally := job.RayTally{Nodes: map[string]job.RayWork{}}
		countTasks(line[:random.IntN(len(line)+1)], &tally)
		for _, work := range tally.Nodes {
			Equal(t, "tasks in "+string(line), work.Tasks, 1)
		}
	}
}

func TestTheCopyOfTheLogsHasEachOnesEnd(t *testing.T) {
	logs := map[string]string{}
	for worker := range 16 {
		logs[fmt.Sprint(logsDir, "/worker", worker, ".out")] = strings.Repeat("x", int(1200*units.KiB)) + "the end"
	}
	runDir := t.TempDir()
	Must(t, leftDir(t, logs).CopyLogs(runDir))
	packed := unzip(t, filepath.Join(runDir, LogsFile))
	Equal(t, "ends", strings.Count(packed, "the end"), 16)
	Equal(t, "it is within its bound, but for tar's headers", int64(len(packed)) <= copiedInTotal+16*units.KiB, true)
}
