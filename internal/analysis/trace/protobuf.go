package trace

import (
	"errors"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

var errBadProtobuf = errors.New("the file is cut short, or a field is malformed")

// protoFile walks a protobuf in place. The library's own decoder needs the whole file in memory.
type protoFile struct {
	file io.ReaderAt
	// buffer holds the file's bytes from offset on.
	buffer []byte
	offset int64
	// err ends every walk.
	err error
}

// protoField is a number in value, or else a text or a message, which lies in the file from start to end.
type protoField struct {
	number     protowire.Number
	value      uint64
	start, end int64
}

// bytesAt returns size bytes, or fewer at the file's end. They are valid until the next call.
func (p *protoFile) bytesAt(at int64, size int) []byte {
	const bufferSize = 64 << 10
	if at < p.offset || at+int64(size) > p.offset+int64(len(p.buffer)) {
		if p.buffer == nil {
			p.buffer = make([]byte, bufferSize)
		}
		n, err := p.file.ReadAt(p.buffer[:bufferSize], at)
		if err != nil && !errors.Is(err, io.EOF) {
			p.err = err
		}
		p.buffer = p.buffer[:n]
		p.offset = at
	}
	rest := p.buffer[at-p.offset:]
	return rest[:min(size, len(rest))]
}

// text is cut at a length that no name needs.
func (p *protoFile) text(field protoField) string {
	const longest = 16 << 10
	return string(p.bytesAt(field.start, int(min(field.end-field.start, longest))))
}

// fields yields the fields of a message.
func (p *protoFile) fields(message protoField) iter.Seq[protoField] {
	return func(yield func(protoField) bool) {
		for at := message.start; at < message.end && p.err == nil; {
			field, ok := p.fieldAt(at, message.end)
			if !ok && p.err == nil {
				p.err = errBadProtobuf
			}
			if !ok || !yield(field) {
				return
			}
			at = field.end
		}
	}
}

func (p *protoFile) fieldAt(at, limit int64) (field protoField, ok bool) {
	const longestHead = 20
	head := p.bytesAt(at, longestHead)
	number, kind, tagSize := protowire.ConsumeTag(head)
	if tagSize < 0 {
		return field, false
	}
	field.number = number
	valueSize := -1
	switch kind {
	case protowire.VarintType, protowire.BytesType:
		field.value, valueSize = protowire.ConsumeVarint(head[tagSize:])
	case protowire.Fixed64Type:
		field.value, valueSize = protowire.ConsumeFixed64(head[tagSize:])
	case protowire.Fixed32Type:
		_, valueSize = protowire.ConsumeFixed32(head[tagSize:])
	default:
	}
	field.start = at + int64(tagSize+valueSize)
	field.end = field.start
	if kind == protowire.BytesType {
		field.end += int64(min(field.value, uint64(limit)))
	}
	return field, valueSize >= 0 && field.end <= limit
}
