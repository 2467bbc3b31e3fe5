package records

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	daySuffix = ".jsonl"
	// The lines name users, so they are for root and for a group that the site may set.
	dayMode     = 0o640
	nodeDirMode = 0o750
)

// Append adds a line to its node's file for its day, below the node's own record_dir. It waits for
// the node's lock until ctx ends, and then writes all the same: one write is not torn on a local disk.
func Append(ctx context.Context, dir string, line Line) error {
	encoded, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if err := safefile.EnsureOwnDir(dir); err != nil {
		return err
	}
	nodeDir := filepath.Join(dir, nodeDirName(line.Node))
	if err := ensureNodeDir(nodeDir); err != nil {
		return err
	}
	lock, err := os.Open(nodeDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = safefile.Lock(ctx, lock, safefile.Exclusive)

	day, err := openDay(filepath.Join(nodeDir, line.End.UTC().Format(time.DateOnly)+daySuffix))
	if err != nil {
		return err
	}
	return errors.Join(appendLines(day, append(encoded, '\n')), day.Close())
}

// nodeDirName never starts with a dot, as readers skip such names.
func nodeDirName(node string) string {
	name := text.FileName(node)
	if name == "" || name[0] == '.' {
		return "_" + name
	}
	return name
}

func ensureNodeDir(path string) error {
	if err := os.Mkdir(path, nodeDirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return safefile.CheckOwnDir(path)
}

func openDay(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, dayMode)
}

// appendLines first ends a line that a crash or a full disk has cut short, so that it spoils no other.
func appendLines(day *os.File, lines []byte) error {
	info, err := day.Stat()
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	if info.Size() > 0 {
		if _, err := day.ReadAt(last, info.Size()-1); err != nil {
			return err
		}
	}
	if last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	_, err = day.Write(lines)
	return err
}

// dayFile is one node's file for one day.
type dayFile struct {
	// name is NODE/DATE.jsonl.
	name string
	date time.Time
}

// listNodes names the directories in a record_dir. A host has several if it runs several slurmds, or was renamed.
func listNodes(dir string) (nodes []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			nodes = append(nodes, entry.Name())
		}
	}
	return nodes
}

// listDays leaves out whatever else an admin keeps there.
func listDays(dir string, nodes []string) (days []dayFile) {
	for _, node := range nodes {
		entries, _ := os.ReadDir(filepath.Join(dir, node))
		for _, entry := range entries {
			stem, hasSuffix := strings.CutSuffix(entry.Name(), daySuffix)
			date, err := time.Parse(time.DateOnly, stem)
			if hasSuffix && err == nil && entry.Type().IsRegular() {
				days = append(days, dayFile{filepath.Join(node, entry.Name()), date})
			}
		}
	}
	return days
}
