// Package sqlite scans the tables of an SQLite file by reading its pages.
//
// Trace exports are only ever read front to back. Doing that directly is several
// times faster than a driver, costs the wrapper nothing at start-up, needs no
// file locks (which many cluster file systems lack), and cannot change the file.
// The format is described at https://sqlite.org/fileformat2.html.
package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync/atomic"
)

// Magic is how every SQLite file begins.
const Magic = "SQLite format 3\x00"

// The file's header: its size, and the offsets of its fields.
const (
	headerSize = 100

	atPageSize      = 16
	atReservedBytes = 20 // at the end of each page
	atChangeCounter = 24
	atPageCount     = 28
	atTextEncoding  = 56
	atCountValidFor = 92 // the change counter when the page count was written
)

// ErrDamaged marks a file that breaks the format.
var ErrDamaged = errors.New("damaged SQLite file")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// DB is an open file. Several goroutines may scan it at once.
type DB struct {
	file     io.ReaderAt
	pageSize int
	usable   int // the bytes of a page that hold data
	pages    uint32
	tables   map[string]table
	// lost is nil unless damage is to be skipped and counted.
	lost *atomic.Int64
}

type table struct {
	root    uint32
	columns []string
	// key is the column that stands for the rowid, if any.
	key string
}

func newTable(root uint32, definition string) table {
	columns, rowid := parseColumns(definition)
	t := table{root: root, columns: columns}
	if rowid >= 0 && rowid < len(columns) {
		t.key = columns[rowid]
	}
	return t
}

// positionsOf returns the place of each of some columns in a record.
func (t table) positionsOf(columns []string) []int {
	positions := make([]int, len(columns))
	for i, column := range columns {
		column = strings.ToLower(column)
		switch at := slices.Index(t.columns, column); {
		case at < 0:
			positions[i] = positionMissing
		case column == t.key:
			positions[i] = positionRowid
		default:
			positions[i] = at
		}
	}
	return positions
}

// Open reads the file's header and its list of tables.
func Open(file io.ReaderAt, size int64) (*DB, error) { return open(file, size, nil) }

// Salvage is Open for a file that may be damaged. Its scans skip the pages that
// cannot be read, and Lost counts them.
func Salvage(file io.ReaderAt, size int64) (*DB, error) { return open(file, size, new(atomic.Int64)) }

// Lost counts the pages that scans have skipped.
func (db *DB) Lost() int64 {
	if db.lost == nil {
		return 0
	}
	return db.lost.Load()
}

func open(file io.ReaderAt, size int64, lost *atomic.Int64) (*DB, error) {
	db := &DB{file: file, tables: map[string]table{}, lost: lost}
	if err := db.readHeader(size); err != nil {
		return nil, err
	}
	return db, db.readSchema()
}

func (db *DB) readHeader(fileSize int64) error {
	header := make([]byte, headerSize)
	if _, err := db.file.ReadAt(header, 0); err != nil || !bytes.HasPrefix(header, []byte(Magic)) {
		return damaged("no header")
	}
	field := func(offset int) uint32 { return binary.BigEndian.Uint32(header[offset:]) }
	db.pageSize = int(binary.BigEndian.Uint16(header[atPageSize:]))
	if db.pageSize == 1 {
		db.pageSize = 1 << 16 // which does not fit in the field
	}
	db.usable = db.pageSize - int(header[atReservedBytes])
	const leastUsable, utf8 = 480, 1
	isPowerOfTwo := db.pageSize&(db.pageSize-1) == 0
	if !isPowerOfTwo || db.usable < leastUsable {
		return damaged("page size %d", db.pageSize)
	}
	if field(atTextEncoding) > utf8 {
		return errors.New("the SQLite file is in UTF-16, which no nsys writes")
	}
	db.pages = uint32(min(fileSize/int64(db.pageSize), math.MaxUint32))
	// The stated size counts only if the last writer kept it up to date.
	stated := field(atPageCount)
	isCutShort := stated > db.pages && field(atChangeCounter) == field(atCountValidFor)
	if isCutShort && db.lost == nil {
		return damaged("cut short at %d of %d bytes", fileSize, int64(stated)*int64(db.pageSize))
	}
	return nil
}

// readSchema lists the tables from sqlite_schema, whose root is page 1.
func (db *DB) readSchema() error {
	const kind, name, root, definition = 0, 1, 3, 4
	return db.scan(1, []int{0, 1, 2, 3, 4}, func(row *Row) {
		if row.Text(kind) == "table" {
			db.tables[strings.ToLower(row.Text(name))] = newTable(uint32(row.Int(root)), row.Text(definition))
		}
	})
}

// Has reports whether the table exists.
func (db *DB) Has(name string) bool {
	_, ok := db.tables[strings.ToLower(name)]
	return ok
}

// Scan visits a table's rows in rowid order. The Row holds the named columns in
// that order, and is valid only during the call. A missing table has no rows,
// and a missing column is NULL, as exports differ between releases.
func (db *DB) Scan(name string, columns []string, visit func(*Row)) error {
	table, ok := db.tables[strings.ToLower(name)]
	if !ok {
		return nil
	}
	if err := db.scan(table.root, table.positionsOf(columns), visit); err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	return nil
}
