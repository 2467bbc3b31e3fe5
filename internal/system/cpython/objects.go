package cpython

import (
	"encoding/binary"
	"strings"
)

const (
	// maxText is the most characters that are kept of a name.
	maxText = 1024
	// maxLineTable is enough for some 10,000 lines in one function. Later ones count as the last that was read.
	maxLineTable = viewBytes / 2
)

// readText reads a str. It is used only for the names of files and functions.
func (p *Process) readText(address uint64) (text string, isText bool) {
	view := &p.reader.view
	l := &p.layout
	header := view.bytes(address, l.text.state+4)
	length := int(min(header.word(l.object.size), maxText))
	state := header.uint32(l.text.state) >> l.text.kindBit
	width := int(state & 7)
	isCompact := state>>3&1 != 0
	isASCII := state>>4&1 != 0
	if width != 1 && width != 2 && width != 4 || !p.isTextType(header.word(l.object.kind)) {
		return "", false
	}
	characters := address + uint64(l.text.compact)
	switch {
	case !isCompact:
		characters = view.word(characters)
	case isASCII:
		characters = address + uint64(l.text.ascii)
	}
	content := view.bytes(characters, length*width)
	return decodeText(content, width), content != nil || length == 0
}

// isTextType allows for a subclass of str, which a program may give as a file's name.
func (p *Process) isTextType(kind uint64) bool {
	const flagsAfterHeader, subclassOfText = 152, 1 << 28
	return kind == p.textType || p.reader.view.word(kind+uint64(p.layout.object.size)+flagsAfterHeader)&subclassOfText != 0
}

// decodeText turns characters of one, two or four bytes into UTF-8.
func decodeText(content []byte, width int) string {
	var text strings.Builder
	text.Grow(len(content))
	for ; len(content) >= width; content = content[width:] {
		switch width {
		case 1:
			text.WriteRune(rune(content[0]))
		case 2:
			text.WriteRune(rune(binary.LittleEndian.Uint16(content)))
		default:
			text.WriteRune(rune(binary.LittleEndian.Uint32(content)))
		}
	}
	return text.String()
}

// readBytes reads a bytes object. It is used only for line tables, and the result is valid until the next use of the view.
func (p *Process) readBytes(address uint64) (content []byte, isBytes bool) {
	l := &p.layout
	header := p.reader.view.bytes(address, l.object.bytes)
	if header.word(l.object.kind) != p.bytesType {
		return nil, false
	}
	length := int(min(header.word(l.object.size), maxLineTable))
	content = p.reader.view.bytes(address+uint64(l.object.bytes), length)
	return content, content != nil || length == 0
}
