// Package spill sorts any number of records by time in bounded memory.
//
// Each Writer sorts its records in batches, called runs, and Merge then merges the
// runs. They go to one temporary file that has no name, so nothing outlives the process.
package spill

import (
	"bytes"
	"fmt"
	"os"
	"sync"
)

// keptBytes of runs stay in memory, so that small jobs need no disk.
const keptBytes = 8 << 20

// Sorter gathers the records of its Writers.
type Sorter struct {
	// Dirs are tried in turn for the temporary file.
	Dirs []string

	mu   sync.Mutex
	file *os.File
	// size is the bytes of the runs in the file, and kept of those in memory.
	size, kept int64
	runs       []*run
	spare      []*buffers
}

// NewWriter may be called from any goroutine.
func (s *Sorter) NewWriter(source int) *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Writer{Source: source, sorter: s, buffers: &buffers{}}
	if last := len(s.spare) - 1; last >= 0 {
		w.buffers = s.spare[last]
		s.spare = s.spare[:last]
	}
	return w
}

func (s *Sorter) recycle(b *buffers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = append(s.spare, b)
}

// store keeps a run's encoded records in memory while there is room, and else in the file.
func (s *Sorter) store(r *run, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept+int64(len(data)) <= keptBytes {
		r.data = bytes.Clone(data)
		s.kept += int64(len(data))
	} else {
		r.next = s.size
		if err := s.appendToFile(data); err != nil {
			return fmt.Errorf("sorting the events needs temporary space: %w", err)
		}
		r.end = s.size
	}
	s.runs = append(s.runs, r)
	return nil
}

func (s *Sorter) appendToFile(data []byte) error {
	var err error
	for i := 0; s.file == nil && i < len(s.Dirs); i++ {
		s.file, err = os.CreateTemp(s.Dirs[i], ".gpuwrap-sort-")
		if err == nil {
			_ = os.Remove(s.file.Name()) // the sort works even if the name stays
		}
	}
	if err != nil {
		return err
	}
	if _, err := s.file.WriteAt(data, s.size); err != nil {
		return err
	}
	s.size += int64(len(data))
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
