// Package jsonscan reads JSON as profilers really write it: too large to hold,
// cut short, or with raw control characters in its strings. encoding/json stops
// at the first of these, and is several times slower.
package jsonscan

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// The limits on a single value.
const (
	MaxSize  = 16 << 20
	MaxDepth = 200
)

// Errors of Stream.Value. After each, the Stream still stands at the value's start.
var (
	ErrTooLarge = errors.New("a value is larger than the limit of 16 MiB")
	ErrTooDeep  = errors.New("a value is nested deeper than the limit of 200 levels")
	ErrCutShort = errors.New("the file is cut short")
)

// Stream hands out one value at a time.
type Stream struct {
	reader io.Reader
	buffer []byte
	data   []byte // the unread part of buffer
	err    error
}

// NewStream starts to read, and skips a byte order mark.
func NewStream(reader io.Reader) *Stream {
	s := &Stream{reader: reader, buffer: make([]byte, 256<<10)}
	s.data = bytes.TrimPrefix(s.Ahead(3), []byte("\ufeff"))
	return s
}

// Err is what ended the input, unless that was its proper end.
func (s *Stream) Err() error {
	if errors.Is(s.err, io.ErrUnexpectedEOF) {
		return ErrCutShort
	}
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// more moves the unread data to the buffer's start, and fills the rest. It reports
// whether anything was read.
func (s *Stream) more() bool {
	if s.err != nil {
		return false
	}
	if len(s.data) > len(s.buffer)/2 {
		s.buffer = make([]byte, min(2*len(s.buffer), MaxSize+1<<20))
	}
	kept := copy(s.buffer, s.data)
	read := 0
	for s.err == nil && kept+read < len(s.buffer) {
		var n int
		n, s.err = s.reader.Read(s.buffer[kept+read:])
		read += n
	}
	s.data = s.buffer[:kept+read]
	return read > 0
}

// Ahead shows what comes next without taking it: at least size bytes, unless the input ends.
func (s *Stream) Ahead(size int) []byte {
	for len(s.data) < size && s.more() {
	}
	return s.data
}

// Peek skips white space and commas, and returns the next byte.
func (s *Stream) Peek() (next byte, ok bool) {
	for ; len(s.data) > 0 || s.more(); s.data = s.data[1:] {
		next = s.data[0]
		if next > ' ' && next != ',' {
			return next, true
		}
	}
	return 0, false
}

// Accept takes the next byte if it is this one.
func (s *Stream) Accept(wanted byte) bool {
	next, _ := s.Peek()
	if next == wanted {
		s.Skip(1)
	}
	return next == wanted
}

// Skip takes bytes that Ahead or Value has shown.
func (s *Stream) Skip(size int) { s.data = s.data[size:] }

// Value shows the next value without taking it. It is valid until the Stream reads on.
func (s *Stream) Value() ([]byte, error) {
	s.Peek()
	for {
		size, err := measure(s.data)
		needsMore := errors.Is(err, ErrCutShort)
		if size > MaxSize || needsMore && len(s.data) > MaxSize {
			return nil, ErrTooLarge
		}
		if !needsMore || !s.more() {
			return s.data[:size], err
		}
	}
}

// Line takes the next line that is not blank. It returns io.EOF at the end. A line
// that is too large gives ErrTooLarge, and the next call goes on after it.
func (s *Stream) Line() (line []byte, err error) {
	if _, ok := s.Peek(); !ok {
		return nil, io.EOF
	}
	for {
		end := bytes.IndexByte(s.data, '\n')
		if end < 0 && len(s.data) > MaxSize {
			s.data = nil
			err = ErrTooLarge
		}
		if end < 0 && s.more() {
			continue
		}
		if end < 0 {
			end = len(s.data)
		}
		line = s.data[:end]
		s.data = s.data[end:]
		if end > MaxSize {
			err = ErrTooLarge
		}
		return line, err
	}
}

// Recover moves past damage, to the next object that starts with one of keys.
func (s *Stream) Recover(keys ...string) (found bool) {
	for len(s.Ahead(1)) > 0 {
		at := bytes.IndexByte(s.data[1:], '{')
		if at < 0 {
			s.Skip(len(s.data) - 1)
			if !s.more() {
				break
			}
			continue
		}
		s.Skip(1 + at)
		if s.IsAt(keys...) {
			return true
		}
	}
	s.data = nil
	return false
}

// IsAt reports whether an object that starts with one of keys comes next.
func (s *Stream) IsAt(keys ...string) bool {
	const lookAhead = 64
	head := s.Ahead(lookAhead)
	rest, opens := bytes.CutPrefix(head[:min(len(head), lookAhead)], []byte("{"))
	key, quoted := bytes.CutPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(`"`))
	key, _, _ = bytes.Cut(key, []byte(`"`))
	return opens && quoted && slices.Contains(keys, string(key))
}
