// Package spill sorts any number of records by time in bounded memory. Sorted
// runs go to one temporary file that has no name, so nothing outlives the process.
package spill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"
)

const (
	// runBytes and runRecords bound what a Writer holds.
	runBytes   = 8 << 20
	runRecords = 1 << 18
	// keptBytes of runs stay in memory, so that small jobs need no disk.
	keptBytes = 8 << 20
)

// Sorter gathers the records of its Writers.
type Sorter struct {
	// Dirs are tried in turn for the temporary file.
	Dirs []string

	mu         sync.Mutex
	file       *os.File
	size, kept int64
	runs       []*run
	spare      []*buffers
}

type entry struct {
	key        int64
	start, end uint32
}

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

// NewWriter may be called from any goroutine.
func (s *Sorter) NewWriter(source int) *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Writer{Source: source, sorter: s, buffers: &buffers{}}
	if last := len(s.spare) - 1; last >= 0 {
		w.buffers, s.spare = s.spare[last], s.spare[:last]
	}
	return w
}

// Add copies payload.
func (w *Writer) Add(key int64, payload []byte) {
	start := uint32(len(w.payloads))
	w.payloads = append(w.payloads, payload...)
	w.entries = append(w.entries, entry{key, start, uint32(len(w.payloads))})
	if len(w.entries) == runRecords || len(w.payloads) >= runBytes {
		w.flush()
	}
}

// Err is the first failure to store a run.
func (w *Writer) Err() error { return w.err }

// Close ends the Writer's records.
func (w *Writer) Close() error {
	w.flush()
	w.sorter.mu.Lock()
	defer w.sorter.mu.Unlock()
	w.sorter.spare, w.buffers = append(w.sorter.spare, w.buffers), nil
	return w.err
}

// flush stores a run. Each record is its key's distance from the last, its length and its payload.
func (w *Writer) flush() {
	if len(w.entries) > 0 && w.err == nil {
		w.sort()
		out, last := w.out[:0], w.entries[0].key
		for _, e := range w.entries {
			out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(e.key-last)), uint64(e.end-e.start))
			out, last = append(out, w.payloads[e.start:e.end]...), e.key
		}
		w.out, w.err = out, w.sorter.store(&run{writer: w, key: w.entries[0].key}, out)
	}
	w.entries, w.payloads = w.entries[:0], w.payloads[:0]
}

// sort merges the ascending stretches, of which traces have few and long ones. It is stable.
func (b *buffers) sort() {
	stretchEnd := func(at int) int {
		for at++; at < len(b.entries) && b.entries[at-1].key <= b.entries[at].key; {
			at++
		}
		return min(at, len(b.entries))
	}
	for stretchEnd(0) < len(b.entries) {
		merged := slices.Grow(b.scratch[:0], len(b.entries))
		for start := 0; start < len(b.entries); {
			middle := stretchEnd(start)
			end := stretchEnd(middle)
			left, right := b.entries[start:middle], b.entries[middle:end]
			for len(left) > 0 && len(right) > 0 {
				if right[0].key < left[0].key {
					merged, right = append(merged, right[0]), right[1:]
				} else {
					merged, left = append(merged, left[0]), left[1:]
				}
			}
			merged, start = append(append(merged, left...), right...), end
		}
		b.entries, b.scratch = merged, b.entries
	}
}

func (s *Sorter) store(r *run, data []byte) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept+int64(len(data)) <= keptBytes {
		r.data, s.kept = bytes.Clone(data), s.kept+int64(len(data))
		s.runs = append(s.runs, r)
		return nil
	}
	for i := 0; s.file == nil && i < len(s.Dirs); i++ {
		if s.file, err = os.CreateTemp(s.Dirs[i], ".gpuwrap-sort-"); err == nil {
			_ = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(data, s.size)
	}
	if err != nil {
		return fmt.Errorf("sorting the events needs temporary space: %w", err)
	}
	r.next, r.end = s.size, s.size+int64(len(data))
	s.size, s.runs = r.end, append(s.runs, r)
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
