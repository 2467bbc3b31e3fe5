package epilog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// ended makes the spool of a job that has had its Epilog, with files of these sizes.
func ended(t *testing.T, node *nodetest.Node, jobID string, files map[string]int) spool.Spool {
	manifest := node.Manifest(jobID, time.Hour)
	one, err := spool.Create(node.Config.SpoolDir, manifest)
	Must(t, err)
	Must(t, one.Close(manifest))
	for name, size := range files {
		put(t, one, name, size)
	}
	return one
}

// archiveHere is the archiver, with its orders carried out in the test's own process.
func archiveHere(node *nodetest.Node, onlyDue bool) { archiveAll(node.Node, onlyDue, Order.CarryOut) }

// blockArchive puts a file in the archive's place, which stops even root.
func blockArchive(t *testing.T, node *nodetest.Node) { WriteFile(t, node.Path("archive"), "") }

func TestARunGoesWhereItsRecordSays(t *testing.T) {
	node := nodetest.New(t)
	one := ended(t, node, "7", map[string]int{trace: 3, "run/.unfinished": 1, "run/tmp/scratch": 1, "stray": 1, "empty/.x": 1})
	record := job.Run{Format: job.Format, Archive: node.Path("chosen"), RawDir: node.Path("raw/run")}
	Must(t, safefile.WriteJSON(filepath.Join(one.Runs(), "run", job.RunFile), record))
	Must(t, syscall.Mkfifo(one.Runs()+"/run/fifo", 0o600))
	Must(t, os.Symlink(node.Path("slurm.conf"), one.Runs()+"/run/link"))

	archiveHere(node, allSpools)
	Equal(t, "the log", node.Logged(), "")
	Equal(t, "the spool exists", nodetest.Exists(string(one)), false)
	Equal(t, "the trace", Content(t, node.Path("raw/"+trace)), "xxx")
	Equal(t, "files in the archive's runs", len(Glob(node.Path("chosen/runs/*/*"))), 1)
	Contains(t, Content(t, node.Path("chosen/manifest.0.n1.json")), "ended_at")
}

func TestARunningJobsSpoolIsLeft(t *testing.T) {
	node := nodetest.New(t)
	own := node.Start(node.Manifest("7", time.Hour))
	file := put(t, own, trace, 1)
	archiveHere(node, allSpools)
	Equal(t, "its file exists", nodetest.Exists(file), true)
	WriteFile(t, string(own)+"/manifest.json", "")
	archiveHere(node, allSpools)
	Equal(t, "its file exists, though its manifest is damaged", nodetest.Exists(file), true)
}

func TestAFailedCopyIsRecordedAndRetriedWhenDue(t *testing.T) {
	node := nodetest.New(t)
	one := ended(t, node, "7", map[string]int{trace: 5})
	blockArchive(t, node)
	for range 3 {
		archiveHere(node, onlyDueSpools)
	}
	last := one.LastAttempt()
	Equal(t, "tries, as the third is not yet due", last.Tries, 2)
	Equal(t, "bytes", last.Bytes, 5)
	Contains(t, last.Error, "not a directory")
	Contains(t, node.Logged(), "job 7: ", "stays for a later try")

	Must(t, os.Remove(node.Path("archive")))
	archiveHere(node, allSpools)
	Equal(t, "the trace", Content(t, node.Path("archive/cluster/7/runs/"+trace)), "xxxxx")
}

func TestIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		tries int
		ago   time.Duration
		want  bool
	}{
		"the first retry":          {1, 0, true},
		"soon after the fifth try": {5, time.Minute, false},
		"long after the fifth try": {5, 13 * time.Minute, true},
		"an hour after any try":    {500, time.Hour, true},
	} {
		Equal(t, name, isDue(spool.Attempt{Tries: c.tries, TriedAt: time.Now().Add(-c.ago)}), c.want)
	}
}

func TestAClaimedSpoolIsLeftToItsArchiver(t *testing.T) {
	node := nodetest.New(t)
	node.Config.SpoolLimit = 1
	one := ended(t, node, "7", map[string]int{trace: 5})
	Must(t, one.RecordAttempt(spool.Attempt{Tries: 1, Error: "full", Bytes: 5}))
	claim, err := one.Claim()
	Must(t, err)
	defer claim.Close()
	archiveHere(node, allSpools)
	Equal(t, "the trace exists", nodetest.Exists(one.Runs(), trace), true)
}

func TestAFileLargerThanTheLimitIsNotCopied(t *testing.T) {
	node := nodetest.New(t)
	node.Config.SpoolLimit = 500
	ended(t, node, "7", map[string]int{trace: 501})
	archiveHere(node, allSpools)
	Equal(t, "the trace was copied", nodetest.Exists(node.Path("archive/cluster/7/runs"), trace), false)
	Contains(t, Content(t, node.Path("archive/cluster/7/runs/run/window-0.removed")), "spool_limit")
}

func TestASpoolWithADamagedManifestIsArchived(t *testing.T) {
	node := nodetest.New(t)
	node.SetSlurmConf("ClusterName=tiny")
	one := ended(t, node, "7", map[string]int{trace: 2})
	WriteFile(t, string(one)+"/manifest.json", "")
	archiveHere(node, allSpools)
	Equal(t, "the spool exists", nodetest.Exists(string(one)), false)
	Equal(t, "the trace", Content(t, node.Path("archive/tiny/7/runs/"+trace)), "xx")
	Equal(t, "manifests in the archive", len(Glob(node.Path("archive/tiny/7"), job.ManifestPattern)), 0)
}

func TestRetentionDropsASpoolAfterOneTry(t *testing.T) {
	for name, damaged := range map[string]bool{"a sound manifest": false, "a damaged manifest": true} {
		node := nodetest.New(t)
		node.Config.SpoolRetention = time.Nanosecond
		one := ended(t, node, "7", map[string]int{trace: 5})
		if damaged {
			WriteFile(t, string(one)+"/manifest.json", "{")
		}
		blockArchive(t, node)
		archiveHere(node, allSpools)
		Equal(t, name+": the spool exists after the try", nodetest.Exists(string(one)), true)
		archiveHere(node, allSpools)
		Equal(t, name+": the spool exists in the end", nodetest.Exists(string(one)), false)
		Contains(t, node.Logged(), "dropped all the files of user", "spool_retention", "not a directory")
	}
}

func TestClosedFilesAndDirectoriesAreOpenedUp(t *testing.T) {
	node := nodetest.New(t)
	one := ended(t, node, "7", map[string]int{trace: 5, "run/tmp/scratch": 2})
	outside := WriteFile(t, node.Path("outside"), "")
	Must(t, os.Symlink(outside, one.Runs()+"/run/link"))
	file := filepath.Join(one.Runs(), trace)
	for _, path := range []string{outside, file, one.Runs() + "/run/tmp", one.Runs() + "/run", one.Runs()} {
		Must(t, os.Chmod(path, 0))
	}
	mode := func(path string) os.FileMode {
		info, err := os.Stat(path)
		Must(t, err)
		return info.Mode().Perm()
	}

	// Root could copy them as they are, so look at the modes too.
	size, err := Order{Task: measure, Runs: one.Runs()}.CarryOut()
	Must(t, err)
	Equal(t, "the size", size, 7)
	Equal(t, "the file's mode", mode(file), 0o400)
	Equal(t, "the directory's mode", mode(one.Runs()+"/run/tmp"), 0o700)
	Equal(t, "the mode of the link's target", mode(outside), 0)
	archiveHere(node, allSpools)
	Equal(t, "the spool exists", nodetest.Exists(string(one)), false)
}

func TestAFileThatBecameALinkIsNotOpenedUp(t *testing.T) {
	root := Tree(t, map[string]string{"file": "", "outside": ""})
	Must(t, os.Chmod(root+"/file", 0))
	Must(t, os.Chmod(root+"/outside", 0))
	seen, err := os.Lstat(root + "/file")
	Must(t, err)
	Must(t, os.Remove(root+"/file"))
	Must(t, os.Symlink("outside", root+"/file"))
	grantOwner(root+"/file", seen, 0o400)
	outside, err := os.Stat(root + "/outside")
	Must(t, err)
	Equal(t, "the mode of the link's target", outside.Mode(), 0)
}

func TestTheSpoolLimitTakesFromWhoeverHoldsTheMost(t *testing.T) {
	const (
		ann, bob = 7001, 7002
		limit    = 10000
		record   = "run/run.json"
	)
	type held struct {
		uid   int
		files map[string]int
		// lost is the files that should go, and undeletable makes each drop fail.
		lost        []string
		undeletable bool
	}
	for name, spools := range map[string][]held{
		"within the limit": {
			{uid: ann, files: map[string]int{trace: 5000}},
			{uid: bob, files: map[string]int{trace: 4000, "run/tmp/a": 1000}},
		},
		"scratch files go before any trace": {
			{uid: ann, files: map[string]int{trace: 7000}},
			{
				uid: bob, files: map[string]int{trace: 1000, "run/tmp/a": 2000, "run/.b": 1000, "c": 1000},
				lost: []string{"run/tmp/a", "run/.b", "c"},
			},
		},
		"the offender's other files go before another's trace": {
			{uid: ann, files: map[string]int{trace: 2000}},
			{uid: bob, files: map[string]int{trace: 10, "run/checkpoint": 9000}, lost: []string{trace, "run/checkpoint"}},
		},
		"traces go before records": {
			{uid: ann, files: map[string]int{trace: 2000}},
			{uid: bob, files: map[string]int{record: 6000}},
			{uid: bob, files: map[string]int{trace: 3000, record: 10}, lost: []string{trace}},
		},
		"many small spools count together": {
			{uid: ann, files: map[string]int{trace: 4000}},
			{uid: bob, files: map[string]int{trace: 3000}, lost: []string{trace}},
			{uid: bob, files: map[string]int{trace: 2500}},
			{uid: bob, files: map[string]int{trace: 2500}},
		},
		"nobody pays for files that cannot be dropped": {
			{uid: ann, files: map[string]int{trace: 2000}},
			{uid: bob, files: map[string]int{trace: 20000}, undeletable: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			var all []waiting
			for i, h := range spools {
				w := waiting{
					Spool: ended(t, node, strconv.Itoa(i), h.files), manifest: job.Manifest{UID: h.uid},
					log: upkeep.Log{Sink: func(string) {}}, carryOut: Order.CarryOut,
				}
				size, err := w.order(measure)
				Must(t, err)
				Must(t, w.RecordAttempt(spool.Attempt{Tries: 1, Error: "full", Bytes: size}))
				if h.undeletable {
					w.carryOut = func(Order) (int64, error) { return 0, errors.New("killed") }
				}
				all = append(all, w)
			}
			enforceLimit(all, limit)
			for i, h := range spools {
				for file := range h.files {
					Equal(t, fmt.Sprintf("%s of spool %d is lost", file, i), !nodetest.Exists(all[i].Runs(), file), slices.Contains(h.lost, file))
				}
			}
		})
	}
}

func TestEachDropIsLogged(t *testing.T) {
	node := nodetest.New(t)
	node.Config.SpoolLimit = 5000
	one := ended(t, node, "7", map[string]int{trace: 3000, "run/window-1.qdstrm": 3000, "run/tmp/a": 100})
	blockArchive(t, node)
	archiveHere(node, allSpools)
	Contains(t, node.Logged(), "dropped the scratch files of user ann, 100 B", "dropped the raw traces of user ann", "exceed spool_limit")
	Contains(t, Content(t, one.Runs()+"/run/window-0.removed"), "the node's spool was full")
}
