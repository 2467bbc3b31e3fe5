package sqlite

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	interiorPage = 0x05
	leafPage     = 0x0d
	maxDepth     = 20 // SQLite's own limit
	maxWindow    = 128 << 10
)

// walker goes through one table's b-tree.
type walker struct {
	db    *DB
	row   Row
	visit func(*Row)
	// budget ends a walk that a loop in a damaged file would make endless: a
	// sound one reads no page twice.
	budget uint32
	// windows holds the pages last read at each level, and for overflow.
	windows [maxDepth + 1]struct {
		first, count uint32
		data         []byte
	}
	spilled []byte
}

func (db *DB) scan(root uint32, positions []int, visit func(*Row)) error {
	w := walker{db: db, row: newRow(positions), visit: visit, budget: db.pages}
	return w.walk(root, 0)
}

func (w *walker) read(number uint32, level int) ([]byte, error) {
	if number == 0 || number > w.db.pages {
		return nil, damaged("page %d is outside the file", number)
	}
	if w.budget == 0 {
		return nil, damaged("pages form a loop")
	}
	w.budget--
	// A table's pages mostly follow each other, so the window grows while they do.
	window := &w.windows[level]
	if number < window.first || number >= window.first+window.count {
		if number-(window.first+window.count) <= 2 {
			window.count = min(2*window.count+1, uint32(maxWindow/w.db.pageSize))
		} else {
			window.count = 1
		}
		window.first, window.count = number, min(window.count, w.db.pages-number+1)
		window.data = slices.Grow(window.data[:0], int(window.count)*w.db.pageSize)[:int(window.count)*w.db.pageSize]
		if _, err := w.db.file.ReadAt(window.data, int64(number-1)*int64(w.db.pageSize)); err != nil {
			return nil, err
		}
	}
	return window.data[int(number-window.first)*w.db.pageSize:][:w.db.usable], nil
}

func (w *walker) walk(number uint32, depth int) error {
	err := w.walkPage(number, depth)
	if w.db.lost != nil && errors.Is(err, ErrDamaged) {
		w.db.lost.Add(1)
		return nil
	}
	return err
}

func (w *walker) walkPage(number uint32, depth int) error {
	if depth == maxDepth {
		return damaged("pages form a loop")
	}
	page, err := w.read(number, depth)
	if err != nil {
		return err
	}
	header := page
	if number == 1 {
		header = page[headerSize:]
	}
	kind, cells, pointers := header[0], int(binary.BigEndian.Uint16(header[3:])), header[8:]
	if kind == interiorPage {
		pointers = header[12:]
	}
	if kind != interiorPage && kind != leafPage || 2*cells > len(pointers) {
		return damaged("page %d is not a page of a table", number)
	}
	for i := range cells {
		offset := int(binary.BigEndian.Uint16(pointers[2*i:]))
		switch {
		case offset+4 > len(page):
			err = damaged("a cell lies outside page %d", number)
		case kind == leafPage:
			err = w.visitCell(page[offset:])
		default:
			err = w.walk(binary.BigEndian.Uint32(page[offset:]), depth+1)
		}
		if err != nil {
			return err
		}
	}
	if kind == interiorPage {
		return w.walk(binary.BigEndian.Uint32(header[8:]), depth+1)
	}
	return nil
}

func (w *walker) visitCell(cell []byte) error {
	size, cell := varint(cell)
	rowid, cell := varint(cell)
	var record []byte
	switch {
	case size > uint64(w.db.usable-35):
		var err error
		if record, err = w.gather(cell, size); err != nil {
			return err
		}
	case size <= uint64(len(cell)):
		record = cell[:size]
	}
	if !w.row.load(record, int64(rowid)) {
		return damaged("row %d is malformed", rowid)
	}
	w.visit(&w.row)
	return nil
}

// gather joins a record that continues on overflow pages.
func (w *walker) gather(cell []byte, size uint64) ([]byte, error) {
	usable := uint64(w.db.usable)
	least := (usable-12)*32/255 - 23
	local := least + (size-least)%(usable-4)
	if local > usable-35 {
		local = least
	}
	if local+4 > uint64(len(cell)) || size > uint64(w.db.pages)*usable {
		return nil, damaged("a row of %d bytes does not fit", size)
	}
	w.spilled = append(slices.Grow(w.spilled[:0], int(local)), cell[:local]...)
	for next := binary.BigEndian.Uint32(cell[local:]); uint64(len(w.spilled)) < size; {
		page, err := w.read(next, maxDepth)
		if err != nil {
			return nil, err
		}
		next = binary.BigEndian.Uint32(page)
		w.spilled = append(w.spilled, page[4:min(usable, 4+size-uint64(len(w.spilled)))]...)
	}
	return w.spilled, nil
}

// varint returns a big-endian variable-length integer and what follows it. If
// the data ends inside it, the rest is nil.
func varint(data []byte) (value uint64, rest []byte) {
	for i, b := range data {
		if i == 8 {
			return value<<8 | uint64(b), data[9:]
		}
		value = value<<7 | uint64(b&0x7f)
		if b < 0x80 {
			return value, data[i+1:]
		}
	}
	return 0, nil
}
