package ray

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// chunkSize is how much is read, packed and freed at a time.
	chunkSize = 2 * units.MiB
	// turnTimeout is how long a Keeper waits for that of another task on the node.
	turnTimeout = 10 * time.Second
)

// extent says how much of a file a sweep takes.
type extent bool

const (
	wholeLines extent = false // Ray may be writing the rest
	toTheEnd   extent = true
)

// Keeper moves Ray's task events into a run's directory while Ray writes them, compressed and up to a limit, and counts them.
//
// It punches a hole where it has read. That frees the disk without disturbing Ray, which appends, and it
// tells the next Keeper where to go on: that of another task on the node, or the Epilog's.
type Keeper struct {
	dir    TempDir
	runDir string
	limit  int64
	// id is in the name of each file that this Keeper writes, so that no file has two writers.
	id     string
	packed int64
	tally  job.RayTally
	// taken holds, by inode, how far each file has been read. It only saves a search.
	taken map[uint64]int64
	// isDiscarding means that events are counted and not packed.
	isDiscarding bool

	chunk  []byte
	zipped bytes.Buffer
	zipper *gzip.Writer
}

// NewKeeper returns one that packs up to limit bytes, or any number if that is 0.
func NewKeeper(dir TempDir, runDir string, limit int64) *Keeper {
	return &Keeper{
		dir: dir, runDir: runDir, limit: limit, id: strings.ToLower(rand.Text()[:8]),
		tally: job.RayTally{Format: job.Format, Nodes: map[string]job.RayWork{}}, taken: map[uint64]int64{},
	}
}

// Dropped is the size of the events for which there was no room.
func (k *Keeper) Dropped() int64 { return k.tally.DroppedBytes }

// Sweep takes what Ray has written since the last one. Events that cannot be packed stay for
// another try, until they fill the limit themselves.
func (k *Keeper) Sweep() error {
	err := k.sweep(wholeLines)
	if err != nil && k.limit > 0 && k.backlog() > k.limit {
		k.isDiscarding = true
		return errors.Join(err, k.sweep(wholeLines))
	}
	return err
}

// Finish is the last Sweep. It leaves a tally even for a node that ran no task, which tells that from one that was not counted.
func (k *Keeper) Finish() error {
	err := k.Sweep()
	if err == nil && k.dir.holdsRaySession() {
		return k.saveTally()
	}
	return err
}

func (k *Keeper) saveTally() error {
	return safefile.WriteJSON(filepath.Join(k.runDir, job.RayTallyFile(k.id)), k.tally)
}

func (k *Keeper) sweep(upTo extent) error {
	k.dir.KeepEvents()
	kept := k.dir.path(keptDir)
	if !k.dir.isOurs() || !safefile.IsOwn(kept) {
		return nil
	}
	turn, err := os.Open(kept)
	if err != nil {
		return err
	}
	defer turn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), turnTimeout)
	defer cancel()
	if errors.Is(safefile.Lock(ctx, turn, safefile.Exclusive), safefile.ErrLocked) && upTo == wholeLines {
		return nil // the other task takes them
	}
	before := k.tally.Bytes
	entries, _ := os.ReadDir(kept)
	for _, entry := range entries {
		err = cmp.Or(err, k.take(filepath.Join(kept, entry.Name()), upTo))
	}
	k.emptyRotated()
	if k.tally.Bytes > before {
		err = cmp.Or(err, k.saveTally())
	}
	if err != nil {
		return fmt.Errorf("Ray's task events stay in %s: %w", k.dir, err) //nolint:staticcheck // Ray is a name
	}
	return nil
}

// take moves one file's new events.
func (k *Keeper) take(path string, upTo extent) error {
	file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW|syscall.O_RDWR)
	if err != nil {
		return nil // it is none of Ray's files
	}
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	packedName := strings.TrimSuffix(filepath.Base(path), ".log") + "-" + k.id + ".log.gz"
	// What is added meanwhile waits for the next sweep, so that this one ends.
	for at := k.resume(file, stat.Ino); at < stat.Size; at = k.taken[stat.Ino] {
		events, start, err := k.read(file, at, stat.Size, upTo)
		if err != nil || start == at && len(events) == 0 {
			return err
		}
		end := start + int64(len(events))
		if len(events) > 0 {
			if err := k.pack(packedName, events); err != nil {
				return err
			}
			countTasks(events, &k.tally)
			k.erase(file, start, end)
		}
		k.taken[stat.Ino] = end
	}
	if stat.Nlink == 1 {
		// Ray has rotated it away.
		delete(k.taken, stat.Ino)
		return os.Remove(path)
	}
	return nil
}

// resume returns a place before which a file holds no events.
func (k *Keeper) resume(file *os.File, inode uint64) int64 {
	// A new file may have got the inode of one that was read.
	last := []byte{1}
	if at := k.taken[inode]; at > 0 {
		if _, err := file.ReadAt(last, at-1); err == nil && last[0] == 0 {
			return at
		}
	}
	at, _ := file.Seek(0, unix.SEEK_DATA) // 0 after an error
	return at
}

// read returns the next events, and where they start: after whatever has been erased.
func (k *Keeper) read(file *os.File, at, size int64, upTo extent) (events []byte, start int64, err error) {
	if k.chunk == nil {
		k.chunk = make([]byte, chunkSize)
		k.zipper, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	length, err := file.ReadAt(k.chunk[:min(size-at, chunkSize)], at)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, at, err
	}
	events = bytes.TrimLeft(k.chunk[:length], "\x00")
	start = at + int64(length-len(events))
	lines := bytes.LastIndexByte(events, '\n') + 1
	isOneLongLine := lines == 0 && len(events) == len(k.chunk)
	if isOneLongLine || upTo == toTheEnd && at+int64(length) == size {
		return events, start, nil
	}
	return events[:lines], start, nil
}

// pack appends events to a file as a gzip member of their own, so that the file is whole after each.
func (k *Keeper) pack(name string, events []byte) error {
	if !k.isDiscarding {
		k.zipped.Reset()
		k.zipper.Reset(&k.zipped)
		_, _ = k.zipper.Write(events) // a buffer takes everything
		_ = k.zipper.Close()
		k.isDiscarding = k.limit > 0 && k.packed+int64(k.zipped.Len()) > k.limit
	}
	if k.isDiscarding {
		k.tally.DroppedBytes += int64(len(events))
		return nil
	}
	out, err := os.OpenFile(filepath.Join(k.runDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	before, err := out.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = out.Write(k.zipped.Bytes())
	}
	switch {
	case err == nil:
		k.packed += int64(k.zipped.Len())
	case before > 0:
		_ = out.Truncate(before) // half a member would hide all later ones
	default:
		_ = os.Remove(out.Name())
	}
	return cmp.Or(err, out.Close())
}

// erase makes a file read as zeros up to end. A block is only freed if a hole covers all of it, so the hole starts at 0.
func (k *Keeper) erase(file *os.File, start, end int64) {
	if unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, end) == nil {
		return
	}
	zeros := k.chunk[:end-start]
	clear(zeros)
	_, _ = file.WriteAt(zeros, start) // at worst, these events are taken twice
}

// emptyRotated frees the files that Ray has finished with, which erase cannot do on a file system without holes.
func (k *Keeper) emptyRotated() {
	// Only a rotated file has a second dot, for its number.
	for _, path := range k.dir.exportFiles("*.*.*") {
		file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW|syscall.O_RDWR)
		if err != nil {
			continue
		}
		var stat unix.Stat_t
		if unix.Fstat(int(file.Fd()), &stat) == nil && stat.Size > 0 && k.resume(file, stat.Ino) == stat.Size {
			_ = file.Truncate(0)
		}
		_ = file.Close()
	}
}

// backlog is the disk space that the events which are still with Ray take.
func (k *Keeper) backlog() (total int64) {
	entries, _ := os.ReadDir(k.dir.path(keptDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return total
}
