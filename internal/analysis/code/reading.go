package code

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Reading is a run's recording, with what its stacks mean. It belongs to one goroutine.
type Reading struct {
	*stacks.Recording
	meanings []*meaning
	// program is the package of a wholly installed program, and script the file that a rank began in.
	program, script string
}

// meaning is what one stack says of its thread.
type meaning struct {
	Place
	wait Wait
	// innermost is nil for an empty stack.
	innermost *job.Frame
	// pooled means a loader's or a pool's worker, and inLoader that a DataLoader is fetching.
	pooled, inLoader bool
	// watcher means that the thread is named as one that only keeps watch.
	watcher bool
	// forked means that it began in the ranks' script. In a worker, that is a child of os.fork.
	forked   bool
	backward bool
	activity string
}

// Read prepares a recording for questions. It keeps the recording, and does not change it.
func Read(recording *stacks.Recording) *Reading {
	r := &Reading{Recording: recording, meanings: make([]*meaning, len(recording.Stacks))}
	// A spawned worker's stack does not show how the program was started, so that is taken from a rank's.
	seen := make([]bool, len(recording.Stacks))
	for _, span := range recording.Spans {
		for _, spent := range span.Spent {
			frames := recording.Stacks[spent.Stack]
			if seen[spent.Stack] || len(frames) == 0 || !r.isRank(spent) {
				continue
			}
			seen[spent.Stack] = true
			r.program = cmp.Or(r.program, installedProgram(frames))
			if outermost := frames[len(frames)-1]; IsOwn(outermost) {
				r.script = outermost.File
			}
		}
	}
	return r
}

// isRank reports whether the time is that of a rank's main thread.
func (r *Reading) isRank(spent stacks.Spent) bool {
	lane := &r.Lanes[spent.Lane]
	return lane.Role == stacks.RoleRank && lane.Main
}

// Place is Locate for one of the recording's stacks.
func (r *Reading) Place(stack int) Place { return r.meaningOf(stack).Place }

func (r *Reading) meaningOf(stack int) *meaning {
	if r.meanings[stack] == nil {
		r.meanings[stack] = r.interpret(Current(r.Stacks[stack]))
	}
	return r.meanings[stack]
}

func (r *Reading) interpret(frames []job.Frame) *meaning {
	if len(frames) == 0 {
		return &meaning{}
	}
	own := findOwn(frames, r.program)
	all := libraryFrames(frames)
	called := libraryFrames(frames[:own])
	m := &meaning{
		Place:     placeAt(frames, own),
		wait:      waitOf(called),
		innermost: &frames[0],
		pooled:    isPoolWorker(all),
		inLoader:  anyIs(all, pattern{"torch/utils/data/_utils/fetch.py", "fetch"}),
		forked:    frames[len(frames)-1].File == r.script,
		backward:  anyIs(called, pattern{"torch/autograd/", "backward _engine_run_backward"}),
	}
	m.watcher = slices.ContainsFunc(frames, func(frame job.Frame) bool { return namesWatcher(frame.Function) && IsOwn(frame) })
	if m.Own != nil && namesCollective(m.Own.Function) || m.Call != nil && namesCollective(m.Call.Function) {
		m.wait = ForRanks
	}
	m.activity = r.activityOf(frames, m.wait)
	return m
}
