package measure

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Stacks is what the wrapper has seen of a run. The zero value is nothing.
type Stacks struct {
	// Recording has its Samples.
	Recording *stacks.Recording
	// Processes says which rank a pid in the trace is.
	Processes []job.GPUProcess
}

// Lines says where a worker's code was in its steady state. A part is nil if its category cost too little to matter.
type Lines struct {
	// HostWork and Launch are from the looks that found the GPU idle in that category.
	HostWork *code.Blame `json:"host_work,omitempty"`
	Launch   *code.Blame `json:"launch,omitempty"`
	// Sync and Alloc are from the looks that fell inside such calls. Their gaps follow the call, when the code has moved on.
	Sync  *code.Blame `json:"sync,omitempty"`
	Alloc *code.Blame `json:"alloc,omitempty"`
	// AwaitedRanks means that the stacks showed waits for other ranks, which the account has as IdleMessage.
	AwaitedRanks bool `json:"awaited_ranks,omitempty"`
}

// join brings a run's samples and a trace's account together.
type join struct {
	epoch   int64
	reading *code.Reading
	// ranks and looks are by the pid that the sweep knows a process by.
	ranks  map[int]code.Rank
	looks  map[int]*looks
	python *pythonStacks
}

func newJoin(sampled Stacks, counted *collector, epoch int64) *join {
	j := &join{epoch: epoch, ranks: map[int]code.Rank{}, looks: map[int]*looks{}}
	if len(counted.python.texts) > 0 {
		j.python = newPythonStacks(&counted.python, epoch)
		j.looks[0] = newLooks(slices.Clone(j.python.times))
		return j
	}
	if sampled.Recording == nil {
		return j
	}
	j.reading = code.Read(sampled.Recording)
	pids := map[int]bool{}
	for key := range counted.workers {
		pids[key.pid] = true
	}
	for pid := range pids {
		rank, found := j.reading.FindRank(pid, rankOf(pid, sampled.Processes), len(pids) == 1)
		if !found {
			continue
		}
		var times []int64
		for _, sample := range j.reading.Samples {
			if rank.Owns(sample.Spent) {
				times = append(times, sample.At-epoch)
			}
		}
		j.ranks[pid] = rank
		j.looks[pid] = newLooks(times)
	}
	return j
}

func rankOf(pid int, processes []job.GPUProcess) *int {
	for _, process := range processes {
		if process.PID == pid && process.Rank != nil {
			return process.Rank
		}
	}
	return nil
}

// finish gives the summary's workers their lines, once the sweeps are done.
func (j *join) finish(summary *Summary, sweeps map[workerKey]*sweep) {
	if j.python != nil {
		j.reading = code.Read(j.python.finish())
		j.ranks[0] = code.Rank{Reading: j.reading}
		summary.Code = new(j.reading.Profile())
	}
	for i := range summary.Workers {
		worker := &summary.Workers[i]
		rank, found := j.ranks[worker.PID]
		if !found || worker.Steady == nil {
			continue
		}
		looked := j.steadyLooks(rank, sweeps[workerKey{worker.PID, worker.Device}])
		if len(looked) > 0 {
			worker.Lines = linesOf(rank, looked, worker.Steady)
		}
	}
}

// look is one sample, with what the trace says of its moment.
type look struct {
	stacks.Spent
	category Category
	call     lookedCall
}

func (j *join) steadyLooks(rank code.Rank, w *sweep) (looked []look) {
	for _, sample := range j.reading.Samples {
		at := sample.At - j.epoch
		isSteady := slices.ContainsFunc(w.phases.steadyTimes, func(stretch [2]int64) bool { return stretch[0] <= at && at < stretch[1] })
		if !isSteady || !rank.Owns(sample.Spent) {
			continue
		}
		if i, found := slices.BinarySearch(w.host.looks.times, at); found {
			looked = append(looked, look{sample.Spent, w.idleLooks.categories[i], w.host.looks.calls[i]})
		}
	}
	return looked
}

func linesOf(rank code.Rank, looked []look, steady *Account) *Lines {
	around := spentOf(looked, func(look) bool { return true })
	blame := func(category Category, moments []stacks.Spent) *code.Blame {
		// No finding rests on less than a twentieth of the time.
		if 20*steady.Times[category] < steady.Times.Sum() {
			return nil
		}
		found := rank.Blame(moments, around)
		found.Samples = countMain(rank, moments)
		return &found
	}
	lines := &Lines{}
	hostWork := spentOf(looked, func(l look) bool { return l.category == IdleHostWork })
	hostWork, lines.AwaitedRanks = separateRankWaits(rank, hostWork, steady)
	lines.HostWork = blame(IdleHostWork, hostWork)
	lines.Launch = blame(IdleLaunch, spentOf(looked, func(l look) bool { return l.category == IdleLaunch }))
	lines.Sync = blame(IdleSync, insideCalls(rank, looked, syncing))
	lines.Alloc = blame(IdleAlloc, insideCalls(rank, looked, allocating))
	return lines
}

func spentOf(looked []look, wanted func(look) bool) (spent []stacks.Spent) {
	for _, l := range looked {
		if wanted(l) {
			spent = append(spent, l.Spent)
		}
	}
	return spent
}

func countMain(rank code.Rank, all []stacks.Spent) (count int) {
	for _, spent := range all {
		if rank.IsMain(spent) {
			count++
		}
	}
	return count
}

// separateRankWaits finds communication that the host does with no range around it, as gloo's is. The trace alone takes it for
// host work, and so cannot tell a late rank from those that wait for it. It moves that time to IdleMessage, and returns the other looks.
func separateRankWaits(rank code.Rank, hostWork []stacks.Spent, steady *Account) (rest []stacks.Spent, found bool) {
	const leastLooks = 5
	// Where the trace has the collectives, a backward pass that sleeps is only waiting for autograd's own thread.
	inBackwardToo := steady.Collectives == 0 && rank.IsDistributed()
	hasThreads := rank.HasThreads(hostWork)
	rest = slices.DeleteFunc(slices.Clone(hostWork), func(spent stacks.Spent) bool {
		return rank.IsMain(spent) && rank.AwaitsRanks(spent, inBackwardToo, hasThreads)
	})
	waits := len(hostWork) - len(rest)
	if waits < leastLooks {
		return rest, false
	}
	steady.move(IdleHostWork, IdleMessage, float64(waits)/float64(countMain(rank, hostWork)))
	return rest, true
}

// insideCalls returns the looks that fell inside calls of a class, at the lines that make such calls.
func insideCalls(rank code.Rank, looked []look, class class) (inside []stacks.Spent) {
	// A look takes time, and can be dated to a short call next to the line that it found. A line that
	// makes the calls is inside them for most of its time, or at least far more often than the other lines are.
	type counts struct{ inside, all int }
	byLine := map[job.Frame]counts{}
	var whole counts
	lineOf := func(l look) (line job.Frame) {
		if own := rank.Place(l.Stack).Own; own != nil {
			line = *own
		}
		return line
	}
	for _, l := range looked {
		line := byLine[lineOf(l)]
		hit := 0
		if l.call.class == class {
			hit = 1
		}
		byLine[lineOf(l)] = counts{line.inside + hit, line.all + 1}
		if rank.IsMain(l.Spent) {
			whole = counts{whole.inside + hit, whole.all + 1}
		}
	}
	for _, l := range looked {
		line := byLine[lineOf(l)]
		others := counts{whole.inside - line.inside, whole.all - line.all}
		makesTheCalls := 2*line.inside >= line.all || line.inside >= 3 && line.inside*others.all >= 2*others.inside*line.all
		if l.call.class != class || !makesTheCalls && rank.IsMain(l.Spent) {
			continue
		}
		// The GPU idles once for each synchronisation. So a long one, which many looks fall in, counts no more than a brief one.
		if class == syncing && l.call.length > longGap {
			l.Time = time.Duration(float64(l.Time) * float64(longGap) / float64(l.call.length))
		}
		inside = append(inside, l.Spent)
	}
	return inside
}
