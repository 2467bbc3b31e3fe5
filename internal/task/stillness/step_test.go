package stillness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// recordOf stores the record of a task that is in the given state.
func recordOf(t *testing.T, archive, step string, task, tasks int, state string) *job.Run {
	run := &job.Run{Format: job.Format, Archive: archive, Step: step, Task: task, Tasks: tasks, Invocation: "a", UpdatedAt: start}
	run.Manifest.Job = "7"
	waiting := job.StillRank{Rank: task, Wait: job.WaitCollective, Where: new(own("step", 1))}
	run.Hang = &job.Hang{Since: start.Add(time.Duration(task) * time.Second), Overdue: true, Ranks: []job.StillRank{waiting}}
	switch state {
	case "absent":
		return nil
	case "works":
		run.Hang = nil
	case "pauses":
		run.Hang.Overdue = false
	case "resumed":
		run.Hang.ClearedAt = start
	case "stuck":
		run.Hang.Ranks[0] = job.StillRank{Rank: task, Wait: job.WaitLock, Where: new(own("load", 2))}
	case "exited":
		run.Exit = &job.Exit{}
	case "silent":
		run.UpdatedAt = start.Add(-time.Hour)
	case "ended":
		run.Exit = &job.Exit{}
		run.Hang.Ended = true
		run.Hang.Verdict = hangs.Judge(run.Hang.Ranks)
	}
	dir := filepath.Join(archive, job.RunsDir, run.DirName())
	Must(t, os.MkdirAll(dir, 0o700))
	Must(t, safefile.WriteJSON(filepath.Join(dir, job.RunFile), run))
	return run
}

func TestAStepIsHungOnlyIfAllItsTasksAre(t *testing.T) {
	for _, c := range []struct {
		tasks, otherStep string
		asker            int
		want             string
	}{
		{"waits stuck waits", "absent", 0, "judge: rank 1 stays"},
		{"waits stuck waits", "absent", 1, "listener: none"},
		{"waits works", "absent", 0, "judge: none"},
		{"waits pauses", "absent", 0, "judge: none"},
		{"waits resumed", "absent", 0, "judge: none"},
		{"waits absent", "absent", 0, "listener: none"},
		{"works stuck", "absent", 1, "listener: none"},
		{"exited waits waits", "absent", 1, "judge: rank 0 has exited"},
		{"waits silent", "absent", 0, "judge: rank 1 has exited"},
		{"ended waits", "absent", 1, "listener: rank 0 stays"},
		{"waits waits", "works", 0, "judge: none"},
		{"waits waits", "pauses", 0, "judge: none"},
		{"waits waits", "stuck", 0, "judge: all 2 ranks wait"},
		{"waits waits", "exited", 0, "judge: all 2 ranks wait"},
		{"stuck waits", "works", 0, "judge: rank 0 stays"},
	} {
		t.Run(fmt.Sprint(c.tasks, " beside ", c.otherStep, " to ", c.asker), func(t *testing.T) {
			archive := t.TempDir()
			states := strings.Fields(c.tasks)
			var runs []*job.Run
			for task, state := range states {
				runs = append(runs, recordOf(t, archive, "1", task, len(states), state))
			}
			recordOf(t, archive, "10", 1, 2, c.otherStep)
			opinion := Consult(runs[c.asker], start)
			said := "none"
			if opinion.Verdict != nil {
				said = hangs.Describe(opinion.Verdict)
			}
			Contains(t, map[bool]string{true: "judge: ", false: "listener: "}[opinion.IsJudge]+said, c.want)
		})
	}
}

func TestAHangBeginsWhenItsLastTaskStops(t *testing.T) {
	archive := t.TempDir()
	judge := recordOf(t, archive, "0", 0, 2, "waits")
	last := recordOf(t, archive, "0", 1, 2, "stuck")
	Equal(t, "its start", Consult(judge, start).Verdict.Since, last.Hang.Since)
}
