package measure

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// A layer has fewer kernels than manyKernels, and a step seldom fewer than someKernels.
	someKernels = 16
	manyKernels = 64
	// loggingKernels is what logging adds to a step, however small that is.
	loggingKernels = 3
	// mostLayers and longestPass are more than one pass through a model takes.
	mostLayers  = 160
	longestPass = int64(3 * time.Second)
)

// rhythm is a rate at which something recurs in the steady state: each layer, each step, or every so many steps.
type rhythm struct {
	// usual is the kernels from one occurrence to the next as a rule, and spacing on average.
	// A layer's spacing is the larger, as it includes a share of the rest of the step.
	usual, spacing float64
	// period is the mean time from one to the next, and regularity the share that came at the usual distance.
	period, regularity float64
	// from and to bound its beats. kernels is how many the steady state would have, if all of it were like that time.
	from, to int64
	kernels  float64
	// support counts the names and pairs of names that recur at this rate.
	support int
	// These say what else comes at this rate. A gap is a pause of any length, even one too short for the host to work in.
	// waits means that the host synchronises at this rate or more often, and updates that an optimizer runs.
	uploads, pauses, gaps, syncs, waits, updates, isGraph bool
	// isBeat recognises an occurrence in the log.
	isBeat func(previous, kernel loggedKernel) bool
}

// stepsOf returns nil if the steady state shows no steps. steadyTimes are its stretches.
func (b *beats) stepsOf(worker *Worker, steadyTimes [][2]int64) *Steps {
	steady := worker.Steady
	if steady == nil {
		return nil
	}
	rhythms := b.rhythms(steady)
	if len(rhythms) > 0 {
		rhythms[0].isGraph = rhythms[0].usual == 1 && 2*worker.Kernels < b.kernels
	}
	chosen := b.chooseStep(rhythms, steady)
	if chosen == nil || chosen.period < 1 {
		return nil
	}
	timed := b.timeSteps(chosen, steadyTimes)
	if len(timed) == 0 {
		timed = []timedStep{{start: steady.Start, length: int64(chosen.period)}}
	}
	steps := sumUpSteps(timed)
	// The log holds only the end of a long trace.
	if b.log.hasWrapped() {
		steps.MeanNS = int64(chosen.period)
		steps.Count = int64(math.Round(float64(steady.Times.Sum()) / chosen.period))
	}
	return steps
}

// timeSteps goes from each of a rhythm's beats in the log to the next.
func (b *beats) timeSteps(r *rhythm, steadyTimes [][2]int64) (timed []timedStep) {
	var previous, begun loggedKernel
	// kernels counts from the beat that has begun a step, and is 0 until one has.
	kernels := 0.0
	for kernel := range b.log.all() {
		isBeat := r.isBeat(previous, kernel) && (kernels == 0 || kernels >= 0.6*r.usual)
		previous = kernel
		if isBeat && kernels > 0 && areInOneStretch(steadyTimes, begun.start, kernel.start) {
			timed = append(timed, timedStep{number: int64(len(timed) + 1), start: begun.start, length: kernel.start - begun.start})
		}
		if isBeat {
			begun = kernel
			kernels = 0
		}
		if isBeat || kernels > 0 {
			kernels++
		}
	}
	return timed
}

func areInOneStretch(stretches [][2]int64, first, last int64) bool {
	return slices.ContainsFunc(stretches, func(stretch [2]int64) bool { return stretch[0] <= first && last <= stretch[1] })
}

// rhythms lists the rates at which anything recurs regularly, fastest first.
func (b *beats) rhythms(steady *Account) []rhythm {
	var found []rhythm
	add := func(followed *beat, kind rhythm) {
		if kind.measure(followed, steady) {
			found = append(found, kind)
		}
	}
	// Equal rhythms must come in the same order each time, since the first one marks the steps.
	for _, name := range slices.Sorted(maps.Keys(b.names)) {
		followed := b.names[name]
		add(followed, rhythm{support: 1, updates: followed.isUpdate, isBeat: func(_, k loggedKernel) bool { return k.name == uint32(name) }})
	}
	for _, names := range slices.SortedFunc(maps.Keys(b.pairs), func(x, y [2]int64) int { return slices.Compare(x[:], y[:]) }) {
		followed := b.pairs[names]
		isPair := func(previous, k loggedKernel) bool {
			return previous.name == uint32(names[0]) && k.name == uint32(names[1])
		}
		add(&followed.beat, rhythm{support: 1, updates: followed.second.isUpdate, isBeat: isPair})
	}
	for i := range b.pauses {
		add(&b.pauses[i], rhythm{gaps: true, pauses: pauseLength(i) >= inputGap, isBeat: func(_, k loggedKernel) bool { return int(k.pauses) > i }})
	}
	add(&b.uploads, rhythm{uploads: true, isBeat: func(_, k loggedKernel) bool { return k.afterUpload }})
	slices.SortStableFunc(found, func(a, b rhythm) int {
		return cmp.Or(cmp.Compare(a.spacing, b.spacing), cmp.Compare(a.usual, b.usual), cmp.Compare(a.period, b.period))
	})
	var merged []rhythm
	for _, r := range found {
		if last := len(merged) - 1; last >= 0 && r.spacing < 1.25*merged[last].spacing {
			merged[last].absorb(r)
		} else {
			merged = append(merged, r)
		}
	}
	for i := range merged {
		beatsInAll := merged[i].kernels / merged[i].spacing
		merged[i].waits = float64(steady.Syncs) >= 0.9*beatsInAll && steady.Syncs > 1
		merged[i].syncs = math.Abs(float64(steady.Syncs)-beatsInAll) <= 1+beatsInAll/4 && steady.Syncs > 1
	}
	return merged
}

// measure fills in a beat's figures, and reports whether it is regular through most of the steady state's time.
func (r *rhythm) measure(b *beat, steady *Account) bool {
	first, last := b.within(steady.Start, steady.End)
	intervals := float64(last.count - first.count)
	kernels := float64(last.kernel - first.kernel)
	whole := steady.Times.Sum()
	if intervals < 2 || 2*(last.time-first.time) < whole {
		return false
	}
	r.from = first.time
	r.to = last.time
	r.kernels = min(kernels*float64(whole)/float64(max(last.time-first.time, 1)), float64(steady.Kernels))
	r.usual = float64(b.usual)
	r.regularity = float64(last.regular-first.regular) / intervals
	r.spacing = kernels / intervals
	if r.gaps {
		// A host that is held up now and then adds pauses, and those end no step.
		r.spacing = max(r.spacing, r.usual)
	}
	perKernel := float64(last.time-first.time) / kernels
	if steady.End-steady.Start > whole+whole/20 {
		// The steady state is in parts, and the start-up between them belongs to no step.
		perKernel = float64(whole) / float64(steady.Kernels)
		r.kernels = float64(steady.Kernels)
	}
	r.period = perKernel * r.spacing
	return r.regularity >= 0.6
}

// absorb joins a beat of the same rate. The more regular gives the figures.
func (r *rhythm) absorb(other rhythm) {
	if other.regularity > r.regularity {
		r.usual = other.usual
		r.spacing = other.spacing
		r.period = other.period
		r.regularity = other.regularity
		r.isBeat = other.isBeat
		r.from = other.from
		r.to = other.to
		r.kernels = other.kernels
	}
	r.support += other.support
	r.uploads = r.uploads || other.uploads
	r.pauses = r.pauses || other.pauses
	r.gaps = r.gaps || other.gaps
	r.updates = r.updates || other.updates
}

// chooseStep goes from the fastest rhythm to slower ones, for as long as the one at hand is only part of the next.
func (b *beats) chooseStep(rhythms []rhythm, steady *Account) *rhythm {
	if len(rhythms) == 0 {
		return nil
	}
	step := &rhythms[0]
	isInDoubt := false
	for i := range rhythms {
		slower := &rhythms[i]
		if slower.usual < 1.5*step.usual {
			continue
		}
		which := theSlower
		if b.fillsTheLoop(step, steady) {
			which = whichIsTheStep(step, slower)
		}
		// Every second or third layer may have a kernel more. That says nothing against a step which is slower still.
		isVariant := 4*slower.support < step.support && !slower.waits && !step.uploads && !step.pauses && slower.usual < 5*step.usual
		if which == theFaster && isVariant {
			continue
		}
		if which == theFaster {
			break
		}
		// A doubt is lifted if the slower one proves to be only a part too.
		isInDoubt = which == cannotTell
		step = slower
	}
	if isInDoubt || !b.fillsTheLoop(step, steady) || !step.isConvincing(rhythms, steady) {
		return nil
	}
	return step
}

// fillsTheLoop reports whether nearly all kernels belong to something that recurs at this rate or faster.
func (b *beats) fillsTheLoop(r *rhythm, steady *Account) bool {
	if r.usual < 0.7*r.spacing {
		return false
	}
	var rarer int64
	for _, name := range b.names {
		first, last := name.within(steady.Start, steady.End)
		isBeside := last.time < r.from || first.time > r.to
		if count := last.count - first.count + 1; first.count > 0 && !isBeside && float64(count)*r.spacing < 0.6*r.kernels {
			rarer += count
		}
	}
	return 4*float64(rarer) <= r.kernels
}

type choice int

const (
	cannotTell choice = iota
	theFaster
	theSlower
)

// whichIsTheStep tells layers within a step from steps between two rounds of logging. Their kernels can look
// just alike, so it also goes by what a step has and a layer lacks: an upload, a pause, or a wait for the GPU.
func whichIsTheStep(faster, slower *rhythm) choice {
	// extra is the kernels that the slower has beside its repeats of the faster.
	extra := slower.spacing * (1 - faster.usual/faster.spacing)
	addsLittle := extra <= max(loggingKernels, faster.usual/4)+0.5
	// A loop that copies or reads one value at a time does so far more often than it steps.
	isLongEnough := faster.period >= float64(longGap)
	pauses := faster.pauses && faster.usual > 1
	switch {
	case faster.isGraph:
		return theFaster
	case slower.updates && slower.syncs && !faster.updates && !faster.waits && !pauses:
		return theSlower
	case faster.uploads && isLongEnough:
		return theFaster
	case slower.uploads || 4*faster.support < slower.support && !pauses:
		return theSlower
	case pauses && (faster.syncs || !slower.syncs):
		return theFaster
	case !addsLittle:
		return theSlower
	case faster.usual >= manyKernels || faster.syncs && isLongEnough:
		return theFaster
	case pauses:
		return cannotTell
	case faster.usual >= someKernels && !slower.pauses:
		return theFaster
	case slower.syncs || slower.gaps && (faster.usual == 1 || extra >= 0.5):
		return theSlower
	}
	return cannotTell
}

// isConvincing asks for some sign of a step. Without one, this may be the layers of a single pass, or the inside of uneven bursts.
func (r *rhythm) isConvincing(all []rhythm, steady *Account) bool {
	switch {
	case r.uploads || r.pauses || r.isGraph:
		return true
	case r.syncs || r.waits:
		return r.support > 1 || r.gaps
	case r.gaps && r.support == 0:
		return r.usual > 1
	case r.support < 2 || r.usual == 1:
		return false // among hundreds of names, one is evenly spaced by chance
	case r.usual < someKernels && 10*steady.Times[IdleHostWork] > steady.Times.Sum():
		return false
	}
	isLayer := func(inner rhythm) bool {
		return inner.support > 1 && inner.usual < 0.9*inner.spacing && 2*inner.spacing < r.spacing
	}
	outlastsAPass := float64(steady.Kernels) > mostLayers*r.spacing || steady.Times.Sum() > longestPass
	return outlastsAPass || slices.ContainsFunc(all, isLayer)
}
