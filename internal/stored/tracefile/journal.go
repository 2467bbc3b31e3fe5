package tracefile

import (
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
	first, err := safefile.Read(journal, 1)
	return os.IsPermission(err) || len(first) == 1 && first[0] != 0
}
