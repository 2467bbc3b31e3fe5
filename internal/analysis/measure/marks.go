package measure

import (
	"cmp"
	"slices"
	"sort"
)

// maxFamilies is how many kinds of range that mark a step are followed in one process.
const maxFamilies = 6

// stepMarks follows the ranges that mark one process's steps. GPU work belongs to the step in which it was launched.
type stepMarks struct {
	families []*markFamily
	// room is how many more steps all processes together may keep.
	room *int
	// workEnd is when all the GPU work so far will have ended.
	workEnd int64
	// isWarm means that the first step in the trace was, by its number, not the program's first.
	isWarm bool
}

// markFamily is the ranges of one name, apart from their numbers.
type markFamily struct {
	name  nameID
	class class
	steps []markedStep
	// count includes the steps that found no room, the first of which began at fullAt.
	count, fullAt int64
	// launches counts the kernel launches within the steps that were kept.
	launches int64
	// earlierEnd is when the work from before the first step ended.
	earlierEnd int64
}

type markedStep struct {
	number, start, end int64
	// launches counts its kernel launches, and kernels those of their kernels that ran. The three times are set once one has.
	launches, kernels                int32
	firstKernel, lastKernel, workEnd int64
	kernelNS                         int64
	// These are for the kernels that were launched after its range, and before the next: their time, and when they ended.
	laterNS, laterEnd int64
	// collectives counts those among both.
	collectives int32
}

func (m *stepMarks) add(e *sweepEvent) {
	at := slices.IndexFunc(m.families, func(f *markFamily) bool { return f.name == e.name })
	if at < 0 && len(m.families) >= maxFamilies {
		return
	}
	if at < 0 {
		const secondNumber = 2 // even for a program that counts from 1
		m.isWarm = m.isWarm || e.correlation-1 >= secondNumber
		at = len(m.families)
		m.families = append(m.families, &markFamily{name: e.name, class: e.class, earlierEnd: max(m.workEnd, e.start)})
	}
	f := m.families[at]
	// Another thread may mark the same step. The clock's grain can make neighbours overlap a little.
	if last := len(f.steps) - 1; last >= 0 && e.start < f.steps[last].end-(f.steps[last].end-f.steps[last].start)/20 {
		return
	}
	f.count++
	switch {
	case *m.room > 0 && f.count == int64(len(f.steps))+1:
		*m.room--
		f.steps = append(f.steps, markedStep{number: e.correlation - 1, start: e.start, end: e.end, workEnd: e.start, laterEnd: e.start})
	case f.count == int64(len(f.steps))+1:
		f.fullAt = e.start
	}
}

// stepAt returns the step that runs from before a moment to the next step's start. It returns nil before the first, and after the last that was kept.
func (f *markFamily) stepAt(moment int64) *markedStep {
	at := len(f.steps) - 1
	if at >= 0 && moment < f.steps[at].start {
		at = sort.Search(at, func(i int) bool { return f.steps[i].start > moment }) - 1
	}
	if at < 0 || f.count > int64(len(f.steps)) && moment >= f.fullAt {
		return nil
	}
	return &f.steps[at]
}

func (m *stepMarks) addLaunch(at int64) {
	for _, f := range m.families {
		if s := f.stepAt(at); s != nil && at <= s.end {
			s.launches++
			f.launches++
		}
	}
}

// addWork takes GPU work, with the time of its launch. A range may hold only the end of
// a step, as one around the optimizer does, so the kernels up to the next range count too. An upload there holds up the next.
func (m *stepMarks) addWork(launchedAt int64, e *sweepEvent) {
	m.workEnd = max(m.workEnd, e.end)
	for _, f := range m.families {
		s := f.stepAt(launchedAt)
		if s != nil && e.class == collective {
			s.collectives++
		}
		switch {
		case s != nil && launchedAt <= s.end:
			s.addWork(e)
		case s != nil && e.isKernel:
			s.laterNS += e.end - e.start
			s.laterEnd = max(s.laterEnd, e.end)
		case len(f.steps) > 0 && launchedAt < f.steps[0].start:
			f.earlierEnd = max(f.earlierEnd, e.end)
		}
	}
}

// addStrayWork takes work whose launch is not in the trace. Unless it is from before the trace, its own time must serve.
func (m *stepMarks) addStrayWork(e *sweepEvent, isFromBefore bool) {
	switch {
	case isFromBefore:
		m.addWork(-maxTime, e)
	case e.correlation <= 0:
		m.addWork(e.start, e)
	}
}

func (s *markedStep) addWork(e *sweepEvent) {
	s.workEnd = max(s.workEnd, e.end)
	if !e.isKernel {
		return
	}
	if s.kernels == 0 {
		s.firstKernel = e.start
	}
	s.kernels++
	s.kernelNS += e.end - e.start
	s.lastKernel = e.start
}

// choose prefers the PyTorch profiler's own steps. Where other kinds nest, the outermost is the rarest.
func (m *stepMarks) choose() *markFamily {
	rank := func(f *markFamily) int {
		switch {
		case f.class == profilerStep && f.count >= 2:
			return 0
		case f.count >= 3:
			return 1
		case f.class == profilerStep:
			return 2
		}
		return 5 - int(f.count)
	}
	families := slices.DeleteFunc(slices.Clone(m.families), func(f *markFamily) bool { return len(f.steps) == 0 || m.isAside(f) })
	if len(families) == 0 {
		return nil
	}
	return slices.MinFunc(families, func(a, b *markFamily) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.count, b.count), cmp.Compare(a.class, b.class))
	})
}

// isAside reports whether a family marks a lesser loop, such as a validation's batches among steps.
func (m *stepMarks) isAside(f *markFamily) bool {
	return slices.ContainsFunc(m.families, func(other *markFamily) bool {
		return other.class <= f.class && other.count > f.count && f.class != profilerStep && 2*f.launches < other.launches
	})
}

// areBackToBack reports whether the ranges leave next to no time between them, so that the last one is a whole step too.
func (f *markFamily) areBackToBack() bool {
	var between int64
	for i := 1; i < len(f.steps); i++ {
		between += f.steps[i].start - f.steps[i-1].end
	}
	return 50*between <= f.steps[len(f.steps)-1].start-f.steps[0].start
}

// timeSteps ends a step when its GPU work is done and the host has begun the next. So it follows the host where the
// GPU waits, and the GPU where the host runs ahead. It returns the steps that lie in the steady state, and counts their ranges.
func (f *markFamily) timeSteps(steadyTimes [][2]int64) (timed []timedStep, ranges int64) {
	reached := f.earlierEnd
	lastIsWhole := f.areBackToBack()
	for i, s := range f.steps {
		isLast := i == len(f.steps)-1
		hostEnd := s.end
		if !isLast {
			hostEnd = f.steps[i+1].start
			s.workEnd = max(s.workEnd, s.laterEnd)
			s.kernelNS += s.laterNS
		}
		isWhole := 10*int64(s.kernels) >= 9*int64(s.launches)
		// The trace ended while this step's work still stood in the queue.
		isCutShort := !isWhole && max(s.workEnd, reached) > hostEnd
		began := reached
		reached = max(reached, s.workEnd, hostEnd)
		if !s.isSteady(steadyTimes) {
			continue
		}
		if s.kernels > 0 || s.launches == 0 {
			ranges++
		}
		number := s.number
		if number < 0 {
			number = int64(i + 1)
		}
		if reached > began && !isCutShort && (lastIsWhole || !isLast) {
			timed = append(timed, timedStep{number, began, reached - began, isWhole, s.kernelNS, s.collectives})
		}
	}
	return timed, ranges
}

// isSteady holds for every step if there are no stretches to go by, and for one whose kernels were lost after the last stretch.
func (s *markedStep) isSteady(stretches [][2]int64) bool {
	switch {
	case len(stretches) == 0:
		return true
	case s.kernels > 0:
		return areInOneStretch(stretches, s.firstKernel, s.lastKernel)
	case s.launches > 0:
		return s.end > stretches[len(stretches)-1][0]
	}
	return areInOneStretch(stretches, s.start, s.start)
}
