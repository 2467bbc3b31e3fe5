package spill

import "encoding/binary"

// Fields reads a payload that was made with Append.
type Fields []byte

// Next takes one number. Unlike binary.Uvarint it checks nothing, and so is small enough to be inlined.
func (f *Fields) Next() int64 {
	rest := *f
	var value uint64
	for i, b := range rest {
		value |= uint64(b&0x7f) << (7 * i & 63)
		if b < 0x80 {
			*f = rest[i+1:]
			break
		}
	}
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
