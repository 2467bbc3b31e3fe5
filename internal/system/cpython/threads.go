package cpython

import "slices"

// maxThreads bounds the walk along a list that may have a loop in it.
const maxThreads = 2048

// threadState is what is known of one PyThreadState.
type threadState struct {
	threadIdentity
	main bool
	tid  int
	// sought means that tid has been looked for.
	sought bool
	// frame and top are as last read. They say where the next read will probably lead.
	frame, top uint64
	// spans is what the last walk of the stack needed, and walked what it found.
	spans  []span
	walked []rawFrame
	root   rootWatch
	reads  int
	loop   loopWatch
}

// threadIdentity tells a thread from an earlier one at the same address.
type threadIdentity struct {
	address, serial, pthread, ownTID uint64
}

func (l *layout) threadSize() int { return max(l.thread.serial, l.thread.top) + wordSize }

func (t *threadState) update(l *layout, content record) {
	t.frame = content.word(l.thread.frame)
	if l.thread.top != 0 {
		t.top = content.word(l.thread.top)
	}
}

// listThreads brings p.threads up to date, in one system call if they are the same as before.
// Only the main interpreter is read. A thread that is in another is seen at the call that took it there.
func (p *Process) listThreads() error {
	view := &p.reader.view
	l := &p.layout
	runtimeSize := max(l.runtime.mainThread-l.runtime.interpreters, wordSize) + wordSize
	runtimeAt := p.runtime + uint64(l.runtime.interpreters)
	view.forget()
	view.want(spanAt(p.birthmarkAt, wordSize))
	view.want(spanAt(runtimeAt, runtimeSize))
	view.want(spanAt(p.threadsHead, wordSize))
	for _, state := range p.threads {
		view.want(spanAt(state.address, l.threadSize()))
	}
	view.fetch()
	if view.word(p.birthmarkAt) != p.birthmark {
		return ErrNotPython
	}
	runtime := view.bytes(runtimeAt, runtimeSize)
	if runtime == nil {
		return ErrNotPython
	}
	interpreter := runtime.word(wordSize)
	if interpreter == 0 {
		p.threads = nil
		return nil
	}
	p.threadsHead = interpreter + uint64(l.runtime.threads)
	return p.followThreads(interpreter, runtime.word(runtimeSize-wordSize))
}

func (p *Process) followThreads(interpreter, mainPthread uint64) error {
	view := &p.reader.view
	l := &p.layout
	// The list has the newest thread first. p.threads has the reverse order, and so nearly always the main thread first.
	found := p.reader.listed[:0]
	for next := view.word(p.threadsHead); next != 0; {
		content := view.bytes(next, l.threadSize())
		if content.word(l.thread.interpreter) != interpreter || len(found) == maxThreads {
			return ErrTorn
		}
		identity := threadIdentity{address: next, serial: content.word(l.thread.serial), pthread: content.word(l.thread.pthread)}
		if l.thread.tid != 0 {
			identity.ownTID = content.word(l.thread.tid)
		}
		next = content.word(l.thread.next)
		state := p.stateOf(identity, len(p.threads)-1-len(found))
		state.update(l, content)
		found = append(found, state)
	}
	p.reader.listed = found
	slices.Reverse(found)
	p.threads = append(p.threads[:0], found...)
	p.markMain(mainPthread)
	p.findTIDs()
	return nil
}

// stateOf returns what is known of a thread. It is at the likely position unless threads have come or gone.
func (p *Process) stateOf(identity threadIdentity, likely int) *threadState {
	if likely >= 0 && p.threads[likely].threadIdentity == identity {
		return p.threads[likely]
	}
	for _, state := range p.threads {
		if state.threadIdentity == identity {
			return state
		}
	}
	return &threadState{threadIdentity: identity}
}

// markMain puts the main thread first. After a fork, that is the thread that forked.
// A thread that is about to start bears its parent's id, so the oldest with the id is the one.
func (p *Process) markMain(mainPthread uint64) {
	index := slices.IndexFunc(p.threads, func(state *threadState) bool { return state.pthread == mainPthread })
	for position, state := range p.threads {
		state.main = position == index
	}
	if index > 0 {
		main := p.threads[index]
		copy(p.threads[1:], p.threads[:index])
		p.threads[0] = main
	}
}
