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
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// syncDir is a variable so that tests can see what is synced.
var syncDir = safefile.SyncDir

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
// A file that fails does not keep the others from being copied.
//
// rawDir comes from the run's record. Unless it is named after the run, as the wrapper names it, it is ignored.
func CopyRun(from, to, rawDir string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(rawDir) || filepath.Base(rawDir) != filepath.Base(to) {
		rawDir = ""
	}
	// A window can be summarised as soon as its trace and the record are there, and that needs its stacks.
	if i := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == job.StacksFile }); i > 0 {
		entries = slices.Concat(entries[i:i+1], entries[:i], entries[i+1:])
	}
	var problems []error
	for _, entry := range entries {
		if archivable(entry) {
			problems = append(problems, CopyFile(filepath.Join(from, entry.Name()), Place(entry.Name(), to, rawDir)))
		}
	}
	return errors.Join(problems...)
}

// CopyFile copies a file into a private directory. Once it has returned nil, the copy has
// been read back the same and will outlive a crash, so the source may be removed.
func CopyFile(path, dir string) error {
	source, err := openOwn(path)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	name := filepath.Base(path)
	err = safefile.Write(filepath.Join(dir, name), func(file *os.File) error { return copyAndVerify(file, source) })
	if err != nil {
		return err
	}
	// The quota counts raw traces, and only those beside a record.
	if IsRaw(name) || name == job.RunFile {
		NoteChange(dir)
	}
	return syncPath(dir)
}

// openOwn opens a regular file, even one that its owner has made unreadable.
func openOwn(path string) (*os.File, error) {
	file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW)
	if errors.Is(err, fs.ErrPermission) && safefile.IsOwn(path) && os.Chmod(path, 0o600) == nil {
		return safefile.OpenRegular(path, syscall.O_NOFOLLOW)
	}
	return file, err
}

func copyAndVerify(copied, source *os.File) error {
	sent := crc32.NewIEEE()
	size, err := io.Copy(io.MultiWriter(copied, sent), source)
	if err != nil {
		return err
	}
	if err := copied.Sync(); err != nil {
		return err
	}
	stored := crc32.NewIEEE()
	if _, err := io.Copy(stored, io.NewSectionReader(copied, 0, size+1)); err != nil {
		return err
	}
	if stored.Sum32() != sent.Sum32() {
		return fmt.Errorf("the copy of %s in %s differs from it", source.Name(), filepath.Dir(copied.Name()))
	}
	return nil
}

// syncPath syncs dir and those above it, any of which may be as new as the copy. It stops at the
// first that is not the user's own: gpuwrap did not make that one, but may have added to it.
func syncPath(dir string) error {
	if err := syncDir(dir); err != nil {
		return err
	}
	for safefile.IsOwn(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		// A shared directory may be closed to reading, and then cannot be synced.
		if err := syncDir(dir); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}
