package epilog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The tasks of an Order.
const (
	measure     = "measure"
	copyOut     = "copy"
	dropScratch = "drop-scratch" // the files that would never be archived
	dropRaw     = "drop-raw"
	dropAll     = "drop-all"
)

// Order is a task for a child that runs as the job's user. Root never looks inside a spool's runs directory itself.
type Order struct {
	Format   int          `json:"format"`
	Task     string       `json:"task"`
	Runs     string       `json:"runs"`
	Manifest job.Manifest `json:"manifest"`
	// Template places a run whose record is lost, and MaxFile is the largest file that is copied.
	Template string `json:"template"`
	MaxFile  int64  `json:"max_file"`
}

// ErrNoOrder means that ServeOrder was not started by the archiver.
var ErrNoOrder = errors.New("only the Epilog runs this command")

// ServeOrder is that child. It reads an order, carries it out, and prints the bytes that are left.
func ServeOrder(in io.Reader, out io.Writer) error {
	var order Order
	if err := safefile.DecodeJSON(in, job.Format, &order); err != nil {
		return fmt.Errorf("%w: %w", ErrNoOrder, err)
	}
	left, err := order.CarryOut()
	fmt.Fprintln(out, left)
	return err
}

// CarryOut runs as the job's user, and returns the bytes that are left in the spool.
func (o Order) CarryOut() (left int64, err error) {
	switch o.Task {
	case copyOut:
		err = o.copyOut()
	case dropScratch:
		err = o.dropScratch()
	case dropRaw:
		err = o.dropRaw()
	case dropAll:
		err = o.dropAll()
	}
	o.walk(func(_ string, size int64) {
		left += min(size, units.TiB) // a sparse file can claim any size
	})
	return left, err
}

func (o Order) copyOut() (err error) {
	o.walk(func(path string, size int64) {
		if o.MaxFile > 0 && size > o.MaxFile {
			err = errors.Join(err, archive.RemoveRaw(path, "it was larger than the site's spool_limit"))
		}
	})
	if err != nil {
		return err
	}
	return Drain(o.Runs, o.Manifest, archive.UserLayout(o.Template, os.Getenv))
}

func (o Order) dropScratch() (err error) {
	o.walk(func(path string, _ int64) {
		// Only the visible files directly in a run's directory are ever archived.
		inRunDir := filepath.Dir(filepath.Dir(path)) == filepath.Clean(o.Runs)
		if !inRunDir || strings.HasPrefix(filepath.Base(path), ".") {
			err = errors.Join(err, os.Remove(path))
		}
	})
	return err
}

func (o Order) dropRaw() (err error) {
	o.walk(func(path string, _ int64) {
		if archive.IsRaw(filepath.Base(path)) {
			err = errors.Join(err, archive.RemoveRaw(path, "the node's spool was full while the archive could not be written"))
		}
	})
	return err
}

func (o Order) dropAll() (err error) {
	o.walk(func(string, int64) {}) // only to open up the directories
	entries, _ := os.ReadDir(o.Runs)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(o.Runs, entry.Name())))
	}
	return err
}

// walk visits each regular file, and follows no link. It gives the user back the access to
// files and directories that the job took away, as one closed file would keep the spool waiting.
func (o Order) walk(visit func(path string, size int64)) {
	// WalkDir calls this for a directory before it reads that.
	_ = filepath.WalkDir(o.Runs, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case info.IsDir():
			grantOwner(path, info, 0o700)
		case info.Mode().IsRegular():
			grantOwner(path, info, 0o400)
			visit(path, info.Size())
		}
		return nil
	})
}

// grantOwner adds rights to the file that info describes, and to no other that has taken its name.
// A failure shows in the copy or removal that needed them.
func grantOwner(path string, info fs.FileInfo, rights fs.FileMode) {
	if info.Mode()&rights == rights {
		return
	}
	// chmod follows links, and fchmod needs a file that can be opened. O_PATH needs no rights.
	handle, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer handle.Close()
	opened, err := handle.Stat()
	if err == nil && os.SameFile(opened, info) && opened.Mode().Type() == info.Mode().Type() {
		_ = os.Chmod("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), info.Mode().Perm()|rights)
	}
}
