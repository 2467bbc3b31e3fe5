package wrapper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

const tempPrefix = "gpuwrap-run-"

// workspace keeps a run's files in two places. The work directory is on the
// node: in the spool, or else in a temporary directory. The archive may be slow,
// full or hung, so a goroutine of its own publishes to it.
type workspace struct {
	record *record
	// archiveDir is the run's directory in the archive; noArchive says why it has none.
	archiveDir string
	noArchive  error
	remember   func() error
	overQuota  func() bool
	spoolRuns  string
	tempRoots  []string

	journal series.Journal
	// The journal's copy on the node is the sampling loop's, and the other the publisher's.
	localSeries, archivedSeries series.Copy

	mu      sync.Mutex
	workDir string
	outbox  []string // finished files in workDir
	// queued is nil until the first publication, and holds at most the next.
	queued chan *publication
}

// publication is one visit to the archive. err is set when done is closed.
type publication struct {
	done chan struct{}
	err  error
}

func newWorkspace(record *record, settings config.Config, env environ.List) *workspace {
	run := &record.run
	ws := &workspace{record: record, tempRoots: []string{"/tmp", "/var/tmp"}, remember: func() error { return nil }, overQuota: never}
	if own := env.Get("TMPDIR"); filepath.IsAbs(own) {
		ws.tempRoots = append([]string{own}, ws.tempRoots...)
	}
	if run.Manifest.Spool != "" {
		ws.spoolRuns = spool.Spool(run.Manifest.Spool).Runs()
	}
	layout := archive.UserLayout(settings.Archive, env.Get)
	cluster, id := run.Manifest.Cluster, run.JobID()
	if settings.Output == "" {
		run.Archive, ws.noArchive = layout.Dir(cluster, id)
		ws.overQuota = func() bool { return !settings.Keep && settings.TraceQuota > 0 && layout.IsOverQuota() }
		if raw, err := archive.UserLayout(settings.RawArchive, env.Get).Dir(cluster, id); err == nil && settings.RawArchive != "" {
			run.RawDir, ws.overQuota = filepath.Join(raw, run.DirName()), never
		}
	} else {
		run.Archive, ws.noArchive = filepath.Abs(settings.Output)
		dir := run.Archive
		ws.remember = sync.OnceValue(func() error { return layout.Remember(cluster, id, dir) })
	}
	ws.archiveDir = filepath.Join(run.Archive, job.RunsDir, run.DirName())
	return ws
}

func never() bool { return false }

func freeSpace(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail) * stat.Bsize
}

var errNoRoom = errors.New("no room")

// open returns the work directory, and makes it in the first place that has
// this much room.
func (ws *workspace) open(room int64) (string, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.workDir != "" {
		return ws.workDir, nil
	}
	name := ws.record.snapshot().DirName()
	var first error
	for i, root := range append([]string{ws.spoolRuns}, ws.tempRoots...) {
		var dir string
		var err error
		switch {
		case root == "":
			continue
		case unix.Access(root, unix.W_OK) == nil && freeSpace(root) < room:
			err = fmt.Errorf("%w in %s", errNoRoom, root)
		case i == 0:
			dir = filepath.Join(root, name)
			err = os.Mkdir(dir, 0o700)
		default:
			dir, err = os.MkdirTemp(root, tempPrefix)
		}
		if err == nil {
			ws.workDir = dir
			ws.record.change(func(run *job.Run) { run.WorkDir = dir })
			return dir, nil
		}
		if first == nil {
			first = err
		}
	}
	return "", first
}

func (ws *workspace) inSpool() bool {
	return ws.workDir != "" && filepath.Dir(ws.workDir) == ws.spoolRuns
}

// save stores the record, and sends it and the given files on their way to the
// archive.
func (ws *workspace) save(files ...string) *publication {
	if ws.spoolRuns != "" {
		_, _ = ws.open(0) // the archive is the other chance
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.outbox = append(ws.outbox, files...)
	if ws.workDir != "" {
		_ = safefile.WriteJSON(filepath.Join(ws.workDir, job.RunFile), ws.record.snapshot())
	}
	if ws.queued == nil {
		ws.queued = make(chan *publication, 1)
		go guarded(func() {
			for next := range ws.queued {
				next.err = ws.publish()
				close(next.done)
			}
		})
	}
	next := &publication{done: make(chan struct{})}
	select {
	case next = <-ws.queued: // it has not begun, so it will cover this save too
	default:
	}
	ws.queued <- next
	return next
}

// flushSeries writes the latest samples on the node, if the run has a directory there.
func (ws *workspace) flushSeries() {
	ws.mu.Lock()
	dir := ws.workDir
	ws.mu.Unlock()
	if dir != "" {
		_ = ws.journal.Flush(filepath.Join(dir, job.SeriesFile), &ws.localSeries) // the archive is the other chance
	}
}

// publish moves the files first, so that the record never speaks of one that is
// still on its way.
func (ws *workspace) publish() error {
	if ws.noArchive != nil {
		return ws.noArchive
	}
	ws.mu.Lock()
	run, files := ws.record.snapshot(), ws.outbox
	ws.outbox = nil
	ws.mu.Unlock()

	problems := []error{os.MkdirAll(ws.archiveDir, 0o700)}
	for _, file := range files {
		if err := archive.CopyFile(file, archive.Place(filepath.Base(file), ws.archiveDir, run.RawDir)); err != nil {
			problems = append(problems, err)
			ws.mu.Lock()
			ws.outbox = append(ws.outbox, file)
			ws.mu.Unlock()
			continue
		}
		_ = os.Remove(file)
	}
	problems = append(problems, ws.journal.Flush(filepath.Join(ws.archiveDir, job.SeriesFile), &ws.archivedSeries))
	problems = append(problems, safefile.WriteJSON(filepath.Join(ws.archiveDir, job.RunFile), run))
	_ = ws.remember() // without the link, the job is still found by its path
	for _, err := range problems {
		if err != nil {
			return err
		}
	}
	return nil
}

// publishPatience allows for slow storage, but not for hung storage.
func (ws *workspace) publishPatience() time.Duration {
	const bytesPerSecond = 5 << 20
	ws.mu.Lock()
	defer ws.mu.Unlock()
	patience := 10 * time.Second
	entries, _ := os.ReadDir(ws.workDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			patience += time.Duration(info.Size()/bytesPerSecond) * time.Second
		}
	}
	return patience
}

// settle publishes for the last time, and returns the directory that has the
// run's files: in the archive, or else on the node.
func (ws *workspace) settle() (dir string, err error) {
	patience := ws.publishPatience()
	last := ws.save()
	select {
	case <-last.done:
		err = last.err
	case <-time.After(patience):
		err = fmt.Errorf("%s did not answer in %v", ws.archiveDir, patience)
	}
	if err == nil {
		return ws.archiveDir, nil
	}
	dir, openErr := ws.open(0)
	if openErr != nil || safefile.WriteJSON(filepath.Join(dir, job.RunFile), ws.record.snapshot()) != nil {
		return "", err
	}
	ws.flushSeries()
	return dir, err
}

// discard removes the work directory.
func (ws *workspace) discard() {
	if ws.workDir != "" {
		_ = os.RemoveAll(ws.workDir)
	}
}

// rescueOrphans does for this user's killed runs what the Epilog does where
// there are hooks: it archives what they left on the node, and removes the rest.
func (ws *workspace) rescueOrphans() {
	for _, root := range ws.tempRoots {
		dirs, _ := filepath.Glob(filepath.Join(root, tempPrefix+"*"))
		for _, dir := range dirs {
			if !safefile.IsOwn(dir) {
				continue
			}
			run, err := archive.ReadRun(dir)
			if err != nil || !filepath.IsAbs(run.Archive) {
				continue
			}
			if alive, known := proc.Host.Alive(run.Wrapper); alive || !known {
				continue
			}
			if run.Ray != nil {
				_ = ray.TempDir(run.Ray.TempDir).Salvage(dir) // the traces matter more
			}
			if archive.CopyRun(dir, filepath.Join(run.Archive, job.RunsDir, run.DirName()), run.RawDir) == nil {
				_ = os.RemoveAll(dir)
			}
		}
	}
}
