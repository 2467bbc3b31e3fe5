package spill

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

// mergeBytes is shared out among the runs' read buffers.
const mergeBytes = 24 << 20

// run is a sorted batch of one Writer's records, and the place that Merge has reached in it.
type run struct {
	writer *Writer
	// key and payload are the present record's. Before the first advance, key is the first record's.
	key     int64
	payload []byte
	lastKey int64
	// data is read and not yet decoded. It lies in buffer, unless the whole run was kept in memory.
	data, buffer []byte
	// The temporary file holds the rest of the run, from next to end.
	next, end int64
}

// Merge visits every record in order of key, once all Writers are closed. The
// payload is valid only during the call.
func (s *Sorter) Merge(visit func(key int64, source int, payload []byte) error) error {
	return s.MergeSome(func(int64, int64) bool { return true }, visit)
}

// MergeSome is Merge for the runs that are wanted, going by their first and last keys. It may be done again and again.
func (s *Sorter) MergeSome(wanted func(first, last int64) bool, visit func(key int64, source int, payload []byte) error) error {
	s.spare = nil
	var waiting []*run
	for _, stored := range s.runs {
		r := *stored
		r.key += r.writer.Offset
		if wanted(r.key, r.lastKey+r.writer.Offset) {
			waiting = append(waiting, &r)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *run) int { return cmp.Compare(a.key, b.key) })
	bufferSize := min(max(mergeBytes/max(len(waiting), 1), 4<<10), 128<<10)

	// A run joins the heap only when its first key is the least, which keeps the heap small.
	var heap []*run
	for len(heap)+len(waiting) > 0 {
		if len(waiting) > 0 && (len(heap) == 0 || waiting[0].key < heap[0].key) {
			heap = pushRoot(heap, waiting[0])
			waiting = waiting[1:]
		} else if err := visit(heap[0].key, heap[0].writer.Source, heap[0].payload); err != nil {
			return err
		}
		// Either way, the root needs its next record.
		root := heap[0]
		if len(root.data) == 0 && root.next == root.end {
			*root = run{} // frees its buffer
			last := len(heap) - 1
			heap[0] = heap[last]
			heap = heap[:last]
		} else if err := root.advance(s.file, bufferSize); err != nil {
			return fmt.Errorf("reading the sorted events back: %w", err)
		}
		siftDown(heap)
	}
	return nil
}

// pushRoot adds a run whose key is less than all others. Each run on the path
// from the root to the new leaf moves down one place.
func pushRoot(heap []*run, least *run) []*run {
	heap = append(heap, nil)
	for at := len(heap) - 1; at > 0; at = (at - 1) / 2 {
		heap[at] = heap[(at-1)/2]
	}
	heap[0] = least
	return heap
}

// siftDown moves the root to its place.
func siftDown(heap []*run) {
	at := 0
	for child := 1; child < len(heap); child = 2*at + 1 {
		if child+1 < len(heap) && heap[child+1].key < heap[child].key {
			child++
		}
		if heap[at].key <= heap[child].key {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
		at = child
	}
}

// advance decodes the run's next record, which encode wrote.
func (r *run) advance(file *os.File, bufferSize int) error {
	for {
		step, stepSize := binary.Uvarint(r.data)
		length, lengthSize := binary.Uvarint(r.data[stepSize:])
		end := stepSize + lengthSize + int(length)
		if stepSize > 0 && lengthSize > 0 && end <= len(r.data) {
			r.key += int64(step)
			r.payload = r.data[end-int(length) : end]
			r.data = r.data[end:]
			return nil
		}
		if err := r.refill(file, max(end, bufferSize)); err != nil {
			return err
		}
	}
}

// refill reads on from the file, until data has size bytes or the run ends.
func (r *run) refill(file *os.File, size int) error {
	if r.next == r.end {
		return io.ErrUnexpectedEOF
	}
	if len(r.buffer) != size {
		r.buffer = make([]byte, size)
	}
	kept := copy(r.buffer, r.data)
	wanted := min(int64(size-kept), r.end-r.next)
	r.data = r.buffer[:kept+int(wanted)]
	if _, err := file.ReadAt(r.data[kept:], r.next); err != nil {
		return err
	}
	r.next += wanted
	return nil
}
