package measure

import (
	"slices"
	"time"
)

const (
	// maxStretches is how many of the longest stretches are kept apart.
	maxStretches = 16
	// fewKernels is the least that a loop has.
	fewKernels = 4
)

// phases tells start-up from steady state. A moment of start-up, or break, is when code
// is loaded, or when a kernel runs for the first time after a wait. Each break ends a
// stretch, and the loops that take most of the time are the steady state.
type phases struct {
	// stretch is the present one. While no kernel runs, time goes to between instead,
	// which joins the stretch only if the next kernel is not a break.
	stretch, between Account
	// holding means that time goes to between. Short gaps go straight to stretch, which is quicker.
	holding   bool
	stretches []Account
	startup   Times
	// whole has all the time, for a program without a loop.
	whole Account
	// steadyTimes holds the start and end of each stretch of the steady state, once that is known.
	steadyTimes [][2]int64

	// seen holds the hashes of the kernels' names.
	seen map[int64]struct{}
	// loaded and waited are what has happened since the last kernel.
	loaded bool
	waited int64

	breaks               int
	kernels, firstKernel int64
}

// open is the account that takes what happens now.
func (p *phases) open() *Account {
	if p.holding {
		return &p.between
	}
	return &p.stretch
}

// hold sets aside what follows, which may turn out to be start-up or the program's end.
func (p *phases) hold(now int64) {
	if !p.holding {
		p.holding = true
		p.stretch.End = now
	}
}

func (p *phases) addKernel(start, nameHash int64) {
	first := p.kernels == 0
	isNew := false
	if _, known := p.seen[nameHash]; !known && len(p.seen) < maxNames {
		p.seen[nameHash] = struct{}{}
		isNew = true
	}
	// A trace with no break so far may have begun in mid-run, where every kernel is new. It takes a longer wait.
	waitedLong := p.waited >= 10*longGap || p.waited >= longGap && p.breaks > 0
	isBreak := p.loaded || isNew && waitedLong
	if isBreak {
		p.breaks++
	}
	if first {
		p.firstKernel = start
	}
	if first || isBreak {
		p.hold(start)
		p.endStretch()
		p.stretch = Account{Start: start}
	} else if p.holding {
		p.stretch.absorb(&p.between)
	}
	if p.holding {
		p.between = Account{}
		p.holding = false
	}
	p.loaded = false
	p.waited = 0
	p.kernels++
	p.stretch.Kernels++
}

func (p *phases) endStretch() {
	p.whole.absorb(&p.stretch)
	p.whole.absorb(&p.between)
	p.startup.Add(&p.between.Times)
	p.stretches = append(p.stretches, p.stretch)
	if len(p.stretches) > maxStretches {
		least := 0
		for i := range p.stretches {
			if p.weight(&p.stretches[i]) < p.weight(&p.stretches[least]) {
				least = i
			}
		}
		p.startup.Add(&p.stretches[least].Times)
		p.stretches = slices.Delete(p.stretches, least, least+1)
	}
}

// finish returns the steady state, if there is one, and all the other time.
func (p *phases) finish(now int64) (steady *Account, startup Times) {
	p.hold(now)
	p.endStretch()
	loops := p.loops()
	var longest int64
	for _, loop := range loops {
		longest = max(longest, loop.Times.Sum())
	}
	for i := range p.stretches {
		stretch := &p.stretches[i]
		isSteady := slices.Contains(loops, stretch) && 4*stretch.Times.Sum() >= longest
		if isSteady {
			p.steadyTimes = append(p.steadyTimes, [2]int64{stretch.Start, stretch.End})
		}
		switch {
		case !isSteady:
			p.startup.Add(&stretch.Times)
		case steady == nil:
			steady = stretch
		default:
			steady.absorb(stretch)
		}
	}
	if steady == nil {
		return nil, p.startup
	}
	steady.finish()
	return steady, p.startup
}

// weight is a stretch's time, if it has kernels enough for a loop.
func (p *phases) weight(stretch *Account) int64 {
	if stretch.Kernels < fewKernels {
		return 0
	}
	return stretch.Times.Sum()
}

// loops returns the stretches that repeat. Slow as it may be, a stretch is still start-up if the GPU
// does next to nothing in it, beside another: that is how weights are loaded.
func (p *phases) loops() (loops []*Account) {
	var mostKernels, mostComputing int64
	computing := func(stretch *Account) int64 { return stretch.Times.Sum(Compute, PlainMath, Communication) }
	for i := range p.stretches {
		mostKernels = max(mostKernels, p.stretches[i].Kernels)
		mostComputing = max(mostComputing, computing(&p.stretches[i]))
	}
	for i := range p.stretches {
		stretch := &p.stretches[i]
		isSlight := 4*stretch.Kernels < mostKernels && 4*computing(stretch) < mostComputing
		if !isSlight && p.repeats(stretch) {
			loops = append(loops, stretch)
		}
	}
	return loops
}

// repeats reports whether a stretch is a loop. The first pass through a deep model is not:
// its layers repeat too, but it is short beside the start-up around it.
func (p *phases) repeats(stretch *Account) bool {
	const longEnough = int64(500 * time.Millisecond)
	length := stretch.Times.Sum()
	if p.breaks == 0 || length < longGap {
		return stretch.Kernels >= fewKernels && length >= longGap
	}
	if stretch.Kernels < max(fewKernels, 2*int64(len(p.seen))) {
		return false
	}
	isLongBesideStartup := 4*length >= stretch.Start-p.firstKernel && 4*stretch.Kernels >= p.kernels
	hasMostKernels := 4*stretch.Kernels >= 3*p.kernels
	hasMostTime := 2*length >= p.whole.Times.Sum()
	return length >= longEnough || isLongBesideStartup || hasMostKernels || hasMostTime
}
