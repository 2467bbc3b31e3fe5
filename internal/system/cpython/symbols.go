package cpython

import (
	"iter"
	"path"
)

// Symbols are looked up as the dynamic linker does it, in the tables that the process has in its memory.
// So no file is opened, and it does not matter whether the file is huge, stripped, deleted or in a container.

// These are ELF's numbers. debug/elf has them too, but is slow to start.
const (
	segmentLoad     = 1
	segmentDynamic  = 2
	segmentHeaders  = 6
	segmentSize     = 56
	tagHash         = 4
	tagStrings      = 5
	tagSymbols      = 6
	tagDebug        = 21
	tagGNUHash      = 0x6ffffef5
	symbolSize      = 24
	dynamicItemSize = 16
)

const (
	maxSegments     = 64
	maxDynamicItems = 1024
	maxLibraries    = 2048
	maxHashChain    = 256
	maxPath         = 1024
)

// image is an executable or a library in a process's memory.
type image struct {
	view *view
	// bias is what was added to the file's addresses when it was loaded.
	bias                            uint64
	symbols, strings, hash, gnuHash uint64
	// debug is where the dynamic linker lists the libraries.
	debug uint64
}

// executable reads the image whose program headers the kernel has named. One that is linked statically has no symbols.
func executable(view *view, start start) image {
	headers := view.bytes(start.headers, int(min(start.headerCount, maxSegments))*segmentSize)
	var dynamic, bias uint64
	located := false
	for ; len(headers) > 0; headers = headers[segmentSize:] {
		address := headers.word(16)
		switch kind := headers.uint32(0); {
		case kind == segmentDynamic:
			dynamic = address
		case kind == segmentHeaders:
			bias = start.headers - address
			located = true
		case kind == segmentLoad && !located:
			// The dynamic linker, run as a command, does not say where its headers are. They are in its first page.
			bias = start.headers&^(pageSize-1) - address
			located = true
		}
	}
	if dynamic == 0 {
		return image{view: view}
	}
	return loadImage(view, bias, bias+dynamic)
}

func loadImage(view *view, bias, dynamic uint64) image {
	loaded := image{view: view, bias: bias}
	for index := range uint64(maxDynamicItems) {
		at := dynamic + index*dynamicItemSize
		item := view.bytesWithin(pagesAround(at, dynamicItemSize), at, dynamicItemSize)
		address := item.word(8)
		// glibc adds the bias to these in place, and musl does not.
		if address < bias {
			address += bias
		}
		switch item.word(0) {
		case 0:
			return loaded
		case tagHash:
			loaded.hash = address
		case tagGNUHash:
			loaded.gnuHash = address
		case tagStrings:
			loaded.strings = address
		case tagSymbols:
			loaded.symbols = address
		case tagDebug:
			loaded.debug = item.word(8)
		}
	}
	return loaded
}

// library is an entry in the dynamic linker's list.
type library struct {
	name          string
	bias, dynamic uint64
}

// libraries lists what is loaded beside an executable.
func (i image) libraries() iter.Seq[library] {
	return func(yield func(library) bool) {
		debug := i.debug
		if debug == 0 {
			debug = i.lookup("_r_debug")
		}
		next := i.view.word(debug + 8)
		for count := 0; next != 0 && count < maxLibraries; count++ {
			entry := i.view.bytes(next, 4*wordSize)
			found := library{bias: entry.word(0), dynamic: entry.word(16)}
			next = entry.word(24)
			_, found.name = path.Split(i.view.cString(entry.word(8), maxPath))
			if !yield(found) {
				return
			}
		}
	}
}

// lookup returns the address of a symbol that the image defines, or 0.
func (i image) lookup(name string) uint64 {
	switch {
	case i.gnuHash != 0:
		return i.lookupGNU(name)
	case i.hash != 0:
		return i.lookupSystemV(name)
	}
	return 0
}

func (i image) lookupGNU(name string) uint64 {
	hash := uint32(5381)
	for _, letter := range []byte(name) {
		hash = hash*33 + uint32(letter)
	}
	header := i.view.bytes(i.gnuHash, 16)
	bucketCount := header.uint32(0)
	firstHashed := header.uint32(4)
	if bucketCount == 0 {
		return 0
	}
	buckets := i.gnuHash + 16 + uint64(header.uint32(8))*wordSize
	chains := buckets + uint64(bucketCount)*4
	index := i.entry(buckets, hash%bucketCount)
	for count := 0; index != 0 && index >= firstHashed && count < maxHashChain; count++ {
		// The lowest bit marks the end of a chain.
		stored := i.entry(chains, index-firstHashed)
		if stored|1 == hash|1 {
			if address := i.addressIfNamed(index, name); address != 0 {
				return address
			}
		}
		if stored&1 != 0 {
			break
		}
		index++
	}
	return 0
}

func (i image) lookupSystemV(name string) uint64 {
	var hash uint32
	for _, letter := range []byte(name) {
		hash = hash<<4 + uint32(letter)
		hash = (hash ^ hash&0xf0000000>>24) & 0x0fffffff
	}
	bucketCount := i.entry(i.hash, 0)
	if bucketCount == 0 {
		return 0
	}
	buckets := i.hash + 8
	chains := buckets + uint64(bucketCount)*4
	index := i.entry(buckets, hash%bucketCount)
	for count := 0; index != 0 && count < maxHashChain; count++ {
		if address := i.addressIfNamed(index, name); address != 0 {
			return address
		}
		index = i.entry(chains, index)
	}
	return 0
}

func (i image) entry(table uint64, index uint32) uint32 {
	return i.view.bytes(table+uint64(index)*4, 4).uint32(0)
}

func (i image) addressIfNamed(index uint32, name string) uint64 {
	symbol := i.view.bytes(i.symbols+uint64(index)*symbolSize, symbolSize)
	section := symbol.uint32(4) >> 16
	address := i.bias + symbol.word(8)
	if section == 0 || i.view.cString(i.strings+uint64(symbol.uint32(0)), len(name)+1) != name {
		return 0
	}
	return address
}
