package measure

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
)

const (
	// maxBeats bounds the names, and the pairs of names, that are followed for one worker.
	maxBeats = 2048
	// maxMarks is how many occurrences of each are kept, evenly spread.
	maxMarks = 16
	// A pause is followed at several lengths, from shortestPause on, each four times the last.
	shortestPause = int64(20 * time.Microsecond)
	pauseLengths  = 7
)

// beats follows what recurs among a worker's kernels, in bounded memory. step.go finds the steps from it.
//
// A kernel that runs once in each step gives the step away. So does the change from one name to
// another, which serves where every name recurs within a step, and so does an upload or a pause.
type beats struct {
	kernels int64
	names   map[int64]*beat
	pairs   map[[2]int64]*pair
	pauses  [pauseLengths]beat
	uploads beat
	// log holds the latest kernels. Once the step's beat is known, each step's length is read from it.
	log ring[loggedKernel]

	// previous is the pair that the last kernel ended, if that is followed.
	previous     *pair
	previousName int64
	kernelsEnd   int64
	hasUploaded  bool
}

type loggedKernel struct {
	start int64
	name  uint32
	// pauses counts the lengths of pause that the wait before it reached.
	pauses      uint8
	afterUpload bool
}

// pair is one kernel's name after another's.
type pair struct {
	beat
	secondName int64
	second     *beat
	// next holds the last two pairs that came after it. A loop repeats itself, so this saves nearly every look-up.
	next [2]*pair
}

// beat is something that recurs. Its distances count kernels, which unlike times are the same from step to step.
type beat struct {
	last mark
	// usual is the distance that wins a majority vote, with lead votes to spare.
	usual, lead int64
	// marks holds every stride-th occurrence. The steady state is known only at the end, and is then cut out of these.
	marks  []mark
	stride int64
	// isUpdate is set for the name of an optimizer's kernel.
	isUpdate bool
}

// mark is one occurrence of a beat.
type mark struct {
	// count includes this one, and regular counts those that came at the usual distance.
	count, regular int64
	kernel, time   int64
}

// addWork takes a kernel, graph, copy or memset.
func (b *beats) addWork(e *sweepEvent) {
	if !e.isKernel {
		b.hasUploaded = b.hasUploaded || e.fromHost
		return
	}
	b.kernels++
	logged := loggedKernel{start: e.start, name: uint32(e.nameHash), afterUpload: b.hasUploaded}
	if b.hasUploaded {
		b.uploads.occur(b.kernels, e.start)
		b.hasUploaded = false
	}
	// What came before the first kernel counts as the longest of pauses.
	for i := 0; i < pauseLengths && (b.kernels == 1 || e.start-b.kernelsEnd >= pauseLength(i)); i++ {
		b.pauses[i].occur(b.kernels, e.start)
		logged.pauses++
	}
	b.log.add(logged)
	if b.kernels == 1 || e.end > b.kernelsEnd {
		b.kernelsEnd = e.end
	}
	b.previous = b.pairEndedBy(e.nameHash)
	b.previousName = e.nameHash
	if b.previous != nil {
		b.previous.occur(b.kernels, e.start)
		b.previous.second.occur(b.kernels, e.start)
		b.previous.second.isUpdate = e.traits.class() == kernels.Optimizer
	}
}

func pauseLength(index int) int64 { return shortestPause << (2 * index) }

// pairEndedBy returns the pair of the last kernel and this one, or nil if there is no room to follow it.
func (b *beats) pairEndedBy(name int64) *pair {
	if b.previous == nil {
		return b.lookUp(name)
	}
	next := &b.previous.next
	for _, expected := range next {
		if expected != nil && expected.secondName == name {
			return expected
		}
	}
	next[1] = next[0]
	next[0] = b.lookUp(name)
	return next[0]
}

func (b *beats) lookUp(name int64) *pair {
	key := [2]int64{b.previousName, name}
	if known := b.pairs[key]; known != nil || len(b.pairs) >= maxBeats {
		return known
	}
	if b.pairs == nil {
		b.pairs = map[[2]int64]*pair{}
		b.names = map[int64]*beat{}
	}
	if b.names[name] == nil {
		b.names[name] = &beat{}
	}
	b.pairs[key] = &pair{secondName: name, second: b.names[name]}
	return b.pairs[key]
}

// occur notes an occurrence, at the start of the worker's nth kernel.
func (b *beat) occur(kernel, start int64) {
	if b.last.count > 0 {
		b.vote(kernel - b.last.kernel)
	}
	b.last.kernel = kernel
	b.last.time = start
	isMarked := b.last.count&(b.stride-1) == 0
	b.last.count++
	if isMarked {
		b.keepMark()
	}
}

func (b *beat) vote(distance int64) {
	// Kernels on several streams change places a little.
	slack := b.usual / 16
	switch {
	case b.usual == 0:
		b.usual = distance
		fallthrough
	case distance >= b.usual-slack && distance <= b.usual+slack:
		b.lead++
		b.last.regular++
	case b.lead > 1:
		b.lead--
	default:
		b.usual = distance
		b.lead = 1
	}
}

func (b *beat) keepMark() {
	b.stride = max(b.stride, 1)
	if len(b.marks) == maxMarks {
		for i := range maxMarks / 2 {
			b.marks[i] = b.marks[2*i]
		}
		b.marks = b.marks[:maxMarks/2]
		b.stride *= 2
	}
	b.marks = append(b.marks, b.last)
}

// within returns the first and the last occurrence that is known in a stretch of time.
func (b *beat) within(start, end int64) (first, last mark) {
	take := func(m mark) {
		if m.time < start || m.time > end {
			return
		}
		if first.count == 0 {
			first = m
		}
		last = m
	}
	for _, m := range b.marks {
		take(m)
	}
	take(b.last)
	return first, last
}
