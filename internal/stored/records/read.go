package records

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Tally counts what a reading has met.
type Tally struct{ Lines, Damaged int64 }

// Read passes on each line in the files and directories, one at a time. The line is
// valid only during the call. Files of days before since may be skipped.
func Read(_ context.Context, paths []string, _ time.Time, visit func(*Line)) (tally Tally, err error) {
	readFile := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		lines := bufio.NewScanner(file)
		for lines.Scan() {
			var line Line
			if json.Unmarshal(lines.Bytes()[max(bytes.IndexByte(lines.Bytes(), '{'), 0):], &line) != nil {
				tally.Damaged++
				continue
			}
			tally.Lines++
			visit(&line)
		}
		return lines.Err()
	}
	for _, path := range paths {
		if err := filepath.WalkDir(path, readFile); err != nil {
			return tally, err
		}
	}
	return tally, nil
}
