package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// IndexFormat is the version of the quota's index that this release writes.
const IndexFormat = 1

const (
	indexPrefix = ".gpuwrap-quota-"
	partExt     = ".json"
	noteExt     = ".changed"
	// maxParts is how many parts an index may have before they are merged.
	maxParts = 16
	// maxJobBytes keeps the sums of a damaged index from overflowing.
	maxJobBytes = 32 * units.TiB
)

func indexPath(jobsDir string) string {
	return filepath.Join(jobsDir, indexPrefix+strconv.Itoa(proc.User()))
}

func uniqueName() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// NoteChange has the quota count a run's job again. It is called after a raw trace has come or gone,
// or has been summarised or kept. If the note is lost, the hourly scan finds the change.
func NoteChange(runDir string) {
	// The Epilog does not know the user's template, so the index is looked for above the job.
	const maxLevels = 4
	below := jobDirOf(runDir)
	for range maxLevels {
		dir := filepath.Dir(below)
		// Looking up a name in a directory such as /home may start the automounter.
		if below == "" || unix.Access(dir, unix.W_OK) != nil {
			return
		}
		if safefile.IsOwn(indexPath(dir)) {
			_ = createEmpty(filepath.Join(indexPath(dir), filepath.Base(below)+"@"+uniqueName()+noteExt))
			return
		}
		below = dir
	}
}

// jobTotal is what one job has under the quota.
type jobTotal struct {
	Bytes int64 `json:"bytes"`
	// Oldest is when its oldest summarised trace was written, in Unix nanoseconds; 0 if it has none.
	Oldest int64 `json:"oldest_ns,omitempty"`
	// Generation is that of the part which first recorded this total.
	Generation int64 `json:"generation"`
}

func (t jobTotal) hasSameFigures(other jobTotal) bool {
	return t.Bytes == other.Bytes && t.Oldest == other.Oldest
}

// scanState is how far the scan of all jobs has got. It goes from the highest name to the lowest.
type scanState struct {
	// Next is the name to go on with; "" is the start.
	Next string    `json:"next,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Complete means that every job has been counted at least once.
	Complete bool `json:"complete"`
}

// indexPart is one file of an index.
type indexPart struct {
	Format int `json:"format"`
	// Generation is one more than the highest that its writer had read. Nodes' clocks play no part.
	Generation int64               `json:"generation"`
	Scan       scanState           `json:"scan"`
	Jobs       map[string]jobTotal `json:"jobs"`
}

// index spares the quota from reading every job of a large jobsDir. It is a directory of parts,
// which hold totals by job, and of empty notes, whose names say which jobs have changed since.
//
// Tasks on many nodes use it at once, perhaps with no working locks. So each file has a name of its own
// and is written once, and a task removes only the files whose content it has carried into a new part.
type index struct {
	path   string
	exists bool
	// indexPart is all the parts merged. For each job, the highest generation wins.
	indexPart
	parts []string
	// outdated holds the jobs to count again, each with the notes that ask for it.
	outdated map[string][]string

	// What the next save adds, and the files that it then removes.
	changes     map[string]jobTotal
	scanChanged bool
	spent       []string
}

func emptyIndex(path string) *index {
	return &index{
		path:      path,
		indexPart: indexPart{Jobs: map[string]jobTotal{}},
		outdated:  map[string][]string{},
		changes:   map[string]jobTotal{},
	}
}

// loadIndex returns an empty index if there is none, or if it is damaged. All jobs are then counted afresh.
func loadIndex(dir jobsDir) *index {
	const tries = 5
	path := indexPath(dir.path)
	if !safefile.IsOwn(path) {
		return emptyIndex(path)
	}
	var damaged []string
	for range tries {
		x := emptyIndex(path)
		err := x.read(dir)
		if err == nil {
			return x
		}
		// A part that has gone was merged by another task, into one that the next try finds.
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			damaged = x.parts
			break
		}
	}
	x := emptyIndex(path)
	x.exists = true
	x.spent = damaged
	return x
}

func (x *index) read(dir jobsDir) error {
	entries, err := os.ReadDir(x.path)
	if err != nil {
		return err
	}
	x.exists = true
	for _, entry := range entries {
		name := entry.Name()
		at := strings.LastIndex(name, "@")
		switch {
		case !entry.Type().IsRegular():
		case filepath.Ext(name) == partExt:
			x.parts = append(x.parts, name)
		case filepath.Ext(name) == noteExt && at > 0 && dir.isJobName(name[:at]):
			x.outdated[name[:at]] = append(x.outdated[name[:at]], name)
		case filepath.Ext(name) == noteExt:
			x.spent = append(x.spent, name)
		}
	}
	for _, name := range x.parts {
		var part indexPart
		if err := safefile.ReadJSON(filepath.Join(x.path, name), IndexFormat, &part); err != nil {
			return err
		}
		if err := x.merge(part, dir); err != nil {
			return err
		}
	}
	return nil
}

func (x *index) merge(part indexPart, dir jobsDir) error {
	const maxGeneration = 1 << 53
	if part.Generation < 0 || part.Generation > maxGeneration {
		return errors.New("impossible generation")
	}
	complete := x.Scan.Complete || part.Scan.Complete
	if part.Generation > x.Generation {
		x.Generation = part.Generation
		x.Scan = part.Scan
	}
	x.Scan.Complete = complete
	for name, total := range part.Jobs {
		if total.Bytes < 0 || total.Bytes > maxJobBytes || total.Generation > part.Generation {
			return errors.New("impossible total")
		}
		other, known := x.Jobs[name]
		switch {
		case !dir.isJobName(name):
		case !known || total.Generation > other.Generation:
			x.Jobs[name] = total
		case total.Generation == other.Generation && !total.hasSameFigures(other) && x.outdated[name] == nil:
			// Two tasks counted it at the same time, and nothing says which was later.
			x.outdated[name] = []string{}
		}
	}
	return nil
}

// update records what a job has now.
func (x *index) update(name string, files []Raw) {
	total := jobTotal{Bytes: min(totalSize(files), maxJobBytes), Generation: x.Generation + 1}
	for _, file := range files {
		written := max(file.Modified.UnixNano(), 1)
		if file.Summarized && (total.Oldest == 0 || written < total.Oldest) {
			total.Oldest = written
		}
	}
	notes, wasOutdated := x.outdated[name]
	if wasOutdated || !total.hasSameFigures(x.Jobs[name]) {
		x.Jobs[name] = total
		x.changes[name] = total
	}
	x.spent = append(x.spent, notes...)
	delete(x.outdated, name)
}

func (x *index) create() error {
	err := os.Mkdir(x.path, 0o700)
	x.exists = safefile.IsOwn(x.path)
	if x.exists {
		return nil
	}
	return err
}

// save adds a part with the changes, or one that replaces all the others if there are many.
func (x *index) save() error {
	if !x.exists || len(x.changes) == 0 && !x.scanChanged && len(x.spent) == 0 {
		return nil
	}
	part := indexPart{Format: IndexFormat, Generation: x.Generation + 1, Scan: x.Scan, Jobs: x.changes}
	if len(x.parts) >= maxParts || len(x.changes) > len(x.Jobs)/2 {
		release, isFree := x.claimMerge()
		defer release()
		if isFree {
			maps.DeleteFunc(x.Jobs, func(_ string, total jobTotal) bool { return total.Bytes == 0 })
			part.Jobs = x.Jobs
			x.spent = append(x.spent, x.parts...)
		}
	}
	err := safefile.Write(filepath.Join(x.path, uniqueName()+partExt), func(file *os.File) error {
		return json.NewEncoder(file).Encode(part)
	})
	if err != nil {
		return err
	}
	for _, name := range x.spent {
		_ = os.Remove(filepath.Join(x.path, name)) // another task may have been first
	}
	return nil
}

// claimMerge keeps many tasks from merging at once. That would only waste work, so
// the merge goes ahead on a file system that has no locks.
func (x *index) claimMerge() (release func(), isFree bool) {
	lock, err := os.OpenFile(filepath.Join(x.path, "lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return func() {}, true
	}
	err = safefile.TryLock(lock, safefile.Exclusive)
	return func() { _ = lock.Close() }, !errors.Is(err, safefile.ErrLocked)
}
