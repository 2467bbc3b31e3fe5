package sqlite

import (
	"encoding/binary"
	"errors"
	"slices"
)

// The kinds of page in a table's b-tree.
const (
	interiorPage = 0x05
	leafPage     = 0x0d
)

const (
	maxDepth     = 20 // SQLite's own limit
	maxReadAhead = 128 << 10
	// A record of more than a page's usable bytes, less this, continues on overflow pages.
	leafOverhead = 35
)

// walker goes through one table's b-tree.
type walker struct {
	db    *DB
	row   Row
	visit func(*Row)
	// budget is how many more pages may be read. A sound tree has no page twice, so
	// a walk that runs out has met a loop in a damaged file.
	budget uint32
	// caches has one for each level of the tree, and a last one for overflow pages.
	caches [maxDepth + 1]pageCache
	// joined is the memory for a record that has overflow pages.
	joined []byte
}

// pageCache holds count pages that follow each other, from the one numbered first.
type pageCache struct {
	first, count uint32
	data         []byte
}

// load reads pages from number on. A table's pages mostly follow each other,
// so it reads further ahead for as long as they do.
func (c *pageCache) load(db *DB, number uint32) error {
	count := uint32(1)
	if gap := number - (c.first + c.count); gap <= 2 {
		count = min(2*c.count+1, uint32(maxReadAhead/db.pageSize))
	}
	c.first = number
	c.count = min(count, db.pages-number+1)
	size := int(c.count) * db.pageSize
	c.data = slices.Grow(c.data[:0], size)[:size]
	_, err := db.file.ReadAt(c.data, int64(number-1)*int64(db.pageSize))
	return err
}

func (db *DB) scan(root uint32, positions []int, visit func(*Row)) error {
	w := walker{db: db, row: newRow(positions), visit: visit, budget: db.pages}
	return w.walk(root, 0)
}

// read returns a page, which is valid until the next read at that level. Pages count from 1.
func (w *walker) read(number uint32, level int) ([]byte, error) {
	if number == 0 || number > w.db.pages {
		return nil, damaged("page %d is outside the file", number)
	}
	if w.budget == 0 {
		return nil, damaged("pages form a loop")
	}
	w.budget--
	cache := &w.caches[level]
	if number < cache.first || number >= cache.first+cache.count {
		if err := cache.load(w.db, number); err != nil {
			return nil, err
		}
	}
	start := int(number-cache.first) * w.db.pageSize
	return cache.data[start : start+w.db.usable], nil
}

// walk visits the rows below a page. When salvaging, it counts a damaged page and goes on.
func (w *walker) walk(number uint32, depth int) error {
	err := w.walkPage(number, depth)
	if w.db.lost != nil && errors.Is(err, ErrDamaged) {
		w.db.lost.Add(1)
		return nil
	}
	return err
}

// node is a page of a table's b-tree.
type node struct {
	page, pointers []byte
	cells          int
	isLeaf         bool
	// rightmost is an interior page's last child.
	rightmost uint32
}

func (w *walker) readNode(number uint32, depth int) (node, error) {
	page, err := w.read(number, depth)
	if err != nil {
		return node{}, err
	}
	header := page
	if number == 1 {
		header = page[headerSize:]
	}
	kind := header[0]
	n := node{page: page, pointers: header[8:], cells: int(binary.BigEndian.Uint16(header[3:])), isLeaf: kind == leafPage}
	if kind == interiorPage {
		n.rightmost = binary.BigEndian.Uint32(header[8:])
		n.pointers = header[12:]
	}
	if kind != interiorPage && kind != leafPage || 2*n.cells > len(n.pointers) {
		return node{}, damaged("page %d is not a page of a table", number)
	}
	return n, nil
}

// cell returns the page from a cell on, or nil if that lies outside it.
func (n *node) cell(i int) []byte {
	offset := int(binary.BigEndian.Uint16(n.pointers[2*i:]))
	if offset+4 > len(n.page) {
		return nil
	}
	return n.page[offset:]
}

func (w *walker) walkPage(number uint32, depth int) error {
	if depth == maxDepth {
		return damaged("pages form a loop")
	}
	n, err := w.readNode(number, depth)
	if err != nil {
		return err
	}
	for i := range n.cells {
		switch cell := n.cell(i); {
		case cell == nil:
			err = damaged("a cell lies outside page %d", number)
		case n.isLeaf:
			err = w.visitCell(cell)
		default:
			err = w.walk(binary.BigEndian.Uint32(cell), depth+1)
		}
		if err != nil {
			return err
		}
	}
	if n.isLeaf {
		return nil
	}
	return w.walk(n.rightmost, depth+1)
}

func (w *walker) visitCell(cell []byte) error {
	size, cell := varint(cell)
	rowid, cell := varint(cell)
	var record []byte
	switch {
	case size > uint64(w.db.usable-leafOverhead):
		var err error
		record, err = w.joinOverflow(cell, size)
		if err != nil {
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

// joinOverflow returns a record that continues on overflow pages.
func (w *walker) joinOverflow(cell []byte, size uint64) ([]byte, error) {
	usable := uint64(w.db.usable)
	// The format fixes how much of the record lies in the cell itself.
	least := (usable-12)*32/255 - 23
	local := least + (size-least)%(usable-4)
	if local > usable-leafOverhead {
		local = least
	}
	if local+4 > uint64(len(cell)) || size > uint64(w.db.pages)*usable {
		return nil, damaged("a row of %d bytes does not fit", size)
	}
	w.joined = append(w.joined[:0], cell[:local]...)
	next := binary.BigEndian.Uint32(cell[local:])
	for uint64(len(w.joined)) < size {
		page, err := w.read(next, maxDepth)
		if err != nil {
			return nil, err
		}
		// Each overflow page starts with the number of the next.
		next = binary.BigEndian.Uint32(page)
		missing := size - uint64(len(w.joined))
		w.joined = append(w.joined, page[4:min(usable, 4+missing)]...)
	}
	return w.joined, nil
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
