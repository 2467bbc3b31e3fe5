package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// tempPrefix starts the name of a work directory outside the spool.
const tempPrefix = "gpuwrap-run-"

var errNoRoom = errors.New("no room")

// workspace keeps a run's files in two places. The work directory is on the node:
// in the spool, or else in a temporary directory. From there the publisher copies
// them to the archive. Writing to either may fail, as long as the other works.
type workspace struct {
	record    *record
	journal   series.Journal
	stacks    stackFiles
	publisher *publisher
	// spoolRuns is the spool's directory for runs, or "" without hooks.
	spoolRuns string
	tempRoots []string
	// localSeries belongs to the sampling loop.
	localSeries series.Copy

	mu sync.Mutex
	// workDir is "" until it is needed.
	workDir string
	// localStacks is the work directory's copy.
	localStacks stacksCopy
}

func newWorkspace(record *record, settings config.Config, env environ.List) *workspace {
	ws := &workspace{record: record, tempRoots: tempRoots(env)}
	ws.publisher = newPublisher(record, &ws.journal, &ws.stacks, settings, env)
	if dir := record.snapshot().Manifest.Spool; dir != "" {
		ws.spoolRuns = spool.Spool(dir).Runs()
	}
	return ws
}

// tempRoots lists the places for temporary files, best first.
func tempRoots(env environ.List) []string {
	roots := []string{"/tmp", "/var/tmp"}
	if own := env.Get("TMPDIR"); filepath.IsAbs(own) {
		return append([]string{filepath.Clean(own)}, roots...)
	}
	return roots
}

// open returns the work directory, and makes it in the first place that has
// this much room.
func (ws *workspace) open(room int64) (string, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.workDir != "" {
		return ws.workDir, nil
	}
	roots := ws.tempRoots
	if ws.spoolRuns != "" {
		roots = append([]string{ws.spoolRuns}, roots...)
	}
	var full []string
	var firstErr error
	for _, root := range roots {
		dir, err := ws.makeDirIn(root, room)
		if err == nil {
			ws.workDir = dir
			ws.record.change(func(run *job.Run) { run.WorkDir = dir })
			return dir, nil
		}
		firstErr = cmp.Or(firstErr, err)
		if errors.Is(err, errNoRoom) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			full = append(full, root)
		}
	}
	// A place that is missing or closed matters less than one that only lacks room.
	if len(full) > 0 {
		return "", fmt.Errorf("%w in %s", errNoRoom, strings.Join(slices.Compact(full), " or "))
	}
	return "", firstErr
}

func (ws *workspace) makeDirIn(root string, room int64) (string, error) {
	if unix.Access(root, unix.W_OK) == nil && freeSpace(root) < room {
		return "", errNoRoom
	}
	if root != ws.spoolRuns {
		return os.MkdirTemp(root, tempPrefix)
	}
	dir := filepath.Join(root, ws.record.snapshot().DirName())
	return dir, os.Mkdir(dir, 0o700)
}

func freeSpace(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail) * stat.Bsize
}

// dir returns the work directory, or "" if the run has none yet.
func (ws *workspace) dir() string {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.workDir
}

func (ws *workspace) inSpool() bool {
	dir := ws.dir()
	return dir != "" && filepath.Dir(dir) == ws.spoolRuns
}

// saveOnNode stores the record and the stacks in the work directory, if there is one. With
// hooks there always is, so that the Epilog finds the run.
func (ws *workspace) saveOnNode() error {
	if ws.spoolRuns != "" {
		if _, err := ws.open(0); err != nil {
			return err
		}
	}
	// The lock keeps an older record from replacing a newer one.
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.workDir == "" {
		return nil
	}
	run := ws.record.snapshot()
	_ = ws.stacks.write(ws.workDir, &ws.localStacks) // the record matters more
	return safefile.WriteJSON(filepath.Join(ws.workDir, job.RunFile), run)
}

// save stores the record and the stacks on the node, and sends them and the given
// files on their way to the archive. Any goroutine may call it.
func (ws *workspace) save(files ...string) *publication {
	_ = ws.saveOnNode() // the archive may still take it
	return ws.publisher.publish(files...)
}

// flushSeries writes the latest samples to the work directory, if there is one.
func (ws *workspace) flushSeries() {
	if dir := ws.dir(); dir != "" {
		_ = ws.journal.Flush(filepath.Join(dir, job.SeriesFile), &ws.localSeries) // the archive may still take them
		ws.mu.Lock()
		defer ws.mu.Unlock()
		_ = ws.stacks.flushJournal(dir, &ws.localStacks)
	}
}

// saveFinally saves for the last time, and returns the directory that has the run's
// files. After an error that is the work directory, or "" if even that failed.
// Closing interrupt cuts the wait for the archive short.
func (ws *workspace) saveFinally(interrupt <-chan struct{}) (string, error) {
	archiveErr := ws.publisher.await(ws.save(), ws.size(), interrupt)
	if archiveErr == nil {
		return ws.publisher.runDir, nil
	}
	dir, err := ws.open(0)
	if err != nil || ws.saveOnNode() != nil {
		return "", archiveErr
	}
	ws.flushSeries()
	return dir, archiveErr
}

// size is the bytes in the work directory's own files, which may be on their way to the archive.
func (ws *workspace) size() int64 {
	var total int64
	entries, _ := os.ReadDir(ws.dir())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

// discard removes the work directory.
func (ws *workspace) discard() {
	if dir := ws.dir(); dir != "" {
		_ = os.RemoveAll(dir)
	}
}
