package cpython

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	wordSize = 8
	// pageSize is the smallest that any machine has. If one byte of such a page can be read, all can.
	pageSize = 4096
	// A view forgets what it holds when it would pass either of these limits.
	viewBytes  = 512 << 10
	viewPieces = 512
)

// span is a range of addresses in another process.
type span = unix.RemoteIovec

func spanAt(address uint64, size int) span { return span{Base: uintptr(address), Len: size} }

// pagesAround widens a range to whole pages.
func pagesAround(address uint64, size int) span {
	start := address &^ (pageSize - 1)
	return spanAt(start, (int(address-start)+size+pageSize-1)&^(pageSize-1))
}

// restOfPage is the size, or less if the page ends before it.
func restOfPage(address uint64, size int) int { return min(size, int(pageSize-address%pageSize)) }

func covers(outer, inner span) bool {
	return inner.Base >= outer.Base && inner.Len <= outer.Len && inner.Base-outer.Base <= uintptr(outer.Len-inner.Len)
}

// memory is another process's address space.
type memory interface {
	// read copies the spans one after another, stops where nothing is mapped, and returns the count of bytes.
	read(into []byte, spans []span) (int, error)
}

// processMemory is the memory of the process with that pid.
type processMemory int

func (pid processMemory) read(into []byte, spans []span) (int, error) {
	local := [1]unix.Iovec{{Base: &into[0]}}
	local[0].SetLen(len(into))
	count, err := unix.ProcessVMReadv(int(pid), local[:], spans, 0)
	if errors.Is(err, unix.EFAULT) {
		return 0, nil
	}
	return max(count, 0), err
}

// view holds copies of pieces of a process's memory. System calls are most of a sample's cost, so callers say
// what they expect to need, and fetch it in one. That also makes the pieces nearly of one moment.
type view struct {
	memory memory
	// err is the first refusal by the kernel. An address with nothing behind it is none.
	err    error
	buffer []byte
	pieces []piece
	// recent is the piece last used. The next one needed is usually that or its successor.
	recent int
	// wanted is what the next fetch reads.
	wanted      []span
	wantedBytes int
}

type piece struct {
	span
	offset int
}

func (v *view) open(memory memory) {
	v.memory = memory
	v.err = nil
	v.forget()
}

func (v *view) forget() {
	v.buffer = v.buffer[:0]
	v.pieces = v.pieces[:0]
	v.recent = 0
}

// want adds to the next fetch. It is only a hint, and is dropped if there is too much.
func (v *view) want(wanted span) {
	if wanted.Base == 0 || wanted.Len <= 0 || len(v.wanted) == viewPieces || v.wantedBytes+wanted.Len > viewBytes {
		return
	}
	for _, earlier := range v.wanted {
		if covers(earlier, wanted) {
			return
		}
	}
	v.wanted = append(v.wanted, wanted)
	v.wantedBytes += wanted.Len
}

// fetch reads what is wanted, and skips what is not mapped. What bytes returned before it is no longer valid.
func (v *view) fetch() {
	if len(v.buffer)+v.wantedBytes > viewBytes || len(v.pieces)+len(v.wanted) > viewPieces {
		v.forget()
	}
	offset := len(v.buffer)
	v.buffer = slices.Grow(v.buffer, v.wantedBytes)[:offset+v.wantedBytes]
	for rest := v.wanted; len(rest) > 0 && v.err == nil; {
		var count int
		count, v.err = v.memory.read(v.buffer[offset:], rest)
		for len(rest) > 0 && count >= 0 {
			count -= rest[0].Len
			if count >= 0 {
				v.pieces = append(v.pieces, piece{rest[0], offset})
			}
			offset += rest[0].Len
			rest = rest[1:]
		}
	}
	v.wanted = v.wanted[:0]
	v.wantedBytes = 0
}

// held returns bytes that have been fetched, or nil.
func (v *view) held(address uint64, size int) record {
	needed := spanAt(address, size)
	index := v.recent
	for range v.pieces {
		if piece := &v.pieces[index]; covers(piece.span, needed) {
			v.recent = index
			return v.buffer[piece.offset+int(needed.Base-piece.Base):][:size]
		}
		index++
		if index == len(v.pieces) {
			index = 0
		}
	}
	return nil
}

// bytes returns nil for what cannot be read. The result is valid until the next use of the view.
func (v *view) bytes(address uint64, size int) record {
	return v.bytesWithin(spanAt(address, size), address, size)
}

// bytesWithin is bytes for a caller who will soon need more of the surroundings.
func (v *view) bytesWithin(surroundings span, address uint64, size int) record {
	if size <= 0 {
		return nil
	}
	if found := v.held(address, size); found != nil {
		return found
	}
	v.want(surroundings)
	v.fetch()
	return v.held(address, size)
}

// word returns 0 for what cannot be read.
func (v *view) word(address uint64) uint64 { return v.bytes(address, wordSize).word(0) }

// cString reads up to limit bytes of text that ends in a zero.
func (v *view) cString(address uint64, limit int) string {
	content := v.bytes(address, limit)
	if content == nil {
		content = v.bytes(address, restOfPage(address, limit))
	}
	return unix.ByteSliceToString(content)
}

// record is a copy of a C structure. A field beyond its end reads as 0.
type record []byte

func (r record) word(offset int) uint64 {
	if offset+8 > len(r) {
		return 0
	}
	return binary.LittleEndian.Uint64(r[offset:])
}

func (r record) uint32(offset int) uint32 {
	if offset+4 > len(r) {
		return 0
	}
	return binary.LittleEndian.Uint32(r[offset:])
}

func (r record) int32(offset int) int { return int(int32(r.uint32(offset))) }

// mix adds a word to a hash.
func mix(hash, word uint64) uint64 {
	hash = (hash ^ word) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

// mixWords adds a record's whole words to a hash.
func mixWords(hash uint64, words record) uint64 {
	for offset := 0; offset+wordSize <= len(words); offset += wordSize {
		hash = mix(hash, words.word(offset))
	}
	return hash
}
