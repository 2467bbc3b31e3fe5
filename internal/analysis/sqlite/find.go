package sqlite

import (
	"encoding/binary"
	"sort"
	"strings"
)

// IsKeyedBy reports whether a column is the table's rowid, by which a Finder searches.
func (db *DB) IsKeyedBy(name, column string) bool {
	table, exists := db.tables[strings.ToLower(name)]
	return exists && table.key != "" && strings.EqualFold(table.key, column)
}

// Finder looks up single rows of one table, for one goroutine.
type Finder struct {
	walker walker
	root   uint32
}

// NewFinder takes the columns as Scan does.
func (db *DB) NewFinder(name string, columns []string) *Finder {
	table := db.tables[strings.ToLower(name)]
	return &Finder{walker{db: db, row: newRow(table.positionsOf(columns))}, table.root}
}

// Find visits the row with a rowid, if there is one.
func (f *Finder) Find(rowid int64, visit func(*Row)) error {
	f.walker.visit = visit
	f.walker.budget = f.walker.db.pages
	number := f.root
	for depth := range maxDepth {
		n, err := f.walker.readNode(number, depth)
		if err != nil {
			return err
		}
		// An interior cell leads to the rows up to its key.
		at := sort.Search(n.cells, func(i int) bool { return n.key(i) >= rowid })
		switch {
		case at < n.cells && n.cell(at) == nil:
			return damaged("a cell lies outside page %d", number)
		case n.isLeaf && at < n.cells && n.key(at) == rowid:
			return f.walker.visitCell(n.cell(at))
		case n.isLeaf:
			return nil
		case at == n.cells:
			number = n.rightmost
		default:
			number = binary.BigEndian.Uint32(n.cell(at))
		}
	}
	return damaged("pages form a loop")
}

// key is a cell's rowid, which follows a record's size or a child's page number.
func (n *node) key(i int) int64 {
	cell := n.cell(i)
	if cell == nil {
		return 0
	}
	rest := cell[4:]
	if n.isLeaf {
		_, rest = varint(cell)
	}
	key, _ := varint(rest)
	return int64(key)
}
