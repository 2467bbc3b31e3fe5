package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// restFactor keeps the reading of a large job's archive to a small part of the time.
const restFactor = 10

// Options say where and how to look for a job.
type Options struct {
	Layout  archive.Layout
	Cluster string
	// Env is for squeue and srun.
	Env environ.List
	// Wait is how long Slurm, and then the nodes, get to answer. With 0, only the archive is read.
	Wait time.Duration
	// Watching means that the job is observed again and again: the step stays, and stacks are cut down to their places.
	Watching bool
}

// Observer follows one job. It belongs to one goroutine.
type Observer struct {
	options Options
	target  target
	nodes   nodes
	// archived is the job's runs as of the last reading, and the archive is not touched again before restUntil.
	archived  []Task
	restUntil time.Time
	// loaded holds the tasks whose files were read since then.
	loaded map[runKey]Task
}

// Open finds the job that arg names: an id, a step, an archive's path, or "" for the latest. The caller closes the result.
func Open(ctx context.Context, options Options, arg string) (*Observer, error) {
	o, err := inTime(ctx, func() *Observer {
		target, selection := resolve(options.Layout, options.Cluster, arg, options.Watching)
		return &Observer{target: target, archived: archivedTasks(&selection, target.id)}
	})
	if err != nil {
		// The wrappers may still answer, and hung storage is a good reason to ask them.
		id, step := oneJobOf(arg)
		o = &Observer{target: target{id: id, arg: arg, step: step, notFound: err}, restUntil: time.Now().Add(restFactor * archiveLimit)}
	}
	if _, _, isJob := archive.ParseJob(o.target.id); !isJob && len(o.archived) == 0 {
		return nil, o.target.notFound
	}
	o.options = options
	o.nodes = nodes{relay: Relay{Job: o.target.id, Wait: options.Wait, Brief: options.Watching}, env: options.Env}
	return o, nil
}

// Close ends the step in the job, if there is one.
func (o *Observer) Close() { o.nodes.close() }

// Observe returns the job's present state. It fails if nothing at all is known of the job.
func (o *Observer) Observe(ctx context.Context) (*Moment, error) {
	answers := o.ask(ctx)
	all := o.merge(answers)
	// A task that does not answer may have ended since the archive was read.
	if slices.ContainsFunc(all, isSilent) || len(answers) == 0 && o.options.Watching {
		o.reread(ctx)
		all = o.merge(answers)
	}
	if queued := o.nodes.queued.state; len(answers) == 0 && (queued == Ended || queued == Pending) {
		endAll(all)
	}
	tasks, err := o.chooseAndLoad(ctx, all)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	moment := &Moment{Job: o.target.id, Arg: o.target.arg, At: time.Now(), State: o.state(all), Tasks: tasks}
	if moment.State == Pending {
		moment.Reason = o.nodes.queued.reason
	}
	if len(all) == 0 {
		if err := o.whyNothing(moment.State); err != nil {
			return nil, err
		}
	}
	if err != nil {
		moment.Notes = append(moment.Notes, fmt.Sprintf("Only the tasks that answered are shown, as %v.", err))
	}
	moment.Notes = slices.Concat(moment.Notes, o.noteOnSilence(moment), o.target.notes, notesOnChoice(o.target.id, all, tasks))
	return moment, nil
}

func isSilent(task Task) bool { return !task.Live && !task.HasEnded() }

// ask returns the answers of the wrappers that can be reached.
func (o *Observer) ask(ctx context.Context) []*present.Task {
	o.nodes.seemsRunning = slices.ContainsFunc(o.archived, isSilent)
	isOver := o.target.isPath && !o.nodes.seemsRunning && o.nodes.step == nil
	isLocal := strings.HasPrefix(o.target.id, job.LocalCluster)
	isElsewhere := o.target.cluster != "" && !slurm.Client{Env: o.options.Env}.Serves(o.target.cluster)
	switch {
	case o.options.Wait == 0 || isOver:
		o.nodes.queued = queued{}
		return nil
	case isLocal || isElsewhere:
		return o.nodes.relay.ask(ctx)
	}
	return o.nodes.ask(ctx)
}

// merge lists the tasks that were asked for, each as it answered, or else as the archive has it.
func (o *Observer) merge(answers []*present.Task) []Task {
	var all []Task
	answered := map[runKey]bool{}
	for _, answer := range answers {
		if answer != nil && !answered[keyOf(answer)] {
			answered[keyOf(answer)] = true
			all = append(all, Task{Task: *answer, Live: true})
		}
	}
	all = append(all, where(o.archived, func(t *Task) bool { return !answered[keyOf(&t.Task)] })...)
	return where(all, o.target.includes)
}

func (o *Observer) reread(ctx context.Context) {
	began := time.Now()
	if began.Before(o.restUntil) {
		return
	}
	options := o.options
	wanted := o.target
	tasks, err := inTime(ctx, func() []Task {
		selection := options.Layout.Select([]string{wanted.arg}, options.Cluster)
		return archivedTasks(&selection, wanted.id)
	})
	if err == nil && len(tasks) > 0 {
		o.archived = tasks
		o.loaded = nil
	}
	o.restUntil = time.Now().Add(restFactor * time.Since(began))
}

// endAll is for a job that Slurm has ended or requeued, whose killed wrappers the archive may still take for living.
func endAll(tasks []Task) {
	for i := range tasks {
		if !tasks[i].HasEnded() {
			tasks[i].EndedAt = time.Now()
		}
	}
}

// chooseAndLoad returns only the tasks that answered if the archive hangs.
func (o *Observer) chooseAndLoad(ctx context.Context, all []Task) ([]Task, error) {
	began := time.Now()
	loaded := o.loaded
	watching := o.options.Watching
	tasks, err := inTime(ctx, func() []Task { return loadFiles(choose(all, hasLastStacks), loaded, watching) })
	if err != nil {
		return where(all, func(t *Task) bool { return t.Live }), err
	}
	o.loaded = map[runKey]Task{}
	for _, task := range where(tasks, func(t *Task) bool { return !t.Live }) {
		o.loaded[keyOf(&task.Task)] = task
	}
	if len(o.loaded) > len(loaded) {
		o.restUntil = o.restUntil.Add(restFactor * time.Since(began))
	}
	return tasks, nil
}

// state believes a wrapper that answers, then Slurm, and then the archive.
func (o *Observer) state(all []Task) State {
	queued := o.nodes.queued.state
	isRunning := slices.ContainsFunc(all, func(t Task) bool { return !t.HasEnded() })
	switch {
	case slices.ContainsFunc(all, func(t Task) bool { return t.Live }):
		return Running
	case !o.target.isWholeJob() && !isRunning && len(all) > 0:
		return Ended
	case queued != "":
		return queued
	case isRunning:
		return Running
	}
	return Ended
}

// whyNothing returns nil for a job that has no tasks because they have yet to begin.
func (o *Observer) whyNothing(state State) error {
	switch {
	case o.nodes.queued.isOthers:
		return fmt.Errorf("job %s is another user's", o.target.id)
	case state == Pending || state == Suspended:
		return nil
	case state == Running && o.nodes.problem != "":
		return fmt.Errorf("job %s is running, but is not in the archive, and its nodes could not be asked: %s", o.target.id, o.nodes.problem)
	case state == Running && o.target.isWholeJob():
		return nil
	case o.nodes.queued.state == Ended && o.target.isWholeJob():
		return fmt.Errorf("job %s has ended, and left no record: nothing in it ran under gpuwrap", o.target.id)
	case o.target.notFound != nil:
		return o.target.notFound
	}
	return errors.New("job " + o.target.arg + " has nothing that ran under gpuwrap")
}

// noteOnSilence says why tasks that run are shown as the archive has them.
func (o *Observer) noteOnSilence(moment *Moment) []string {
	switch {
	case moment.State != Running || o.options.Wait == 0:
		return nil
	case o.nodes.problem != "" && (len(moment.Tasks) == 0 || slices.ContainsFunc(moment.Tasks, func(t Task) bool { return !t.Live })):
		return []string{"Not every node could be asked: " + o.nodes.problem}
	case slices.ContainsFunc(moment.Tasks, isSilent):
		return []string{"A wrapper does not answer if it is stopped, is from an earlier release, or cannot be reached from here."}
	}
	return nil
}

// Follow shows one moment after another, until the job has ended, show fails or ctx ends.
func (o *Observer) Follow(ctx context.Context, show func(*Moment) error) error {
	for {
		moment, err := o.Observe(ctx)
		if err == nil {
			err = show(moment)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil || moment.State == Ended {
			return err
		}
		select {
		case <-time.After(refreshInterval(len(moment.Tasks))):
		case <-ctx.Done():
			return nil
		}
	}
}

// refreshInterval is a second, and one more for each thousand tasks.
func refreshInterval(tasks int) time.Duration {
	return min(time.Second+time.Duration(tasks)*time.Millisecond, 10*time.Second)
}
