package archive

import (
	"context"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// jobsPerQuestion keeps a command line short.
	jobsPerQuestion = 1000
	// recordSlack allows for the clocks of a node and the controller, and for a step that starts as its job is being ended.
	recordSlack = time.Minute
	// A job that is COMPLETING hides its final state, usually for a moment. It is asked about this often again.
	completingRetries = 4
	completingPause   = 300 * time.Millisecond
)

// Scheduler is a slurm.Client.
type Scheduler interface {
	Serves(cluster string) bool
	Accounting(ctx context.Context, jobs ...string) ([]slurm.Record, error)
	Queue(ctx context.Context, jobs ...string) ([]slurm.Record, error)
}

// ByJob yields the runs of each job, which must be next to each other, with the position of the first.
func ByJob(runs []Run) iter.Seq2[int, []Run] {
	return func(yield func(int, []Run) bool) {
		for first := 0; first < len(runs); {
			id := runs[first].JobID()
			end := first + 1
			for end < len(runs) && runs[end].JobID() == id {
				end++
			}
			if !yield(first, runs[first:end]) {
				return
			}
			first = end
		}
	}
}

// Outcomes finds out from Slurm how jobs have ended. It does not ask again after a command has failed.
type Outcomes struct {
	Scheduler Scheduler
	// Pause is time.Sleep.
	Pause func(time.Duration)

	served                map[string]bool
	noAccounting, noQueue bool
}

// question is about one attempt of a job. It holds the runs that were cut short.
type question []Run

// Add sets Manifest.Outcome in the runs that something outside may have ended. No other job is asked about.
// An answer is kept in the owner's archive. If Slurm is absent, down or has forgotten, the Outcome stays nil.
func (o *Outcomes) Add(ctx context.Context, all ...*Contents) {
	open := map[string]question{}
	for _, contents := range all {
		for _, runs := range ByJob(contents.Runs) {
			asked := contents.cutShort(runs)
			if len(asked) > 0 && !asked.recall() && o.serves(asked[0].Manifest.Cluster) {
				open[asked[0].Manifest.Job] = asked
			}
		}
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(open)), jobsPerQuestion) {
		o.ask(ctx, ids, open)
	}
}

func (o *Outcomes) serves(cluster string) bool {
	if _, isKnown := o.served[cluster]; !isKnown {
		if o.served == nil {
			o.served = map[string]bool{}
		}
		o.served[cluster] = cluster != job.LocalCluster && o.Scheduler.Serves(cluster)
	}
	return o.served[cluster]
}

func (c *Contents) cutShort(runs []Run) (asked question) {
	for _, run := range runs {
		if run.Manifest.Attempt != runs[len(runs)-1].Manifest.Attempt || !run.WasCutShort() {
			continue
		}
		// A wrapper that was killed on another node seems to run for a while. Only Slurm can say better, and only if asked.
		if c.State(run) != Running || run.Termination != nil || isUnsure(run) {
			asked = append(asked, run)
		}
	}
	return asked
}

func (o *Outcomes) ask(ctx context.Context, ids []string, open map[string]question) {
	if !o.noAccounting {
		records, err := o.Scheduler.Accounting(ctx, ids...)
		o.noAccounting = err != nil
		ids = answer(ids, records, open)
	}
	for try := 0; len(ids) > 0 && !o.noQueue && try <= completingRetries; try++ {
		if try > 0 {
			o.Pause(completingPause)
		}
		records, err := o.Scheduler.Queue(ctx, ids...)
		o.noQueue = err != nil
		ids = slices.DeleteFunc(answer(ids, records, open), func(id string) bool {
			return !slices.ContainsFunc(records, func(r slurm.Record) bool { return r.ID == id && r.State == slurm.Completing })
		})
	}
}

// answer settles the questions that it can, and returns the ids of the others.
func answer(ids []string, records []slurm.Record, open map[string]question) []string {
	byID := map[string][]slurm.Record{}
	for _, record := range records {
		byID[record.ID] = append(byID[record.ID], record)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return open[id].settle(byID[id]) })
}

// settle takes the latest record that can be this attempt's. Slurm reuses ids, and a requeued job has a record for each attempt.
func (q question) settle(records []slurm.Record) bool {
	var outcome job.Outcome
	var closest time.Time
	isFinal := false
	for _, record := range records {
		switch {
		case record.Step != "":
			isStep := func(run Run) bool { return run.IsInStep(record.Step) && covers(record, run) }
			if record.State == slurm.Timeout && slices.ContainsFunc(q, isStep) {
				outcome.TimedOutSteps = append(outcome.TimedOutSteps, record.Step)
			}
		case q.isAbout(record) && (closest.IsZero() || !record.Start.After(q[0].StartedAt)):
			closest = record.Start
			isFinal = record.HasEnded()
			outcome.State = record.State
			outcome.EndedAt = time.Time{}
			if isFinal {
				outcome.EndedAt = record.End
			}
			if record.TimeLimit > 0 {
				outcome.LimitAt = record.Start.Add(record.TimeLimit)
			}
		}
	}
	if closest.IsZero() {
		return false
	}
	outcome.Format = job.Format
	q.set(&outcome)
	if isFinal && q[0].IsOwn() {
		_ = safefile.WriteJSON(q.file(), outcome) // without it, Slurm is asked again
	}
	return isFinal
}

func (q question) isAbout(record slurm.Record) bool {
	return record.UID == q[0].Manifest.UID && covers(record, q[0])
}

// covers reports whether a run began within the time of a job or a step.
func covers(record slurm.Record, run Run) bool {
	hadBegun := !record.Start.IsZero() && record.Start.Before(run.StartedAt.Add(recordSlack))
	hadEnded := record.HasEnded() && !record.End.IsZero() && record.End.Before(run.StartedAt.Add(-recordSlack))
	return hadBegun && !hadEnded && record.State != slurm.Pending
}

func (q question) file() string { return filepath.Join(q[0].Dir, job.OutcomeFile) }

func (q question) recall() bool {
	var outcome job.Outcome
	if safefile.ReadJSON(q.file(), job.Format, &outcome) != nil {
		return false
	}
	q.set(&outcome)
	return true
}

func (q question) set(outcome *job.Outcome) {
	for _, run := range q {
		run.Manifest.Outcome = outcome
		if run.ByNode {
			correctExit(run.Run, outcome.State)
		}
	}
}
