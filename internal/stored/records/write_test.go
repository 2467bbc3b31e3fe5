package records

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const oneDay = 24 * time.Hour

// filingNode is a node's record_dir, and the site's shared one.
type filingNode struct {
	t           *testing.T
	dir, shared string
}

func newFilingNode(t *testing.T) filingNode {
	top := t.TempDir()
	n := filingNode{t, filepath.Join(top, "local"), filepath.Join(top, "shared")}
	Must(t, os.Mkdir(n.shared, 0o755))
	return n
}

func (n filingNode) add(jobID string, age time.Duration) {
	Must(n.t, Append(n.t.Context(), n.dir, Line{Format: Format, Event: JobEnd, Job: jobID, Node: "n1", End: time.Now().Add(-age)}))
}

func (n filingNode) ship(retention time.Duration) error {
	return Ship(n.t.Context(), n.dir, n.shared, retention)
}

func todaysFile(dir string) string {
	return filepath.Join(dir, "n1", time.Now().UTC().Format(time.DateOnly)+daySuffix)
}

// filedJobs lists the jobs of the whole lines below a directory.
func filedJobs(t *testing.T, dir string) string {
	var jobs []string
	for _, path := range Glob(dir, "*", "*"+daySuffix) {
		for text := range strings.Lines(Content(t, path)) {
			var line Line
			if json.Unmarshal([]byte(text), &line) == nil {
				jobs = append(jobs, line.Job)
			}
		}
	}
	slices.Sort(jobs)
	return strings.Join(jobs, " ")
}

func TestALineGoesToItsNodesFileForItsDayInUTC(t *testing.T) {
	n := newFilingNode(t)
	end := time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("east", 3600))
	for _, node := range []string{"n1", "../up", ""} {
		Must(t, Append(t.Context(), n.dir, Line{Job: "7", Node: node, End: end}))
	}
	Equal(t, "files below the directory", len(Glob(n.dir, "[^.]*", "2026-02-28.jsonl")), 3)
	info, err := os.Stat(filepath.Join(n.dir, "n1", "2026-02-28.jsonl"))
	Must(t, err)
	Equal(t, "the rights of others", info.Mode().Perm()&0o027, 0)
}

func TestLinesOfHooksThatRunTogetherStayWhole(t *testing.T) {
	n := newFilingNode(t)
	var hooks sync.WaitGroup
	var want []string
	for i := range 40 {
		want = append(want, fmt.Sprint(100+i))
		hooks.Go(func() { n.add(fmt.Sprint(100+i), 0) })
	}
	hooks.Wait()
	Equal(t, "jobs", filedJobs(t, n.dir), strings.Join(want, " "))
}

func TestNeitherACutLineNorAStuckLockCostsTheNextLine(t *testing.T) {
	n := newFilingNode(t)
	n.add("1", 0)
	WriteFile(t, todaysFile(n.dir), Content(t, todaysFile(n.dir))+`{"format":1,"eve`)
	lock, err := os.Open(filepath.Join(n.dir, "n1"))
	Must(t, err)
	defer lock.Close()
	Must(t, safefile.TryLock(lock, safefile.Exclusive))
	over, cancel := context.WithCancel(t.Context())
	cancel()
	Must(t, Append(over, n.dir, Line{Job: "2", Node: "n1", End: time.Now()}))
	Equal(t, "jobs", filedJobs(t, n.dir), "1 2")
}

func TestADirectoryThatUsersCanWriteIsRefused(t *testing.T) {
	n := newFilingNode(t)
	n.add("1", 0)
	Must(t, os.Chmod(n.shared, 0o777))
	Fails(t, n.ship(0), "users other than root")
	Fails(t, Append(t.Context(), n.shared, Line{Node: "n1"}), "users other than root")
	Equal(t, "files in it", len(Glob(n.shared, "*")), 0)
}

func TestPruningKeepsWholeDaysAndOtherFiles(t *testing.T) {
	n := newFilingNode(t)
	n.add("1", 12*oneDay)
	n.add("2", 10*oneDay)
	notes := WriteFile(t, filepath.Join(n.dir, "n1", "notes.txt"), "")
	Must(t, Prune(n.dir, 0))
	Equal(t, "jobs kept for ever", filedJobs(t, n.dir), "1 2")
	Must(t, Prune(n.dir, 10*oneDay))
	Equal(t, "jobs", filedJobs(t, n.dir), "2")
	Equal(t, "an admin's file", len(Glob(notes)), 1)
}

func TestLinesWaitOnTheNodeWhileTheSharedDirectoryFails(t *testing.T) {
	n := newFilingNode(t)
	n.add("1", 30*oneDay)
	n.add("2", 0)
	Must(t, os.Remove(n.shared))
	Fails(t, n.ship(10*oneDay), "no such file")
	Equal(t, "local jobs, the expired one too", filedJobs(t, n.dir), "1 2")
	Contains(t, LastShipping(n.dir).Error, "no such file")
	Equal(t, "another try is due", IsShippingDue(n.dir, n.shared, 0), true)

	other := WriteFile(t, filepath.Join(n.shared, "n2", "2001-01-01.jsonl"), "")
	Must(t, os.Chmod(n.shared, 0o755))
	Must(t, n.ship(0))
	Equal(t, "shared jobs", filedJobs(t, n.shared), "1 2")
	Equal(t, "the error", LastShipping(n.dir).Error, "")
	Equal(t, "another try is due", IsShippingDue(n.dir, n.shared, 0), false)

	Equal(t, "pruning is due", IsShippingDue(n.dir, n.shared, 10*oneDay), true)
	Must(t, n.ship(10*oneDay))
	Equal(t, "jobs in both places", filedJobs(t, n.dir)+" "+filedJobs(t, n.shared), "2 2")
	Equal(t, "another node's old file", len(Glob(other)), 1)
}

func TestAHungCopyIsGivenUpAndGetsNoCompany(t *testing.T) {
	n := newFilingNode(t)
	n.add("1", 0)
	// Reading a FIFO that nobody writes hangs as a dead server does.
	Must(t, os.Mkdir(filepath.Join(n.shared, "n1"), 0o750))
	Must(t, syscall.Mkfifo(todaysFile(n.shared), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	Fails(t, Ship(ctx, n.dir, n.shared, 0), "does not answer")
	Contains(t, LastShipping(n.dir).Error, "does not answer")
	Fails(t, n.ship(0), safefile.ErrLocked.Error())
	n.add("2", 0)
	Equal(t, "local jobs", filedJobs(t, n.dir), "1 2")
}

func TestEachLineIsCopiedOnceWhateverHappensBetween(t *testing.T) {
	for seed := range uint64(Rounds(20)) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := newFilingNode(t)
		var want []string
		for step := range 12 {
			want = append(want, fmt.Sprint(100+step))
			n.add(fmt.Sprint(100+step), time.Duration(random.IntN(2))*oneDay)
			switch random.IntN(5) {
			case 0:
				Must(t, n.ship(0))
			case 1: // the node loses its disk
				Must(t, n.ship(0))
				Must(t, os.RemoveAll(n.dir))
			case 2: // a copy is cut off, somewhere in its last line
				Must(t, n.ship(0))
				want = append(want, fmt.Sprint(200+step))
				n.add(fmt.Sprint(200+step), 0)
				Must(t, n.ship(0))
				whole := Content(t, todaysFile(n.shared))
				WriteFile(t, todaysFile(n.shared), whole[:len(whole)-1-random.IntN(100)])
				WriteFile(t, shippingFile(n.dir), "{")
			}
		}
		n.add("999", 0)
		Must(t, n.ship(0))
		slices.Sort(want)
		Equal(t, fmt.Sprint("seed ", seed, ": shared jobs"), filedJobs(t, n.shared), strings.Join(want, " ")+" 999")
	}
}
