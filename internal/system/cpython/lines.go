package cpython

// lineRange gives the line of the instructions from start to the next range's start.
type lineRange struct{ start, line int32 }

// lineRanges leaves out instructions that have no line, such as a loop's jump back, so they count with the line before them.
type lineRanges []lineRange

func (r *lineRanges) add(start, line int) {
	if line > 0 && (len(*r) == 0 || int((*r)[len(*r)-1].line) != line) {
		*r = append(*r, lineRange{int32(start), int32(line)})
	}
}

// parseLines reads a code object's table of lines, in the format of its version.
func parseLines(minor, firstLine int, table []byte) []lineRange {
	switch minor {
	case 9:
		return parseLnotab(firstLine, table)
	case 10:
		return parseLineTable(firstLine, table)
	}
	return parseLocations(firstLine, table)
}

// parseLnotab reads pairs: so many bytes on, the line changes by so much.
func parseLnotab(line int, table []byte) (ranges lineRanges) {
	offset := 0
	for ; len(table) >= 2; table = table[2:] {
		offset += int(table[0])
		line += int(int8(table[1]))
		ranges.add(offset/2, line)
	}
	return ranges
}

// parseLineTable reads pairs: for the next so many bytes, the line changes by so much.
func parseLineTable(line int, table []byte) (ranges lineRanges) {
	const noLine = -128
	offset := 0
	for ; len(table) >= 2; table = table[2:] {
		if change := int(int8(table[1])); change != noLine {
			line += change
			if table[0] > 0 {
				ranges.add(offset/2, line)
			}
		}
		offset += int(table[0])
	}
	return ranges
}

// parseLocations reads entries whose first byte, and no other, has its highest bit set.
// That byte holds the entry's form and its count of instructions. Columns follow, and are of no use here.
func parseLocations(line int, table []byte) (ranges lineRanges) {
	const sameLine, twoLinesOn, noColumns, long, noLocation = 10, 12, 13, 14, 15
	position := 0
	for index, first := range table {
		if first&0x80 == 0 {
			continue
		}
		form := int(first >> 3 & 0xf)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(table[index+1:])
		case form > sameLine && form <= twoLinesOn:
			line += form - sameLine
		}
		if form != noLocation {
			ranges.add(position, line)
		}
		position += int(first&7) + 1
	}
	return ranges
}

// signedVarint reads six bits to a byte, lowest first, with the seventh set if more follow. The lowest of all is the sign.
func signedVarint(encoded []byte) int {
	const maxBytes = 6
	value := 0
	for index, part := range encoded[:min(len(encoded), maxBytes)] {
		value |= int(part&0x3f) << (6 * index)
		if part&0x40 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
