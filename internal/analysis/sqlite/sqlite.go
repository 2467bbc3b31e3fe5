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
	"slices"
	"strings"
	"sync/atomic"
)

// Magic is how every SQLite file begins.
const Magic = "SQLite format 3\x00"

const headerSize = 100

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
	root       uint32
	definition string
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
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil || !bytes.HasPrefix(header, []byte(Magic)) {
		return nil, damaged("no header")
	}
	db := &DB{file: file, pageSize: int(binary.BigEndian.Uint16(header[16:])), tables: map[string]table{}, lost: lost}
	if db.pageSize == 1 {
		db.pageSize = 1 << 16
	}
	db.usable = db.pageSize - int(header[20])
	if db.pageSize&(db.pageSize-1) != 0 || db.usable < 480 {
		return nil, damaged("page size %d", db.pageSize)
	}
	if encoding := binary.BigEndian.Uint32(header[56:]); encoding > 1 {
		return nil, errors.New("the SQLite file is in UTF-16, which no nsys writes")
	}
	db.pages = uint32(min(size/int64(db.pageSize), 1<<32-1))
	// The stated size counts only if the last writer kept it up to date.
	if stated := binary.BigEndian.Uint32(header[28:]); lost == nil && stated > db.pages && bytes.Equal(header[24:28], header[92:96]) {
		return nil, damaged("cut short at %d of %d bytes", size, int64(stated)*int64(db.pageSize))
	}
	const kind, name, root, definition = 0, 1, 2, 3
	err := db.scan(1, []int{0, 1, 3, 4}, func(row *Row) {
		if row.Text(kind) == "table" {
			db.tables[strings.ToLower(row.Text(name))] = table{uint32(row.Int(root)), row.Text(definition)}
		}
	})
	return db, err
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
	names, rowid := parseColumns(table.definition)
	positions := make([]int, len(columns))
	for i, column := range columns {
		switch at := slices.Index(names, strings.ToLower(column)); {
		case at < 0:
			positions[i] = positionMissing
		case at == rowid:
			positions[i] = positionRowid
		default:
			positions[i] = at
		}
	}
	if err := db.scan(table.root, positions, visit); err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	return nil
}
