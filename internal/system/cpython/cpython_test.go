package cpython

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// forEachFake covers the versions whose offsets are fixed. The later ones bring their own.
func forEachFake(t *testing.T, test func(t *testing.T, f fakeProgram)) {
	for minor := oldestMinor; minor < firstWithTable; minor++ {
		t.Run(fmt.Sprint("3.", minor), func(t *testing.T) { test(t, newFakeProgram(minor)) })
	}
}

func TestThreadsHaveTheirFramesAndIDs(t *testing.T) {
	forEachFake(t, func(t *testing.T, f fakeProgram) {
		Equal(t, "the stacks", f.stacks(), fakeStacks)
		threads, err := f.Threads(func(tid int, main bool) bool { return tid == 101 && !main })
		Must(t, err)
		Equal(t, "the wanted stack", describeThreads(threads), "[a.py:21 in run]")
	})
}

func TestASampleOfAKnownStackTakesThreeSystemCalls(t *testing.T) {
	forEachFake(t, func(t *testing.T, f fakeProgram) {
		// The first read of all starts the Reader's table of functions, and so does not count.
		for range 1 + sightingsToSettle {
			f.stacks()
		}
		f.calls = 0
		_, err := f.Threads(func(_ int, main bool) bool { return main })
		Must(t, err)
		Equal(t, "system calls", f.calls, 3)
	})
}

func TestNewCodeAtAnOldAddressGetsItsOwnName(t *testing.T) {
	forEachFake(t, func(t *testing.T, f fakeProgram) {
		f.stacks()
		name := record(f.at(f.innerCode, f.layout.code.name)).word(0)
		f.set32(name, f.layout.text.compact, 'L')
		if f.layout.code.version != 0 {
			f.set32(f.innerCode, f.layout.code.version, 1)
		}
		Contains(t, f.stacks(), "in Lädt")
	})
}

func TestProgressFollowsPointersInSlots(t *testing.T) {
	forEachFake(t, func(t *testing.T, f fakeProgram) {
		progress := func() uint64 {
			threads, err := f.Threads(nil)
			Must(t, err)
			return threads[0].Progress
		}
		before := progress()
		Equal(t, "progress without a change", progress(), before)
		f.set(f.outer, f.layout.frame.slots, 0x1234)
		Equal(t, "it differs after an assignment", progress() != before, true)
	})
}

func TestMixturesOfTwoMomentsGiveNoWrongFrames(t *testing.T) {
	const outerOnly = "[a.py:3 in <module>] [a.py:21 in run]"
	torn := ErrTorn.Error()
	for _, c := range []struct {
		name   string
		minor  int
		change func(f fakeProgram, l *frameLayout)
		want   string
	}{
		{"a frame that has ended", 9, func(f fakeProgram, l *frameLayout) { f.at(f.inner, l.flag)[0] = 0 }, outerOnly},
		{"a generator that has yielded", 10, func(f fakeProgram, l *frameLayout) { f.at(f.inner, l.flag)[0] = 0xff }, outerOnly},
		{"a caller that runs again", 12, func(f fakeProgram, l *frameLayout) { f.set32(f.outer, l.stackTop, -1) }, outerOnly},
		{"a frame that is being set up", 11, func(f fakeProgram, _ *frameLayout) {
			f.set32(f.innerCode, f.layout.code.firstTraceable, 4)
		}, outerOnly},
		{"a mark of a call from C", 12, func(f fakeProgram, l *frameLayout) { f.at(f.inner, l.owner)[0] = ownedByC }, outerOnly},
		{"a circle", 12, func(f fakeProgram, l *frameLayout) { f.set(f.outer, l.previous, f.inner) }, torn},
		{"a caller that is not mapped", 10, func(f fakeProgram, l *frameLayout) { f.set(f.inner, l.previous, 8) }, torn},
		{"code that is none", 11, func(f fakeProgram, l *frameLayout) { f.set(f.inner, l.code, f.outer) }, torn},
		{"an instruction of other code", 12, func(f fakeProgram, l *frameLayout) { f.set(f.inner, l.instruction, f.outer) }, torn},
		{"a generator with no caller", 11, func(f fakeProgram, l *frameLayout) { f.at(f.outer, l.owner)[0] = ownedByGenerator }, torn},
		{"an exec", 12, func(f fakeProgram, _ *frameLayout) { f.set(f.birthmarkAt, 0, 1) }, ErrNotPython.Error()},
		{"an exit", 12, func(f fakeProgram, _ *frameLayout) { f.err = syscall.ESRCH }, ErrNotPython.Error()},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFakeProgram(c.minor)
			c.change(f, &f.layout.frame)
			Equal(t, "the stacks", f.stacks(), c.want)
		})
	}
}

func TestADeepStackLosesItsMiddle(t *testing.T) {
	for depth, end := range map[int]string{300: "a.py:1 in <module>]", maxDepth + 1: LeftOut + "]"} {
		f := newFakePython(12, 1<<20)
		frame := f.frame(0, f.code(moduleBody, 1), 0)
		recurse := f.code("recurse", 5)
		for range depth {
			frame = f.frame(frame, recurse, 1)
		}
		f.thread(100, frame)
		stack := f.stacks()
		Equal(t, "it ends with "+end, strings.HasSuffix(stack, end), true)
		Equal(t, "gaps", strings.Count(stack, LeftOut), 1)
		Equal(t, "it is bounded", strings.Count(stack, " in ") <= innermostKept+outermostKept+1, true)
	}
}

func TestFunctionsAreSharedAndBounded(t *testing.T) {
	var all functions
	first := all.find(source{name: "f", minor: 12}, nil)
	Equal(t, "the same function", all.find(source{name: "f", minor: 12}, nil), first)
	long := strings.Repeat("x", maxFunctionBytes/4)
	for line := range 8 {
		all.find(source{file: long, firstLine: line, minor: 12}, nil)
	}
	Equal(t, "it has forgotten some", len(all.known) < 8 && all.generation > 1, true)
}

func TestRefusalsSayWhy(t *testing.T) {
	for version, want := range map[uint64]string{0x030f00f0: "Python 3.15 is not supported", 0x030e00b1: "an alpha or beta of Python 3.14"} {
		_, err := parseVersion(version)
		Fails(t, err, want)
	}
	Fails(t, refusal(false, "1"), "seccomp")
	Fails(t, refusal(true, "2"), "kernel.yama.ptrace_scope is 2")
	Fails(t, refusal(true, "1"), "not dumpable")
	Equal(t, "a refusal is taken for an exit", errors.Is(explain(syscall.EPERM), ErrNotPython), false)
}

// readDamaged overwrites words of a program's memory, three bytes of damage to each, and reads it before and after.
func readDamaged(t *testing.T, minor int, damage []byte) {
	f := newFakeProgram(minor)
	f.stacks()
	for ; len(damage) >= 3; damage = damage[3:] {
		words := len(f.content) / wordSize
		// Most damage is a pointer to some other object, which gets past the first check.
		values := []uint64{fakeBase + uint64(int(damage[2])*4%words*wordSize), 1 << (damage[2] % 64), -uint64(damage[2])}
		f.set(fakeBase, (int(damage[0])<<8|int(damage[1]))%words*wordSize, values[damage[0]%3])
		threads, _ := f.Threads(nil)
		for _, thread := range threads {
			Equal(t, "the stack is bounded", len(thread.Frames) <= innermostKept+outermostKept+1, true)
		}
	}
	// The same bytes must do no harm as an executable, a table of offsets or a table of lines.
	for offset := uint64(0); offset < 4096; offset += 1024 {
		_ = f.findInterpreter(start{headers: fakeBase + offset, headerCount: 9})
		damaged := image{view: &f.reader.view, symbols: fakeBase, strings: fakeBase, hash: fakeBase + offset, debug: fakeBase + offset}
		_, _ = findPython(damaged.view, damaged)
		damaged.gnuHash = damaged.hash
		damaged.lookup("_PyRuntime")
	}
	parseLines(minor, 1, f.content)
	f.layout = layoutOf(minor%2 + firstWithTable)
	if f.layout.adopt(append([]byte("xdebugpy"), f.content...)) == nil {
		f.stacks()
	}
}

func TestDamagedMemoryDoesNoHarm(t *testing.T) {
	random := rand.NewChaCha8([32]byte{13})
	for round := range Rounds(200) {
		damage := make([]byte, 3*60)
		_, _ = random.Read(damage)
		readDamaged(t, oldestMinor+round%4, damage)
	}
}

func FuzzMemory(f *testing.F) {
	f.Add(byte(3), []byte("some damage"))
	f.Fuzz(func(t *testing.T, version byte, damage []byte) { readDamaged(t, oldestMinor+int(version%4), damage) })
}

func TestATableOfOffsetsIsCheckedBeforeUse(t *testing.T) {
	for name, offset := range map[string]byte{"offsets of 0": 0, "a frame's owner beyond its end": 16} {
		table := make(record, tableSize)
		for position := 0; position < tableSize; position += wordSize {
			table[position] = offset
		}
		copy(table, "xdebugpy")
		l := layoutOf(13)
		Equal(t, "it refuses "+name, l.adopt(table) != nil, true)
	}
}
