package wrapper

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func sampleRun() job.Run {
	return job.Run{
		Format: job.Format, Manifest: job.Manifest{Format: job.Format, Cluster: "c", Job: "12", Node: "n1"},
		Step: "0", Tasks: 1, Invocation: "abcd", StartedAt: time.Now(),
	}
}

// newTestWorkspace has a home and a temporary directory of its own, and a spool if asked.
func newTestWorkspace(t *testing.T, settings config.Config, withSpool bool) *workspace {
	run := sampleRun()
	if withSpool {
		run.Manifest.Spool = t.TempDir()
		Must(t, os.MkdirAll(spool.Spool(run.Manifest.Spool).Runs(), 0o700))
	}
	ws := newWorkspace(&record{run: run}, settings, environ.List{"HOME=" + t.TempDir(), "USER=u", "TMPDIR=" + t.TempDir()})
	ws.tempRoots = ws.tempRoots[:1]
	return ws
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

func TestTheWorkDirectoryIsInTheSpoolIfThatWorks(t *testing.T) {
	ws := newTestWorkspace(t, config.Default(), true)
	_, err := ws.open(math.MaxInt64)
	Equal(t, "a want of room is told", errors.Is(err, errNoRoom), true)
	Must(t, ws.saveOnNode())
	Equal(t, "in the spool", ws.inSpool(), true)
	Equal(t, "the record is there", exists(ws.dir(), job.RunFile), true)

	ws = newTestWorkspace(t, config.Default(), true)
	Must(t, os.Remove(ws.spoolRuns))
	dir, err := ws.open(0)
	Must(t, err)
	Equal(t, "the place without a spool", filepath.Dir(dir), ws.tempRoots[0])
}

func TestAFileThatTheArchiveRefusesIsSentAgain(t *testing.T) {
	settings := config.Default()
	settings.RawArchive = filepath.Join(t.TempDir(), "raw/{job}")
	obstacle := WriteFile(t, filepath.Dir(settings.RawArchive), "")
	ws := newTestWorkspace(t, settings, false)
	dir, err := ws.open(0)
	Must(t, err)
	trace := WriteFile(t, filepath.Join(dir, "window-0"+job.StreamExt), "capture")

	first := ws.save(trace)
	<-first.done
	Fails(t, first.err, "not a directory")
	Equal(t, "the trace is still on the node", exists(trace), true)

	Must(t, os.Remove(obstacle))
	runDir, err := ws.saveFinally(nil)
	Must(t, err)
	run, err := archive.ReadRun(runDir)
	Must(t, err)
	Equal(t, "the trace in raw_archive", Content(t, filepath.Join(run.RawDir, filepath.Base(trace))), "capture")
	Equal(t, "the trace is on the node afterwards", exists(trace), false)
}

func TestAHungArchiveIsGivenUpOn(t *testing.T) {
	signalled := make(chan struct{})
	close(signalled)
	for name, c := range map[string]struct {
		timeLimit time.Duration
		interrupt chan struct{}
		want      string
	}{
		"at the time limit": {time.Millisecond, nil, "did not answer in 1ms"},
		"after a signal":    {time.Minute, signalled, "was signalled"},
	} {
		t.Run(name, func(t *testing.T) {
			ws := newTestWorkspace(t, config.Default(), false)
			ws.publisher.timeLimit = c.timeLimit
			ws.publisher.hurriedLimit = time.Millisecond
			// With a queue that no goroutine serves, no publication ever ends.
			ws.publisher.queued = make(chan *publication, 1)
			dir, err := ws.saveFinally(c.interrupt)
			Fails(t, err, c.want)
			Equal(t, "the record is on the node", exists(dir, job.RunFile), true)
		})
	}
}

func TestTheHeartbeatSlowsAsTheJobGrows(t *testing.T) {
	for name, c := range map[string]struct{ tasks, seconds int }{
		"an unknown count":    {0, 15},
		"one task":            {1, 15},
		"the largest at 15 s": {300, 15},
		"one more":            {301, 16},
		"a large job":         {4096, 205},
		"beyond the longest":  {100_000, 600},
	} {
		Equal(t, name, heartbeatSeconds(c.tasks), c.seconds)
	}
}

func TestHowOftenARecordIsSavedInTheFirstHour(t *testing.T) {
	for name, c := range map[string]struct {
		heartbeat                  time.Duration
		inFirstSeconds, inFullHour int
	}{
		"a small job": {15 * time.Second, 5, 244},
		"a large job": {205 * time.Second, 1, 22},
	} {
		schedule := saveSchedule{heartbeat: c.heartbeat}
		saves := 0
		for age := time.Duration(0); age < time.Hour; age += time.Second {
			if schedule.isDue(age) {
				saves++
			}
			if age == 10*time.Second {
				Equal(t, name+": saves in 10 s", saves, c.inFirstSeconds)
			}
		}
		Equal(t, name+": saves in an hour", saves, c.inFullHour)
	}
}

func TestALargeJobStillSavesOftenOnTheNode(t *testing.T) {
	ws := newTestWorkspace(t, config.Default(), true)
	ws.publisher.queued = make(chan *publication, 1)
	w := &wrapping{record: ws.record, workspace: ws, gpus: &usage.GPUs{}}
	onNode := saveSchedule{heartbeat: job.DefaultHeartbeat, saved: true, lastSave: time.Hour}
	inArchive := saveSchedule{heartbeat: job.MaxHeartbeat, saved: true, lastSave: time.Hour}

	w.saveIfDue(&onNode, &inArchive, time.Hour+job.DefaultHeartbeat)
	Equal(t, "the record is on the node", exists(ws.dir(), job.RunFile), true)
	Equal(t, "publications after 15 s", len(ws.publisher.queued), 0)
	w.saveIfDue(&onNode, &inArchive, time.Hour+job.MaxHeartbeat)
	Equal(t, "publications after a heartbeat", len(ws.publisher.queued), 1)
}
