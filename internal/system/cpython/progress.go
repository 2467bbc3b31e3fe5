package cpython

import "slices"

// loopWatch follows a loop in a module's body. Its variables are globals, so its frame looks the same on every round.
type loopWatch struct {
	// frames, iterators and globals are the hashes from the last read. The last two are 0 if they were not taken.
	frames, iterators, globals uint64
	// rounds counts the times that only those two showed a change.
	rounds uint64
}

// progress hashes what only the thread itself changes: where its frames are, and which objects they point to.
// It takes lines and not instructions, so that a loop that only spins shows no progress.
func (p *Process) progress(state *threadState, walked []rawFrame) uint64 {
	hash := uint64(1)
	for index := range walked {
		frame := &walked[index]
		hash = mix(mix(mix(hash, frame.address), frame.codeAt), uint64(frame.line))
		hash = mixWords(hash, p.slots(frame))
	}
	before := state.loop
	now := loopWatch{frames: hash, rounds: before.rounds}
	body := slices.IndexFunc(walked, func(frame rawFrame) bool { return frame.code.function.name == moduleBody })
	// A stack that moves has shown its progress, and need not pay for more.
	if state.main && body >= 0 && hash == before.frames {
		now.iterators = p.hashIterators(&walked[body])
		// Any other thread could change the globals while this one is stuck.
		if len(p.threads) == 1 {
			now.globals = p.hashDict(walked[body].globals)
		}
	}
	if differ(before.iterators, now.iterators) || differ(before.globals, now.globals) {
		now.rounds++
	}
	state.loop = now
	return mix(hash, now.rounds)
}

func differ(before, now uint64) bool { return before != 0 && now != 0 && before != now }

func (p *Process) slots(frame *rawFrame) record {
	return p.reader.view.bytes(frame.address+uint64(p.layout.frame.slots), frame.code.slots*wordSize)
}

// hashIterators hashes how far the for loops around a frame's present line have come. Their iterators are its lowest operands.
// It stops at the first other object, since slots beyond those in use point to memory that may be another thread's by now.
func (p *Process) hashIterators(frame *rawFrame) uint64 {
	const maxNesting, flagBits = 4, 3
	view := &p.reader.view
	l := &p.layout
	hash := uint64(1)
	for slot := frame.code.locals; slot < frame.code.locals+maxNesting; slot++ {
		address := p.slots(frame).word(slot*wordSize) &^ flagBits
		// Each has its count, or its next number, right after its header.
		iterator := view.bytes(address, l.object.size+wordSize)
		count := iterator.word(l.object.size)
		if iterator == nil || !p.isLoopType(iterator.word(l.object.kind)) {
			break
		}
		hash = mix(hash, count)
	}
	return hash
}

func (p *Process) isLoopType(kind uint64) bool {
	const maxTypes, longestName = 64, 32
	isLoop, isKnown := p.loopTypes[kind]
	if isKnown {
		return isLoop
	}
	if p.loopTypes == nil || len(p.loopTypes) == maxTypes {
		p.loopTypes = map[uint64]bool{}
	}
	view := &p.reader.view
	switch view.cString(view.word(kind+uint64(p.layout.object.size)+wordSize), longestName) {
	case "range_iterator", "list_iterator", "tuple_iterator", "enumerate", "itertools.count":
		isLoop = true
	}
	p.loopTypes[kind] = isLoop
	return isLoop
}

// hashDict changes when an item of a dict is assigned.
func (p *Process) hashDict(dict uint64) uint64 {
	const entrySize, maxEntries, keysHeader = 16, 512, 32
	view := &p.reader.view
	// After its header, a dict has its length, its version and its keys.
	fields := view.bytes(dict+uint64(p.layout.object.size), 3*wordSize)
	if fields == nil || p.layout.freeThreaded {
		return 0
	}
	if p.layout.minor < 14 {
		return mix(1, fields.word(wordSize))
	}
	// 3.14 has no version, which leaves the pointers in the entries. They follow an index whose size is a power of two.
	keys := fields.word(2 * wordSize)
	header := view.bytes(keys, keysHeader)
	if header == nil {
		return 0
	}
	entries := keys + keysHeader + 1<<header[9]
	return mixWords(1, view.bytes(entries, int(min(header.word(24), maxEntries))*entrySize))
}
