package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// shippingFormat is the version of the Shipping file that this release writes.
const shippingFormat = 1

// Shipping is how far a node has copied its lines to the shared directory. It is kept in the node's
// record_dir, and only saves work: without it, each file is compared with its copy.
type Shipping struct {
	Format int `json:"format"`
	// To and FileSystem tell the destination from another, and from its own mount point while nothing is mounted there.
	To         string `json:"to"`
	FileSystem int64  `json:"file_system"`
	// Copied holds how many bytes of each file are known to be there, by NODE/DATE.jsonl.
	Copied map[string]int64 `json:"copied_bytes"`
	// Error is why the last try failed, and FailingSince is when the failures began.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

func shippingFile(dir string) string { return filepath.Join(dir, ".shipping.json") }

// LastShipping is the zero value if the node has never shipped, or the file is damaged.
func LastShipping(dir string) Shipping {
	var last Shipping
	if safefile.ReadJSON(shippingFile(dir), shippingFormat, &last) != nil {
		return Shipping{}
	}
	return last
}

// IsShippingDue looks only at the node's own disk, so a hook may ask.
func IsShippingDue(dir, shared string, retention time.Duration) bool {
	last := LastShipping(dir)
	return slices.ContainsFunc(listDays(dir, listNodes(dir)), func(day dayFile) bool {
		info, err := os.Stat(filepath.Join(dir, day.name))
		isCopied := err == nil && last.To == shared && last.Copied[day.name] == info.Size()
		return !isCopied || last.Error != "" || day.hasExpired(retention)
	})
}

// Ship copies to shared the lines that it lacks, and applies the retention to this node's files in both places.
// A local file goes only once it has been copied. Ship gives up on a hung directory when ctx ends, and the caller must
// then exit. It returns safefile.ErrLocked if another process is at it.
func Ship(ctx context.Context, dir, shared string, retention time.Duration) error {
	if err := safefile.CheckOwnDir(dir); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := safefile.TryLock(lock, safefile.Exclusive); err != nil {
		return errors.Join(err, lock.Close())
	}
	last := LastShipping(dir)
	done := make(chan error, 1)
	go func() {
		// The lock lasts as long as a write may, so that a hung directory collects no more processes.
		s := shipper{dir: dir, shared: shared, retention: retention, progress: last}
		err := s.run()
		err = errors.Join(err, s.progress.save(dir, err))
		done <- errors.Join(err, lock.Close())
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		err := fmt.Errorf("%s does not answer", shared)
		return errors.Join(err, last.save(dir, err))
	}
}

func (s Shipping) save(dir string, failure error) error {
	s.Format = shippingFormat
	if failure == nil {
		s.Error = ""
		s.FailingSince = time.Time{}
	} else {
		s.Error = failure.Error()
		if s.FailingSince.IsZero() {
			s.FailingSince = time.Now().UTC()
		}
	}
	return safefile.WriteJSON(shippingFile(dir), s)
}

// shipper is one try at shipping.
type shipper struct {
	dir, shared string
	retention   time.Duration
	progress    Shipping
}

func (s *shipper) run() error {
	if err := s.checkDestination(); err != nil {
		return err
	}
	nodes := listNodes(s.dir)
	// An Epilog that ends meanwhile finds the lock taken, so its line is copied here.
	for copiedAny := true; copiedAny; {
		var err error
		copiedAny, err = s.copyNewLines()
		if err != nil {
			return err
		}
	}
	return errors.Join(
		removeExpired(s.dir, listDays(s.dir, nodes), s.retention),
		removeExpired(s.shared, listDays(s.shared, nodes), s.retention),
	)
}

// checkDestination never makes the directory, as its absence may mean that a file system is not mounted.
func (s *shipper) checkDestination() error {
	if err := safefile.CheckOwnDir(s.shared); err != nil {
		return err
	}
	var fileSystem unix.Statfs_t
	if err := unix.Statfs(s.shared, &fileSystem); err != nil {
		return &os.PathError{Op: "statfs", Path: s.shared, Err: err}
	}
	copied := map[string]int64{}
	if s.progress.To == s.shared && s.progress.FileSystem == fileSystem.Type {
		maps.Copy(copied, s.progress.Copied)
	}
	s.progress.To = s.shared
	s.progress.FileSystem = fileSystem.Type
	s.progress.Copied = copied
	return nil
}

// copyNewLines goes on to the other files after one has failed.
func (s *shipper) copyNewLines() (copiedAny bool, firstErr error) {
	before := s.progress.Copied
	s.progress.Copied = map[string]int64{}
	for _, day := range listDays(s.dir, listNodes(s.dir)) {
		copied, err := s.copyDay(day.name, before[day.name])
		s.progress.Copied[day.name] = copied
		copiedAny = copiedAny || copied != before[day.name]
		if firstErr == nil {
			firstErr = err
		}
	}
	return copiedAny, firstErr
}

// copyDay takes and returns how many bytes of a file are known to be in its copy.
func (s *shipper) copyDay(name string, copied int64) (int64, error) {
	info, err := os.Stat(filepath.Join(s.dir, name))
	if err != nil || info.Size() == copied {
		return copied, err
	}
	lines, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		return copied, err
	}
	// A last line without its end is still being written.
	lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	if int64(len(lines)) == copied {
		return copied, nil
	}
	target := filepath.Join(s.shared, name)
	if err := ensureNodeDir(filepath.Dir(target)); err != nil {
		return copied, err
	}
	file, err := openDay(target)
	if err != nil {
		return copied, err
	}
	err = appendMissing(file, lines)
	// A network file system may tell of a failed write only as the file is closed.
	if err := errors.Join(err, file.Close()); err != nil {
		return copied, err
	}
	return int64(len(lines)), nil
}

// appendMissing goes by content, so it is right after a cut-off try, and on a node that has lost its own files.
func appendMissing(file *os.File, lines []byte) error {
	present, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	isPresent := map[string]bool{}
	for line := range bytes.Lines(present) {
		isPresent[string(bytes.TrimSuffix(line, []byte("\n")))] = true
	}
	var missing []byte
	for line := range bytes.Lines(lines) {
		if !isPresent[string(line[:len(line)-1])] {
			missing = append(missing, line...)
		}
	}
	if len(missing) > 0 {
		err = appendLines(file, missing)
	}
	return errors.Join(err, file.Sync())
}
