package spill

import "encoding/binary"

// Fields reads a payload that was made with Append.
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
