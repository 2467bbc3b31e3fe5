package cpython

import (
	"hash/maphash"
	"sort"
)

const (
	// maxFunctionBytes bounds the memory of a Reader's functions.
	maxFunctionBytes = 3 << 20
	moduleBody       = "<module>"
)

// function is what a stack shows of a code object. It does not depend on any address, so all processes share it.
type function struct {
	source
	lines     []lineRange
	isPassing bool
}

type source struct {
	file, name       string
	firstLine, minor int
}

type functionKey struct {
	source
	tableHash uint64
}

// functions finds a function by its content.
type functions struct {
	known map[functionKey]*function
	seed  maphash.Seed
	bytes int
	// generation goes up when all is forgotten, which tells the processes to let go as well.
	generation int
}

func (f *functions) find(from source, table []byte) *function {
	const overhead, rangeSize = 200, 8
	if f.known == nil || f.bytes > maxFunctionBytes {
		*f = functions{known: map[functionKey]*function{}, seed: maphash.MakeSeed(), generation: f.generation + 1}
	}
	key := functionKey{from, maphash.Bytes(f.seed, table)}
	found := f.known[key]
	if found == nil {
		found = &function{source: from, lines: parseLines(from.minor, from.firstLine, table), isPassing: isPassing(from.file, from.name)}
		f.known[key] = found
		f.bytes += overhead + len(from.file) + len(from.name) + cap(found.lines)*rangeSize
	}
	return found
}

// lineAt is the line of the instruction at a position.
func (f *function) lineAt(position int) int {
	after := sort.Search(len(f.lines), func(index int) bool { return int(f.lines[index].start) > position })
	if after == 0 {
		return f.firstLine
	}
	return int(f.lines[after-1].line)
}
