package measure

import (
	"cmp"
	"slices"
	"time"
)

// maxStretches is how many of the largest stretches are kept apart.
const maxStretches = 8

// phases tells start-up from steady state. Start-up is when code is loaded, and
// when a kernel runs for the first time after a wait. Each such moment ends a
// stretch, and the stretches that hold most of the kernels are the steady state.
type phases struct {
	// stretch is the present one. Once no kernel runs, what follows is held in
	// between: it joins the stretch only if the next kernel is no start-up.
	stretch, between Account
	// holding means that between is in use, which most short gaps do without.
	holding   bool
	stretches []Account
	startup   Times

	seen map[int64]struct{}
	// loaded and waited are what has happened since the last kernel.
	loaded bool
	waited int64
	// breaks counts the moments of start-up.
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
		p.holding, p.stretch.End = true, now
	}
}

func (p *phases) kernel(start, nameKey int64) {
	first := p.kernels == 0
	isNew := false
	if _, known := p.seen[nameKey]; !known && len(p.seen) < maxNames {
		p.seen[nameKey], isNew = struct{}{}, true
	}
	// Where the trace shows no loading at all, it may have begun in mid-run.
	isBreak := p.loaded || isNew && (p.waited >= 10*longGap || p.waited >= longGap && p.breaks > 0)
	if isBreak {
		p.breaks++
	}
	if first {
		p.firstKernel = start
	}
	if first || isBreak {
		p.hold(start)
		p.endStretch()
		if p.stretch = (Account{Start: start}); !isBreak {
			p.stretch.marks = p.between.marks // the host may be steps ahead
		}
	} else if p.holding {
		p.stretch.absorb(&p.between)
	}
	if p.holding {
		p.between, p.holding = Account{}, false
	}
	p.loaded, p.waited = false, 0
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
	p.stretch.absorb(&Account{marks: p.between.marks})
	p.endStretch()
	largest := slices.MaxFunc(p.stretches, func(a, b Account) int { return cmp.Compare(a.Kernels, b.Kernels) })
	repeats := p.repeats(&largest)
	for i := range p.stretches {
		switch stretch := &p.stretches[i]; {
		case !repeats || 4*stretch.Kernels < largest.Kernels || stretch.Start != largest.Start && !p.repeats(stretch):
			p.startup.Add(&stretch.Times)
		case steady == nil:
			steady = stretch
		default:
			steady.absorb(stretch)
		}
	}
	// Where marks of several kinds nest, the outermost is the rarest.
	for _, count := range cmp.Or(steady, &Account{}).marks {
		if count > 0 && (steady.Steps == 0 || count < steady.Steps) {
			steady.Steps = count
		}
	}
	return steady, p.startup
}

// repeats tells a loop from the first pass through a deep model, whose layers
// repeat too, but which is short beside the start-up around it.
func (p *phases) repeats(stretch *Account) bool {
	const fewKernels, longEnough = 4, int64(500 * time.Millisecond)
	length := stretch.Times.Sum()
	if p.breaks == 0 || length < longGap {
		return stretch.Kernels >= fewKernels && length >= longGap
	}
	return stretch.Kernels >= max(fewKernels, 2*int64(len(p.seen))) &&
		(length >= longEnough || 4*length >= stretch.Start-p.firstKernel && 4*stretch.Kernels >= p.kernels || 4*stretch.Kernels >= 3*p.kernels)
}
