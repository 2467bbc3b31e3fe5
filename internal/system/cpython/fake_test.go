package cpython

import (
	"encoding/binary"
	"fmt"
	"strings"
)

const (
	fakeBase = 0x10000
	// fakeCodeLength is the count of instructions in each code object. Instruction n is n lines below the first line.
	fakeCodeLength = 8
)

// fakePython is the memory of a made-up Python, and a Process that reads it.
type fakePython struct {
	*Process
	content []byte
	calls   int
	err     error
	// state is the interpreter's.
	state uint64
}

func (f *fakePython) read(into []byte, spans []span) (count int, err error) {
	f.calls++
	for _, s := range spans {
		if f.err != nil || !covers(spanAt(fakeBase, cap(f.content)), s) {
			break
		}
		count += copy(into[count:], f.content[:cap(f.content)][s.Base-fakeBase:][:s.Len])
	}
	return count, f.err
}

func newFakePython(minor, size int) *fakePython {
	f := &fakePython{content: make([]byte, size)[:0]}
	f.Process = &Process{reader: &Reader{}, pid: 100, memory: f, layout: layoutOf(minor)}
	f.ids.translate = func(own int) int { return own }
	f.codeType = f.allocate(8)
	f.bytesType = f.allocate(8)
	f.textType = f.allocate(8)
	f.birthmarkAt = f.allocate(8)
	f.birthmark = 42
	f.set(f.birthmarkAt, 0, f.birthmark)
	f.runtime = f.allocate(96)
	f.state = f.allocate(80)
	f.set(f.runtime, f.layout.runtime.interpreters+wordSize, f.state)
	return f
}

func (f *fakePython) allocate(size int) uint64 {
	address := uint64(fakeBase + len(f.content))
	f.content = f.content[:len(f.content)+(size+7)&^7]
	return address
}

func (f *fakePython) at(address uint64, offset int) []byte {
	return f.content[int(address-fakeBase)+offset:]
}

func (f *fakePython) set(address uint64, offset int, value uint64) {
	binary.LittleEndian.PutUint64(f.at(address, offset), value)
}

func (f *fakePython) set32(address uint64, offset, value int) {
	binary.LittleEndian.PutUint32(f.at(address, offset), uint32(value))
}

// text makes a string of four bytes to a character.
func (f *fakePython) text(words string) uint64 {
	const wideAndCompact = 4<<2 | 1<<5
	characters := []rune(words)
	address := f.allocate(f.layout.text.compact + 4*len(characters))
	f.set(address, f.layout.object.kind, f.textType)
	f.set(address, f.layout.object.size, uint64(len(characters)))
	f.set32(address, f.layout.text.state, wideAndCompact)
	for index, character := range characters {
		f.set32(address, f.layout.text.compact+4*index, int(character))
	}
	return address
}

func (f *fakePython) lineTable() uint64 {
	table := "\xd0\x00\x00" + strings.Repeat("\xd8\x00\x00", fakeCodeLength-1)
	switch f.layout.minor {
	case 9:
		table = strings.Repeat("\x02\x01", fakeCodeLength-1)
	case 10:
		table = "\x02\x00" + strings.Repeat("\x02\x01", fakeCodeLength-1)
	}
	address := f.allocate(f.layout.object.bytes + len(table))
	f.set(address, f.layout.object.kind, f.bytesType)
	f.set(address, f.layout.object.size, uint64(len(table)))
	copy(f.at(address, f.layout.object.bytes), table)
	return address
}

// code makes a function of a.py that has one variable and one operand.
func (f *fakePython) code(name string, firstLine int) uint64 {
	l := &f.layout
	address := f.allocate(l.codeSize())
	f.set(address, l.object.kind, f.codeType)
	f.set(address, l.object.size, fakeCodeLength)
	f.set(address, l.code.file, f.text("a.py"))
	f.set(address, l.code.name, f.text(name))
	f.set(address, l.code.lines, f.lineTable())
	f.set32(address, l.code.firstLine, firstLine)
	f.set32(address, l.code.locals, 1)
	f.set32(address, l.code.stackSize, 1)
	if l.code.version != 0 {
		f.set32(address, l.code.version, int(address))
	}
	return address
}

func (f *fakePython) frame(caller, code uint64, position int) uint64 {
	l := &f.layout
	address := f.allocate(l.frame.slots + 2*wordSize)
	f.set(address, l.frame.previous, caller)
	f.set(address, l.frame.code, code)
	switch l.minor {
	case 9:
		f.set32(address, l.frame.instruction, 2*position)
		f.at(address, l.frame.flag)[0] = 1
	case 10:
		f.set32(address, l.frame.instruction, position)
	default:
		f.set(address, l.frame.instruction, code+uint64(l.code.instructions+2*position))
	}
	return address
}

// thread adds one. The first is the main one.
func (f *fakePython) thread(tid int, innermost uint64) {
	const glibcTID = 720
	l := &f.layout
	pthread := f.allocate(glibcTID + 4)
	f.set32(pthread, glibcTID, tid)
	address := f.allocate(l.threadSize())
	head := record(f.at(f.state, l.runtime.threads)).word(0)
	if head == 0 {
		f.set(f.runtime, l.runtime.mainThread, pthread)
	}
	f.set(f.state, l.runtime.threads, address)
	f.set(address, l.thread.next, head)
	f.set(address, l.thread.interpreter, f.state)
	f.set(address, l.thread.pthread, pthread)
	if l.hasCFrame() {
		f.set(address, l.thread.tid, uint64(tid))
		cframe := f.allocate(2 * wordSize)
		f.set(cframe, l.thread.cframeFrame, innermost)
		innermost = cframe
	}
	f.set(address, l.thread.frame, innermost)
}

// fakeProgram has two threads. outer and inner are the frames of its main one.
type fakeProgram struct {
	*fakePython
	outer, inner, innerCode uint64
}

const fakeStacks = "[a.py:13 in lädt a.py:3 in <module>] [a.py:21 in run]"

func newFakeProgram(minor int) fakeProgram {
	f := fakeProgram{fakePython: newFakePython(minor, 2*pageSize)}
	f.innerCode = f.code("lädt", 10)
	f.outer = f.frame(0, f.code(moduleBody, 1), 2)
	f.inner = f.frame(f.outer, f.innerCode, 3)
	f.thread(100, f.inner)
	f.thread(101, f.frame(0, f.code("run", 20), 1))
	return f
}

// stacks gives the frames of all threads, or the error.
func (f *fakePython) stacks() string {
	threads, err := f.Threads(nil)
	if err != nil {
		return err.Error()
	}
	return describeThreads(threads)
}

func describeThreads(threads []Thread) string {
	var stacks []string
	for _, thread := range threads {
		stacks = append(stacks, fmt.Sprint(thread.Frames))
	}
	return strings.Join(stacks, " ")
}
