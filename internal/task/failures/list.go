package failures

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	maxFailures = 32
	// oneCollapse is how long it takes one failure to bring down the rest of a task.
	oneCollapse = time.Minute
)

// list holds one failure for each process, in order of time.
type list []job.Failure

// take removes a process's failure, and returns it.
func (l *list) take(pid int) (job.Failure, bool) {
	at := slices.IndexFunc(*l, func(f job.Failure) bool { return f.PID == pid })
	if at < 0 {
		return job.Failure{}, false
	}
	failure := (*l)[at]
	*l = slices.Delete(*l, at, at+1)
	return failure, true
}

// addNote records what a Python has told of itself.
func (l *list) addNote(told job.Failure) {
	earlier, isKnown := l.take(told.PID)
	// A child of multiprocessing, or a hook, passes the status of its failure on with a further sys.exit.
	passesOn := told.Exited && told.At.Sub(earlier.At) < oneCollapse && (!earlier.Exited || earlier.Code == told.Code)
	if isKnown && passesOn && (earlier.Exception != "" || told.Exception == "") && earlier.SeenAt.IsZero() {
		earlier.Code = told.Code
		told = earlier
	}
	l.insert(told)
}

// addDeath records how a process has ended. That confirms its note, or shows that it went on after it.
func (l *list) addDeath(death job.Failure) {
	told, isKnown := l.take(death.PID)
	// After an exception, a process may still crash or be killed on its way out.
	if isKnown && (told.Code == death.Code || told.Exception != "" && !told.Exited) {
		told.Code = death.Code
		told.Signal = cmp.Or(told.Signal, death.Signal)
		told.Rank = cmp.Or(told.Rank, death.Rank)
		told.Command = told.Command || death.Command
		death = told
	}
	if death.Code != 0 {
		l.insert(death)
	}
}

func (l *list) insert(failure job.Failure) {
	*l = append(*l, failure)
	slices.SortStableFunc(*l, func(a, b job.Failure) int { return a.At.Compare(b.At) })
	if len(*l) > maxFailures {
		at := l.leastTelling()
		*l = slices.Delete(*l, at, at+1)
	}
}

// leastTelling picks a failure that the task has survived, or else the last that repeats an earlier one.
func (l *list) leastTelling() int {
	all := *l
	if all[len(all)-1].At.Sub(all[0].At) > oneCollapse {
		return 0
	}
	for at, failure := range slices.Backward(all) {
		isAlike := func(f job.Failure) bool { return f.Exception == failure.Exception && f.Code == failure.Code }
		if !failure.Command && slices.ContainsFunc(all[:at], isAlike) {
			return at
		}
	}
	return len(all) / 2
}
