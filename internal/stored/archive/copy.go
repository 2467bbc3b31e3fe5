package archive

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// archivable leaves out links, FIFOs, nsys's working directory and unfinished writes.
func archivable(entry fs.DirEntry) bool {
	return entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".")
}

// HasFiles reports whether CopyRun would find anything in dir.
func HasFiles(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, archivable)
}

// CopyRun copies a run's files into a private directory, and its raw traces into rawDir if that is set.
func CopyRun(from, to, rawDir string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	var problems []error
	for _, entry := range entries {
		if archivable(entry) {
			problems = append(problems, CopyFile(filepath.Join(from, entry.Name()), Place(entry.Name(), to, rawDir)))
		}
	}
	return errors.Join(problems...)
}

// CopyFile copies a file into a private directory. The copy gets its name only
// after it is on disk and has been read back the same.
func CopyFile(path, dir string) error {
	source, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(dir, filepath.Base(path)), func(file *os.File) error {
		sent, stored := crc32.NewIEEE(), crc32.NewIEEE()
		size, err := io.Copy(io.MultiWriter(file, sent), source)
		if err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		if _, err := io.Copy(stored, io.NewSectionReader(file, 0, size+1)); err != nil {
			return err
		}
		if stored.Sum32() != sent.Sum32() {
			return fmt.Errorf("the copy of %s in %s differs from it", path, dir)
		}
		return nil
	})
}
