package cpython

import (
	"math"
	"slices"
	"strings"
)

const (
	maxCodes = 1024
	// maxSlots bounds how much of a frame counts towards Progress.
	maxSlots = 256
	// Every so many reads of a thread, even the code of frames that have not moved is checked.
	checkAllEvery = 16
	// Before 3.12, a code object is read in full on this many sightings before its header alone is believed.
	sightingsToSettle = 3
	// likelyObject is how much of a string or line table is fetched before its length is known.
	likelyObject = 256
)

// code is what is known of a code object. Python may free one and put another at its address, so it is checked before use.
type code struct {
	codeHeader
	function *function
	// sightings counts the full reads that have found the same function.
	sightings int
}

// codeHeader has the fields that are constant for the life of a code object.
type codeHeader struct {
	fileAt, nameAt, linesAt                          uint64
	firstLine, firstTraceable, length, locals, slots int
	version                                          uint32
}

func (l *layout) codeSize() int { return max(l.code.lines, l.code.firstTraceable) + wordSize }

// findCodes gives each frame its code, in one system call if all are known and in two or so if not.
func (p *Process) findCodes(state *threadState, walked []rawFrame) error {
	view := &p.reader.view
	if p.generation != p.reader.functions.generation || len(p.codes) >= maxCodes || p.codes == nil {
		p.forgetCodes()
	}
	state.reads++
	if state.reads%checkAllEvery != 0 {
		keepUnmoved(state.walked, walked)
	}
	for index := range walked {
		if frame := &walked[index]; frame.code == nil {
			view.want(spanAt(frame.codeAt, p.layout.codeSize()))
		}
	}
	view.fetch()
	unread := p.reader.unread[:0]
	for index := range walked {
		frame := &walked[index]
		if frame.code != nil {
			continue
		}
		header, isCode := p.readCodeHeader(frame.codeAt)
		if !isCode {
			return ErrTorn
		}
		frame.code = p.codes[frame.codeAt]
		if frame.code == nil || frame.code.codeHeader != header {
			frame.code = &code{codeHeader: header}
			p.codes[frame.codeAt] = frame.code
		}
		if !frame.code.isSettled() && !slices.Contains(unread, frame.code) {
			unread = append(unread, frame.code)
		}
	}
	p.reader.unread = unread
	return p.readFunctions(unread)
}

func (p *Process) forgetCodes() {
	p.codes = map[uint64]*code{}
	p.generation = p.reader.functions.generation
	for _, state := range p.threads {
		state.walked = nil
	}
}

// keepUnmoved spares the check of the outer frames that are just as they were. Each holds its code alive, and for another
// to take its place, that would have to be at the same address and instruction, with the same globals and callers.
func keepUnmoved(before, now []rawFrame) {
	for back := 1; back <= len(before) && back < len(now); back++ {
		earlier := &before[len(before)-back]
		frame := &now[len(now)-back]
		if earlier.framePlace != frame.framePlace {
			return
		}
		if back == 1 || !earlier.code.function.isPassing {
			frame.code = earlier.code
		}
	}
}

// isSettled says whether an equal header proves that it is still the same code.
// Without a version, a loop around exec can make new code whose every part is at the old one's address.
func (c *code) isSettled() bool {
	return c.function != nil && (c.version != 0 || c.sightings >= sightingsToSettle && !c.function.isPassing)
}

// isPassing recognises the kinds of code that programs make, run and drop: a module's body, and what has no file.
func isPassing(file, name string) bool {
	return name == moduleBody || strings.HasPrefix(file, "<") && !strings.HasPrefix(file, "<frozen ")
}

func (p *Process) readCodeHeader(address uint64) (header codeHeader, isCode bool) {
	l := &p.layout
	content := p.reader.view.bytes(address, l.codeSize())
	header = codeHeader{
		fileAt:    content.word(l.code.file),
		nameAt:    content.word(l.code.name),
		linesAt:   content.word(l.code.lines),
		firstLine: content.int32(l.code.firstLine),
		slots:     min(max(content.int32(l.code.locals)+content.int32(l.code.stackSize), 0), maxSlots),
		length:    math.MaxInt32,
		locals:    max(content.int32(l.code.locals), 0),
	}
	if l.minor >= firstWithDataStack {
		header.firstTraceable = content.int32(l.code.firstTraceable)
		header.length = content.int32(l.object.size)
	}
	if l.code.version != 0 {
		header.version = content.uint32(l.code.version)
	}
	return header, content.word(l.object.kind) == p.codeType
}

func (p *Process) readFunctions(codes []*code) error {
	view := &p.reader.view
	for _, code := range codes {
		for _, address := range [...]uint64{code.fileAt, code.nameAt, code.linesAt} {
			view.want(spanAt(address, restOfPage(address, likelyObject)))
		}
	}
	view.fetch()
	for _, code := range codes {
		function := p.readFunction(code.codeHeader)
		if function == nil {
			return ErrTorn
		}
		if function != code.function {
			code.sightings = 0
		}
		code.function = function
		code.sightings++
	}
	return nil
}

// readFunction returns nil if the parts are not what they should be.
func (p *Process) readFunction(header codeHeader) *function {
	file, hasFile := p.readText(header.fileAt)
	name, hasName := p.readText(header.nameAt)
	table, hasTable := p.readBytes(header.linesAt)
	if !hasFile || !hasName || !hasTable {
		return nil
	}
	return p.reader.functions.find(source{file: file, name: name, firstLine: header.firstLine, minor: p.layout.minor}, table)
}
