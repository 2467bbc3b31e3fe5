package cpython

import "fmt"

const (
	oldestMinor = 9
	newestMinor = 14
	// firstWithDataStack is the version from which most frames lie side by side, and are no longer objects.
	firstWithDataStack = 11
	// firstWithTable is the version from which _PyRuntime begins with a table of offsets.
	firstWithTable = 13
	tableSize      = 512
)

// layout has the offsets of the fields that are read. They are the same on x86-64 and arm64.
// testdata/offsets.c gives each one's name in CPython's headers, against which a test checks them.
type layout struct {
	minor        int
	freeThreaded bool
	object       objectLayout
	runtime      runtimeLayout
	thread       threadLayout
	frame        frameLayout
	code         codeLayout
	text         textLayout
}

type objectLayout struct {
	// kind is the pointer to the type, and size the count of a variable part.
	kind, size int
	// bytes is where the content of a bytes object begins.
	bytes int
}

type runtimeLayout struct {
	// interpreters is the head of their list. The main interpreter is in the next word.
	interpreters, mainThread int
	// threads is the head of their list, in an interpreter.
	threads int
}

type threadLayout struct {
	next, interpreter, pthread, serial int
	// frame points to the innermost frame, or in 3.11 and 3.12 to a structure that has that pointer at cframeFrame.
	frame, cframeFrame int
	// tid and top are 0 before 3.11. top is the end of the data stack.
	tid, top int
}

type frameLayout struct {
	previous, code, instruction, globals, owner int
	// slots are the local variables, followed by the stack of operands.
	slots int
	// stackTop is negative while the frame itself runs, or is in a call to C. Only 3.11 to 3.13 have it.
	stackTop int
	// copyIndex says which thread's copy of the instructions a frame runs. Only a free-threaded 3.14 has it.
	copyIndex int
	// flag is a byte. It says in 3.9 and 3.10 whether the frame is running, and in 3.11 whether C has called it.
	flag int
}

type codeLayout struct {
	file, name, lines, firstLine, locals, stackSize int
	// instructions and firstTraceable are 0 before 3.11.
	instructions, firstTraceable int
	// version is different for each code object of a process. It is 0 before 3.12.
	version int
	// copies goes with copyIndex.
	copies int
}

type textLayout struct {
	state int
	// ascii and compact are the sizes of the headers of those two kinds of string.
	ascii, compact int
	// kindBit is where the width of a character begins within state.
	kindBit int
}

// layoutOf describes a version's usual build, as the changes from the version before it.
func layoutOf(minor int) layout {
	l := layout{minor: minor}
	l.object = objectLayout{kind: 8, size: 16, bytes: 32}
	l.runtime = runtimeLayout{interpreters: 32, mainThread: 72, threads: 8}
	l.thread = threadLayout{next: 8, interpreter: 16, frame: 24, pthread: 176, serial: 256}
	l.frame = frameLayout{previous: 24, code: 32, globals: 48, instruction: 104, flag: 116, slots: 360}
	l.code = codeLayout{locals: 28, stackSize: 32, firstLine: 40, file: 104, name: 112, lines: 120}
	l.text = textLayout{state: 32, ascii: 48, compact: 72, kindBit: 2}
	if minor >= 10 {
		l.frame.instruction = 96
		l.frame.flag = 108
		l.frame.slots = 352
	}
	if minor >= 11 {
		l.runtime = runtimeLayout{interpreters: 40, mainThread: 80, threads: 16}
		l.thread = threadLayout{next: 8, interpreter: 16, frame: 56, cframeFrame: 8, pthread: 152, tid: 160, serial: 240, top: 304}
		l.frame = frameLayout{globals: 8, code: 32, previous: 48, instruction: 56, stackTop: 64, flag: 68, owner: 69, slots: 72}
		l.code = codeLayout{stackSize: 68, firstLine: 72, locals: 76, file: 112, name: 120, lines: 136, firstTraceable: 168, instructions: 184}
	}
	if minor >= 12 {
		l.runtime = runtimeLayout{interpreters: 40, mainThread: 64, threads: 72}
		l.thread = threadLayout{next: 8, interpreter: 16, frame: 56, pthread: 136, tid: 144, serial: 224, top: 240}
		l.frame = frameLayout{code: 0, previous: 8, globals: 24, instruction: 56, stackTop: 64, owner: 70, slots: 72}
		l.code = codeLayout{stackSize: 64, firstLine: 68, locals: 72, version: 92, file: 112, name: 120, lines: 136}
		l.code.firstTraceable = 176
		l.code.instructions = 192
		l.text.ascii = 40
		l.text.compact = 56
	}
	if minor >= 14 {
		l.frame.stackTop = 0
	}
	return l
}

func (l *layout) hasCFrame() bool { return l.minor == 11 || l.minor == 12 }

// tableEntry is a word of _Py_DebugOffsets, by its position in 3.13 and in 3.14. Position 0 means that it is not there.
type tableEntry struct {
	field        *int
	in313, in314 int
}

func (l *layout) tableEntries() []tableEntry {
	return []tableEntry{
		{&l.runtime.interpreters, 5, 5},
		{&l.runtime.threads, 9, 9},
		{&l.thread.next, 21, 24},
		{&l.thread.interpreter, 22, 25},
		{&l.thread.frame, 23, 26},
		{&l.thread.pthread, 24, 27},
		{&l.thread.tid, 25, 28},
		{&l.thread.top, 26, 29},
		{&l.frame.previous, 29, 32},
		{&l.frame.code, 30, 33},
		{&l.frame.instruction, 31, 34},
		{&l.frame.slots, 32, 35},
		{&l.frame.owner, 33, 36},
		{&l.frame.copyIndex, 0, 38},
		{&l.code.file, 35, 40},
		{&l.code.name, 36, 41},
		{&l.code.lines, 38, 43},
		{&l.code.firstLine, 39, 44},
		{&l.code.instructions, 43, 48},
		{&l.code.copies, 0, 49},
		{&l.object.kind, 45, 51},
	}
}

// adopt takes the offsets from a process's own table, which also describes free-threaded and debug builds.
func (l *layout) adopt(table record) error {
	const maxOffset = 64 << 10
	if len(table) < tableSize || string(table[:wordSize]) != "xdebugpy" {
		// The table is part of the file, but a host program's copy of it is filled in only as the program starts.
		return ErrNotPython
	}
	l.freeThreaded = table.word(2*wordSize) != 0
	for _, entry := range l.tableEntries() {
		position := entry.in313
		if l.minor == 14 {
			position = entry.in314
		}
		if position == 0 {
			continue
		}
		offset := table.word(position * wordSize)
		if offset > maxOffset {
			return unusualBuild(fmt.Sprintf("3.%d", l.minor))
		}
		*entry.field = int(offset)
	}
	l.deriveFromNeighbours()
	if l.code.stackSize < 0 || l.code.firstTraceable < 0 || l.thread.serial < 0 || l.frame.owner >= l.frame.slots {
		return unusualBuild(fmt.Sprintf("3.%d", l.minor))
	}
	return nil
}

// deriveFromNeighbours sets the offsets that are at a fixed distance from one in the table.
func (l *layout) deriveFromNeighbours() {
	l.runtime.mainThread = l.runtime.interpreters + 24
	// The table has the data stack's chunk, which lies between these two.
	chunk := l.thread.top
	l.thread.serial = chunk - 8
	l.thread.top = chunk + 8
	l.code.stackSize = l.code.firstLine - 4
	l.code.locals = l.code.firstLine + 4
	l.code.version = l.code.firstLine + 24
	l.code.firstTraceable = l.code.instructions - 16
	if l.code.copies != 0 {
		l.code.firstTraceable -= 8
	}
	header := l.object.kind + 8
	l.object.size = header
	l.object.bytes = header + 16
	l.text = textLayout{state: header + 16, ascii: header + 24, compact: header + 40, kindBit: 2}
	if l.freeThreaded && l.minor == 14 {
		l.text.kindBit = 8
	}
}
