package archive

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// scriptedSlurm has no accounting unless it is given records for that. Each question to its queue takes the next answer.
type scriptedSlurm struct {
	accounting []slurm.Record
	queue      [][]slurm.Record
	asked      []string
}

func (s *scriptedSlurm) Serves(cluster string) bool { return cluster == "here" }

func (s *scriptedSlurm) Accounting(_ context.Context, jobs ...string) ([]slurm.Record, error) {
	s.asked = append(s.asked, "sacct "+strings.Join(jobs, ","))
	if s.accounting == nil {
		return nil, errors.New("disabled")
	}
	return s.accounting, nil
}

func (s *scriptedSlurm) Queue(_ context.Context, jobs ...string) (records []slurm.Record, _ error) {
	s.asked = append(s.asked, "squeue "+strings.Join(jobs, ","))
	if len(s.queue) == 0 {
		return nil, errors.New("down")
	}
	records = s.queue[0]
	s.queue = s.queue[1:]
	return records, nil
}

func (s *scriptedSlurm) tell(runs ...Run) {
	outcomes := Outcomes{Scheduler: s, Pause: func(time.Duration) {}}
	outcomes.Add(context.Background(), &Contents{Runs: runs})
}

var outcomeStart = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

func runEndedWith(t *testing.T, id, cluster string, code int) Run {
	run := Run{Dir: t.TempDir(), Run: &job.Run{
		Manifest: job.Manifest{Job: id, Cluster: cluster, UID: 1000}, Step: "0", StartedAt: outcomeStart,
		Exit: &job.Exit{Code: code, At: outcomeStart.Add(time.Hour)}, Finished: true,
	}}
	WriteFile(t, filepath.Join(run.Dir, job.RunFile), "")
	return run
}

func recordOf7(state string, start, end time.Duration) slurm.Record {
	return slurm.Record{ID: "7", UID: 1000, State: state, Start: outcomeStart.Add(start), End: outcomeStart.Add(end)}
}

func TestWhichOfSlurmsRecordsIsTheRuns(t *testing.T) {
	const hour = time.Hour
	othersJob := recordOf7(slurm.Cancelled, 0, hour)
	othersJob.UID = 1001
	for _, c := range []struct {
		name  string
		slurm scriptedSlurm
		want  string
	}{
		{"from accounting", scriptedSlurm{accounting: []slurm.Record{recordOf7(slurm.Timeout, 0, hour)}}, slurm.Timeout},
		{"from the queue", scriptedSlurm{queue: [][]slurm.Record{{recordOf7(slurm.Cancelled, 0, hour)}}}, slurm.Cancelled},
		{"once it has completed", scriptedSlurm{queue: [][]slurm.Record{
			{recordOf7(slurm.Completing, 0, hour)}, {recordOf7(slurm.Cancelled, 0, hour)},
		}}, slurm.Cancelled},
		{"among three attempts", scriptedSlurm{accounting: []slurm.Record{
			recordOf7(slurm.NodeFail, -hour, -time.Second), recordOf7(slurm.Preempted, 0, hour), recordOf7(slurm.Completed, 2*hour, 3*hour),
		}}, slurm.Preempted},
		{"an earlier job with the id", scriptedSlurm{accounting: []slurm.Record{recordOf7(slurm.Timeout, -2*hour, -hour)}}, ""},
		{"a later job with the id", scriptedSlurm{accounting: []slurm.Record{recordOf7(slurm.Timeout, 2*hour, 3*hour)}}, ""},
		{"another user's job", scriptedSlurm{accounting: []slurm.Record{othersJob}}, ""},
		{"no answer", scriptedSlurm{}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := runEndedWith(t, "7", "here", 143)
			c.slurm.tell(run)
			var state string
			if run.Manifest.Outcome != nil {
				state = run.Manifest.Outcome.State
			}
			Equal(t, "the state", state, c.want)
		})
	}
}

func TestSlurmIsAskedOnceAndOnlyAboutJobsThatNeedIt(t *testing.T) {
	var scheduler scriptedSlurm
	scheduler.tell(runEndedWith(t, "1", "here", 0), runEndedWith(t, "2", "here", 1), runEndedWith(t, "3", "here", 143),
		runEndedWith(t, "4", "there", 143), runEndedWith(t, "5", "here", 137))
	Equal(t, "the questions", strings.Join(scheduler.asked, "; "), "sacct 3,5; squeue 3,5")
}

func TestSlurmsAnswerIsRemembered(t *testing.T) {
	run := runEndedWith(t, "7", "here", 143)
	step := recordOf7(slurm.Timeout, 0, time.Hour)
	step.Step = "0"
	first := scriptedSlurm{accounting: []slurm.Record{recordOf7(slurm.Failed, 0, time.Hour), step}}
	first.tell(run)
	run.Manifest.Outcome = nil
	var later scriptedSlurm
	later.tell(run)
	Equal(t, "later questions", len(later.asked), 0)
	Equal(t, "the steps that timed out", strings.Join(run.Manifest.Outcome.TimedOutSteps, ","), "0")
}
