package sqlite

import (
	"encoding/binary"
	"math"
)

// Positions of columns that a record does not hold.
const (
	positionMissing = -1
	positionRowid   = -2
)

// Serial types, as a record's header has them.
const (
	typeNull  = 0
	typeFloat = 7
	typeZero  = 8
	typeOne   = 9
	typeBytes = 12 // and above
)

// Row is one row of a scan. Values are decoded only when asked for.
type Row struct {
	// positions has the place in the record of each column that the scan asked for.
	positions []int
	rowid     int64
	record    []byte
	// fields holds the record's columns up to the last that is wanted.
	fields []field
}

type field struct{ serialType, start, end int }

func newRow(positions []int) Row {
	last := -1
	for _, position := range positions {
		last = max(last, position)
	}
	return Row{positions: positions, fields: make([]field, last+1)}
}

// fixedSizes has the bytes that a value of each serial type takes.
var fixedSizes = [typeBytes]int{0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0}

// load finds the fields of a record, and reports whether it is well formed.
func (r *Row) load(record []byte, rowid int64) bool {
	r.record = record
	r.rowid = rowid
	headerSize, types := varint(record)
	prefix := len(record) - len(types)
	if types == nil || headerSize > uint64(len(record)) || int(headerSize) < prefix {
		return false
	}
	types = types[:int(headerSize)-prefix]
	offset := int(headerSize)
	for i := range r.fields {
		// A row older than ALTER TABLE ADD COLUMN ends early, and the rest is NULL.
		var serialType uint64
		if len(types) > 0 && types[0] < 0x80 {
			serialType = uint64(types[0])
			types = types[1:]
		} else if len(types) > 0 {
			serialType, types = varint(types)
			if types == nil || serialType > math.MaxInt32 {
				return false
			}
		}
		size := (int(serialType) - typeBytes) / 2
		if serialType < typeBytes {
			size = fixedSizes[serialType]
		}
		r.fields[i] = field{int(serialType), offset, offset + size}
		offset += size
	}
	return offset <= len(record)
}

func (r *Row) value(column int) (serialType int, data []byte) {
	position := r.positions[column]
	if position < 0 {
		return typeNull, nil
	}
	f := r.fields[position]
	return f.serialType, r.record[f.start:f.end]
}

// Null reports whether the column is NULL or missing.
func (r *Row) Null(column int) bool {
	serialType, _ := r.value(column)
	return serialType == typeNull && r.positions[column] != positionRowid
}

// Int returns a number, and 0 for anything else.
func (r *Row) Int(column int) int64 {
	position := r.positions[column]
	if position == positionRowid {
		return r.rowid
	}
	// Nearly every value is an integer with more of the page after it, and can be loaded at once.
	if position >= 0 {
		if f := &r.fields[position]; f.serialType > typeNull && f.serialType < typeFloat && f.start+8 <= cap(r.record) {
			return int64(binary.BigEndian.Uint64(r.record[f.start:f.start+8])) >> (64 - 8*uint(f.end-f.start))
		}
	}
	serialType, data := r.value(column)
	switch {
	case serialType == typeOne:
		return 1
	case serialType == typeFloat:
		return int64(math.Float64frombits(binary.BigEndian.Uint64(data)))
	case serialType == typeNull || serialType >= typeZero:
		return 0
	default:
		value := int64(int8(data[0]))
		for _, b := range data[1:] {
			value = value<<8 | int64(b)
		}
		return value
	}
}

// Text returns text or a blob, which need not be UTF-8, and "" for anything else.
func (r *Row) Text(column int) string {
	if serialType, data := r.value(column); serialType >= typeBytes {
		return string(data)
	}
	return ""
}
