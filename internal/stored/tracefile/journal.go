package tracefile

import (
	"io"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// CheckJournals refuses an SQLite file whose present content is partly in a file beside it.
// Its own pages are then out of date, or half rewritten.
func CheckJournals(path string) error {
	const walHeaderSize = 32
	// SQLite keeps these beside the file itself, and not beside a link to it.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	suffix := ""
	if wal, err := os.Stat(path + "-wal"); err == nil && wal.Size() > walHeaderSize {
		suffix = "-wal"
	} else if isHot(path + "-journal") {
		suffix = "-journal"
	}
	if suffix == "" {
		return nil
	}
	return Unsupported("it is being written, or its writer was killed: " + filepath.Base(path) + suffix + " holds part of it. " +
		`Once nothing has it open, sqlite3 FILE "PRAGMA journal_mode=DELETE" makes it whole`)
}

// isHot goes by the first byte. SQLite empties or zeroes a journal that it keeps after a commit.
func isHot(journal string) bool {
	file, err := safefile.OpenRegular(journal, 0)
	if err != nil {
		return os.IsPermission(err)
	}
	defer file.Close()
	first := []byte{0}
	_, err = io.ReadFull(file, first)
	return err == nil && first[0] != 0
}
