package cpython

// These are the same in every release that is read, but for the free-threaded builds.
const (
	typeName       = 24
	typeBasicSize  = 32
	typeFlags      = 168
	typeDictOffset = 288

	hasInlineValues = 1 << 2
	hasManagedDict  = 1 << 4
	// An object whose dict is managed has these two pointers before it. Only 3.11 uses the first.
	valuesBefore = 32
	dictBefore   = 24
)

// hashContents changes when an attribute of an object is assigned, or an item of a dict or of a short list.
func (p *Process) hashContents(object uint64) uint64 {
	const longestName, mostItems = 8, 64
	view := &p.reader.view
	kind := view.word(object + uint64(p.layout.object.kind))
	if object == 0 || kind == 0 || p.layout.freeThreaded {
		return 0
	}
	body := object + uint64(p.layout.object.size)
	switch view.cString(view.word(kind+typeName), longestName) {
	case "dict":
		return p.hashDict(object)
	case "cell":
		return view.word(body)
	case "list":
		length := view.word(body)
		return p.hashPointers(view.word(body+wordSize), int(min(length, mostItems))) + length
	}
	return p.hashAttributes(object, kind)
}

func (p *Process) hashPointers(first uint64, count int) uint64 {
	return mixWords(1, p.reader.view.bytes(first, count*wordSize))
}

// hashAttributes finds them in a dict, or from 3.11 on in a bare array until somebody asks for that dict.
func (p *Process) hashAttributes(object, kind uint64) uint64 {
	view := &p.reader.view
	byteAt := func(address uint64) int { return int(view.word(address) & 0xff) }
	flags := view.word(kind + typeFlags)
	if p.layout.minor < 11 || flags&hasManagedDict == 0 {
		offset := int64(view.word(kind + typeDictOffset))
		if offset <= 0 {
			return 0
		}
		return p.hashDict(view.word(object + uint64(offset)))
	}
	dict := view.word(object - dictBefore)
	switch {
	case p.layout.minor == 11 && dict == 0:
		// The count is in the last byte but one before the array.
		values := view.word(object - valuesBefore)
		return p.hashPointers(values, byteAt(values-2))
	case p.layout.minor == 12 && dict&1 == 1:
		return p.hashPointers(dict+1, byteAt(dict-1))
	case p.layout.minor >= 13 && flags&hasInlineValues != 0:
		// The array follows the object, after a word whose first byte is its length.
		header := object + view.word(kind+typeBasicSize)
		return p.hashPointers(header+wordSize, byteAt(header)) + p.hashDict(dict)
	}
	return p.hashDict(dict)
}
