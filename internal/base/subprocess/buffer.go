package subprocess

import "strings"

// Buffer keeps the first Limit bytes of a program's output, and drops the rest.
type Buffer struct {
	Limit int
	// Overflowed means that something was dropped.
	Overflowed bool

	kept strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	room := b.Limit - b.kept.Len()
	b.Overflowed = b.Overflowed || len(data) > room
	b.kept.Write(data[:min(len(data), room)])
	return len(data), nil
}

func (b *Buffer) String() string { return b.kept.String() }
