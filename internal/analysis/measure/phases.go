package measure

import (
	"cmp"
	"slices"
	"time"
)

// maxStretches is how many of the largest stretches are kept apart.
const maxStretches = 8

// phases tells start-up from steady state. A moment of start-up, or break, is when code
// is loaded, or when a kernel runs for the first time after a wait. Each break ends a
// stretch, and the stretches that hold most of the kernels are the steady state.
type phases struct {
	// stretch is the present one. While no kernel runs, time goes to between instead,
	// which joins the stretch only if the next kernel is not a break.
	stretch, between Account
	// holding means that time goes to between. Short gaps go straight to stretch, which is quicker.
	holding   bool
	stretches []Account
	startup   Times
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
		if !isBreak {
			p.stretch.stepRanges = p.between.stepRanges // the host may be steps ahead
		}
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
	p.startup.Add(&p.between.Times)
	p.stretches = append(p.stretches, p.stretch)
	if len(p.stretches) > maxStretches {
		least := 0
		for i := range p.stretches {
			if p.stretches[i].Kernels < p.stretches[least].Kernels {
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
	// The host closes its last step after the GPU's last kernel.
	p.stretch.absorb(&Account{stepRanges: p.between.stepRanges})
	p.endStretch()
	largest := slices.MaxFunc(p.stretches, func(a, b Account) int { return cmp.Compare(a.Kernels, b.Kernels) })
	repeats := p.repeats(&largest)
	for i := range p.stretches {
		stretch := &p.stretches[i]
		isLarge := 4*stretch.Kernels >= largest.Kernels
		isSteady := repeats && isLarge && (stretch.Start == largest.Start || p.repeats(stretch))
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

// repeats reports whether a stretch is a loop. The first pass through a deep model is not:
// its layers repeat too, but it is short beside the start-up around it.
func (p *phases) repeats(stretch *Account) bool {
	const fewKernels = 4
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
	return length >= longEnough || isLongBesideStartup || hasMostKernels
}
