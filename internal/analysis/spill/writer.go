package spill

import (
	"encoding/binary"
	"slices"
)

// A Writer stores its records as a run once it holds this many bytes, or this many records.
const (
	runBytes   = 8 << 20
	runRecords = 1 << 18
)

// entry is a record's key, and the place of its payload in payloads.
type entry struct {
	key        int64
	start, end uint32
}

// buffers are a Writer's memory. They are large, so a closed Writer hands them on to the next.
type buffers struct {
	entries, scratch []entry
	payloads, out    []byte
}

// Writer adds records from one goroutine.
type Writer struct {
	// Source tells Merge's caller whose record it has.
	Source int
	// Offset is added to every key. It may be set at any time before Merge.
	Offset int64

	sorter *Sorter
	*buffers
	err error
}

// Add adds a record. It copies payload.
func (w *Writer) Add(key int64, payload []byte) {
	start := uint32(len(w.payloads))
	w.payloads = append(w.payloads, payload...)
	w.entries = append(w.entries, entry{key, start, uint32(len(w.payloads))})
	if len(w.entries) == runRecords || len(w.payloads) >= runBytes {
		w.flush()
	}
}

// Err is the first failure to store a run. Later records are dropped.
func (w *Writer) Err() error { return w.err }

// Close stores the Writer's last records.
func (w *Writer) Close() error {
	w.flush()
	w.sorter.recycle(w.buffers)
	w.buffers = nil
	return w.err
}

func (w *Writer) flush() {
	if len(w.entries) > 0 && w.err == nil {
		w.sort()
		w.err = w.sorter.store(&run{writer: w, key: w.entries[0].key, lastKey: w.entries[len(w.entries)-1].key}, w.encode())
	}
	w.entries = w.entries[:0]
	w.payloads = w.payloads[:0]
}

// encode writes each record as its key's distance from the key before, its length and its payload.
func (b *buffers) encode() []byte {
	out := b.out[:0]
	previous := b.entries[0].key
	for _, e := range b.entries {
		out = binary.AppendUvarint(out, uint64(e.key-previous))
		out = binary.AppendUvarint(out, uint64(e.end-e.start))
		out = append(out, b.payloads[e.start:e.end]...)
		previous = e.key
	}
	b.out = out
	return out
}

// sort is a stable merge sort that starts from the stretches already in order.
// Traces have few and long ones, so it needs few passes.
func (b *buffers) sort() {
	for ascendingEnd(b.entries, 0) < len(b.entries) {
		merged := slices.Grow(b.scratch[:0], len(b.entries))
		for start := 0; start < len(b.entries); {
			middle := ascendingEnd(b.entries, start)
			end := ascendingEnd(b.entries, middle)
			merged = appendMerged(merged, b.entries[start:middle], b.entries[middle:end])
			start = end
		}
		b.scratch = b.entries
		b.entries = merged
	}
}

// ascendingEnd returns the end of the stretch in order that begins at start.
func ascendingEnd(entries []entry, start int) int {
	end := start + 1
	for end < len(entries) && entries[end-1].key <= entries[end].key {
		end++
	}
	return min(end, len(entries))
}

func appendMerged(out, left, right []entry) []entry {
	for len(left) > 0 && len(right) > 0 {
		if right[0].key < left[0].key {
			out = append(out, right[0])
			right = right[1:]
		} else {
			out = append(out, left[0])
			left = left[1:]
		}
	}
	out = append(out, left...)
	return append(out, right...)
}
