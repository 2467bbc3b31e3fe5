package wrapper

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

// Together these allow for slow storage, but not for hung storage.
const (
	publishTime           = 10 * time.Second
	slowestBytesPerSecond = 5 << 20
)

// publisher copies a run's files to the archive. That may be slow, full or hung,
// so a goroutine of its own does the writing.
type publisher struct {
	record  *record
	journal *series.Journal
	stacks  *stackFiles
	// runDir is the run's directory in the archive, unless noArchive says why it has none.
	runDir    string
	noArchive error
	// remember links an --output directory to the job's id.
	remember func() error
	// timeLimit is how long a publication of small files is waited for, and
	// hurriedLimit how long any is once the wrapper has been signalled.
	timeLimit, hurriedLimit time.Duration

	// These belong to the goroutine.
	archivedSeries series.Copy
	archivedStacks stacksCopy

	mu sync.Mutex
	// outbox holds the finished files that are still on the node.
	outbox []string
	// queued holds at most the next publication. It is nil until the goroutine is started.
	queued chan *publication
}

// publication is one visit to the archive. err is valid once done is closed.
type publication struct {
	done chan struct{}
	err  error
}

// userLayout is where the user's settings put jobs.
func userLayout(settings config.Config, env environ.List) archive.Layout {
	layout := archive.UserLayout(settings.Archive, env.Get)
	layout.User = cmp.Or(loginName(env.Get), layout.User)
	layout.RawTemplate = settings.RawArchive
	return layout
}

// newPublisher chooses the run's places in the archive, and notes them in its record.
func newPublisher(record *record, journal *series.Journal, stacks *stackFiles, settings config.Config, env environ.List) *publisher {
	p := &publisher{
		record: record, journal: journal, stacks: stacks, remember: func() error { return nil },
		timeLimit: publishTime, hurriedLimit: hurriedBudget,
	}
	run := record.snapshot()
	layout := userLayout(settings, env)
	var jobDir, rawDir string
	if settings.Output == "" {
		jobDir, p.noArchive = layout.Dir(run.Manifest.Cluster, run.JobID())
		rawDir = layout.RawDir(run)
	} else {
		jobDir, p.noArchive = filepath.Abs(settings.Output)
		p.remember = sync.OnceValue(func() error {
			return layout.Remember(run.Manifest.Cluster, run.JobID(), cmp.Or(record.snapshot().ArchiveOnNode(), jobDir))
		})
	}
	p.runDir = filepath.Join(jobDir, job.RunsDir, run.DirName())
	record.change(func(run *job.Run) {
		run.Archive = jobDir
		run.RawDir = rawDir
	})
	return p
}

// publish has the record, the series, the stacks and these files sent to the archive, and returns at once.
func (p *publisher) publish(files ...string) *publication {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outbox = append(p.outbox, files...)
	if p.queued == nil {
		p.queued = make(chan *publication, 1)
		go guarded(p.work)
	}
	next := &publication{done: make(chan struct{})}
	select {
	case next = <-p.queued: // it has not begun, so it will cover this call too
	default:
	}
	p.queued <- next
	return next
}

func (p *publisher) work() {
	for next := range p.queued {
		next.err = p.write()
		close(next.done)
	}
}

// write sends the stacks before a trace, whose summary needs them, and the record last,
// so that it never speaks of a file that is still on its way. It returns the first of its errors.
func (p *publisher) write() error {
	if p.noArchive != nil {
		return p.noArchive
	}
	p.mu.Lock()
	run := p.record.snapshot()
	files := p.outbox
	p.outbox = nil
	p.mu.Unlock()

	problems := []error{os.MkdirAll(p.runDir, 0o700), p.stacks.write(p.runDir, &p.archivedStacks)}
	for _, file := range files {
		problems = append(problems, p.move(file, run.RawDir))
	}
	problems = append(problems,
		p.journal.Flush(filepath.Join(p.runDir, job.SeriesFile), &p.archivedSeries),
		safefile.WriteJSON(filepath.Join(p.runDir, job.RunFile), run))
	_ = p.remember() // without the link, the job is still found by its path
	return cmp.Or(problems...)
}

// move leaves a file that it cannot copy in the outbox, for the next publication.
func (p *publisher) move(file, rawDir string) error {
	if err := archive.CopyFile(file, archive.Place(filepath.Base(file), p.runDir, rawDir)); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outbox = append(p.outbox, file)
		return err
	}
	_ = os.Remove(file)
	return nil
}

// await waits for a publication of up to size bytes, within reason. Once interrupt
// is closed, only hurriedLimit is left.
func (p *publisher) await(awaited *publication, size int64, interrupt <-chan struct{}) error {
	limit := p.timeLimit + time.Duration(size/slowestBytesPerSecond)*time.Second
	expired := time.After(limit)
	var hurried <-chan time.Time
	for {
		select {
		case <-awaited.done:
			return awaited.err
		case <-expired:
			return fmt.Errorf("%s did not answer in %v", p.runDir, limit)
		case <-interrupt:
			interrupt = nil
			hurried = time.After(p.hurriedLimit)
		case <-hurried:
			return fmt.Errorf("gpuwrap was signalled while it waited for %s", p.runDir)
		}
	}
}
