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

// run is a sorted stretch of one Writer's records, and the place reached in it.
type run struct {
	writer  *Writer
	key     int64
	payload []byte
	// data is unread; the file holds the rest, from next to end.
	data, buffer []byte
	next, end    int64
}

// Merge visits every record in order of key, once all Writers are closed. The
// payload is valid only during the call. It can be done only once.
func (s *Sorter) Merge(visit func(key int64, source int, payload []byte) error) error {
	s.spare = nil
	waiting := s.runs
	for _, r := range waiting {
		r.key += r.writer.Offset
	}
	slices.SortStableFunc(waiting, func(a, b *run) int { return cmp.Compare(a.key, b.key) })
	bufferSize := min(max(mergeBytes/max(len(waiting), 1), 4<<10), 128<<10)

	// A run joins the heap only when its time has come, which keeps the heap small.
	var heap []*run
	for len(heap)+len(waiting) > 0 {
		if len(waiting) > 0 && (len(heap) == 0 || waiting[0].key < heap[0].key) {
			// It comes first, and a heap's root may be pushed down any one path.
			heap = append(heap, nil)
			for at := len(heap) - 1; at > 0; at = (at - 1) / 2 {
				heap[at] = heap[(at-1)/2]
			}
			heap[0], waiting = waiting[0], waiting[1:]
		} else if err := visit(heap[0].key, heap[0].writer.Source, heap[0].payload); err != nil {
			return err
		}
		if r := heap[0]; len(r.data) == 0 && r.next == r.end {
			r.buffer, r.data, r.payload = nil, nil, nil
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		} else if err := r.advance(s.file, bufferSize); err != nil {
			return fmt.Errorf("reading the sorted events back: %w", err)
		}
		siftDown(heap)
	}
	return nil
}

func siftDown(heap []*run) {
	for at, child := 0, 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].key < heap[child].key {
			child++
		}
		if heap[at].key <= heap[child].key {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
	}
}

func (r *run) advance(file *os.File, bufferSize int) error {
	for {
		step, stepSize := binary.Uvarint(r.data)
		length, lengthSize := binary.Uvarint(r.data[stepSize:])
		end := stepSize + lengthSize + int(length)
		if stepSize > 0 && lengthSize > 0 && end <= len(r.data) {
			r.key, r.payload, r.data = r.key+int64(step), r.data[end-int(length):end], r.data[end:]
			return nil
		}
		if r.next == r.end {
			return io.ErrUnexpectedEOF
		}
		if size := max(end, bufferSize); len(r.buffer) != size {
			r.buffer = make([]byte, size)
		}
		kept := copy(r.buffer, r.data)
		r.data = r.buffer[:min(int64(len(r.buffer)), int64(kept)+r.end-r.next)]
		if _, err := file.ReadAt(r.data[kept:], r.next); err != nil {
			return err
		}
		r.next += int64(len(r.data) - kept)
	}
}

// Fields reads a payload that was made with binary.AppendUvarint.
type Fields []byte

// Next takes one number.
func (f *Fields) Next() int64 {
	value, size := binary.Uvarint(*f)
	*f = (*f)[size:]
	return int64(value)
}

// Bytes takes a length, and that many bytes.
func (f *Fields) Bytes() []byte {
	length := f.Next()
	taken := (*f)[:length]
	*f = (*f)[length:]
	return taken
}

// Append adds numbers for Next to take.
func Append(payload []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		payload = binary.AppendUvarint(payload, uint64(number))
	}
	return payload
}
