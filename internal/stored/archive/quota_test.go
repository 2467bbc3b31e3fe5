package archive

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// enforceUntimed is Enforce without its time limits, which a busy machine could reach. It also says how many jobs were read.
func (f *fixture) enforceUntimed(quota int64) (result Pruned, jobsRead int) {
	e := &enforcer{quota: quota, elapsed: func() time.Duration { return 0 }}
	result = f.enforce(e)
	for _, t := range e.tallies {
		jobsRead += len(t.counted)
	}
	return result, jobsRead
}

func (f *fixture) applyQuota(quota int64) Pruned {
	result, _ := f.enforceUntimed(quota)
	return result
}

// enforceSlowly runs on storage where each step takes this long.
func (f *fixture) enforceSlowly(quota int64, step time.Duration) Pruned {
	var elapsed time.Duration
	return f.enforce(&enforcer{quota: quota, elapsed: func() time.Duration {
		elapsed += step
		return elapsed
	}})
}

// manyJobs stores jobs 1 to count, oldest first, each with a summarised trace of 10 bytes.
func (f *fixture) manyJobs(count int) (traces []string) {
	for id := 1; id <= count; id++ {
		traces = append(traces, f.tracedJob(strconv.Itoa(id), 10, id))
	}
	return traces
}

// indexedJobs is manyJobs with an index, such as a far larger archive would have.
func (f *fixture) indexedJobs(count int) []string {
	traces := f.manyJobs(count)
	Must(f.t, os.Mkdir(f.indexDir(), 0o700))
	Equal(f.t, "the first count", f.applyQuota(noPressure).Left, int64(10*count))
	return traces
}

func (f *fixture) indexDir() string { return indexPath(f.path("gpuwrap/c")) }

const noPressure = 1 << 30

func said(result Pruned) string { return strings.Join(result.Lines(), "\n") }

func TestTheOldestSummarisedTracesGoPastTheQuota(t *testing.T) {
	f := newFixture(t)
	unsummarised := writeRaw(t, f.store(newRecord("1")).Dir, "window-0.qdstrm", 10, 0)
	keptRecord := newRecord("2")
	keptRecord.Keep = true
	keptRun := f.store(keptRecord)
	kept := writeRaw(t, keptRun.Dir, "window-0.nsys-rep", 1000, 0)
	writeSummary(t, keptRun.Dir, kept)
	foreign := writeRaw(t, f.path("gpuwrap/c/3/runs/no-record"), "window-0.nsys-rep", 1000, 0)
	first := f.tracedJob("4", 10, 1)
	between := f.tracedJob("5", 10, 2)
	last := writeRaw(t, filepath.Dir(first), "window-1.nsys-rep", 10, 3)
	writeSummary(t, filepath.Dir(first), last)

	result := f.applyQuota(20)
	Contains(t, said(result), "removed your 2 oldest raw traces")
	Equal(t, "the bytes left", result.Left, 20)
	for path, want := range map[string]bool{unsummarised: true, kept: true, foreign: true, first: false, between: false, last: true} {
		Equal(t, path+" being there", exists(path), want)
	}
	Equal(t, "a small archive having an index", exists(f.indexDir()), false)
}

func TestUnsummarisedTracesMarkTheQuotaAsFull(t *testing.T) {
	f := newFixture(t)
	writeRaw(t, f.store(newRecord("1")).Dir, "window-0.qdstrm", 10, 0)
	Contains(t, said(f.applyQuota(5)), "not summarised take", "gpuwrap prune")
	Equal(t, "being over the quota", f.IsOverQuota(), true)
	Equal(t, "what is said without a quota", said(f.applyQuota(0)), "")
	Equal(t, "being over no quota", f.IsOverQuota(), false)
}

func TestTheQuotaFollowsAnyTemplate(t *testing.T) {
	skipSyncs(t)
	for _, template := range []string{"{home}/{job}", "{home}/[a]/job-{job}", "{home}/a/{job}/{cluster}/traces"} {
		t.Run(template, func(t *testing.T) {
			f := newFixture(t)
			f.Template = template
			trace := f.tracedJob("1", 10, 0)
			Must(t, os.Mkdir(indexPath(f.jobsDirs()[0].path), 0o700))
			Equal(t, "the first count", f.applyQuota(noPressure).Left, 10)
			Must(t, CopyFile(writeRaw(t, t.TempDir(), "window-1.qdstrm", 5, 0), filepath.Dir(trace)))
			Equal(t, "the bytes left after an arrival", f.applyQuota(14).Left, 5)
		})
	}
}

func TestALargeArchiveIsNotReadAgain(t *testing.T) {
	f := newFixture(t)
	traces := f.manyJobs(unindexedJobs + 1)
	total := int64(10 * len(traces))
	_, jobsRead := f.enforceUntimed(total)
	Equal(t, "jobs read the first time", jobsRead, len(traces))

	result, jobsRead := f.enforceUntimed(total)
	Equal(t, "jobs read the second time", jobsRead, 0)
	Equal(t, "the total", result.Left, total)

	result, jobsRead = f.enforceUntimed(total - 1)
	Equal(t, "the trace removed", result.Files[0].Path, traces[0])
	if jobsRead > 2*sampleSize+1 {
		t.Errorf("%d jobs were read to remove one trace", jobsRead)
	}

	// Whichever jobs the sample takes, it finds one of these gone.
	for _, trace := range traces[50:] {
		Must(t, os.RemoveAll(filepath.Dir(trace)))
	}
	result = f.applyQuota(500)
	Equal(t, "traces removed after jobs were deleted by hand", len(result.Files), 0)
	Equal(t, "the total after that", result.Left, 490)
}

func TestTheIndexHearsOfEachChange(t *testing.T) {
	skipSyncs(t)
	f := newFixture(t)
	f.indexedJobs(3)

	record := newRecord("9")
	spooled := f.storeIn(f.path("spool"), record)
	writeRaw(t, spooled.Dir, "event_EXPORT_TASK.log.gz", 100, 0)
	Must(t, CopyRun(spooled.Dir, f.path("gpuwrap/c/9/runs/"+record.DirName()), ""))
	Equal(t, "the total after the Epilog's copy", f.applyQuota(noPressure).Left, 130)

	_, err := SetKept(f.runs("9"), true)
	Must(t, err)
	Equal(t, "the total after keep", f.applyQuota(noPressure).Left, 30)

	_, _, err = f.Prune(Pruning{Runs: f.runs("1"), Quota: noPressure, Summarize: noSummaries})
	Must(t, err)
	Equal(t, "the total after prune", f.applyQuota(noPressure).Left, 20)
	Equal(t, "notes left", len(Glob(f.indexDir(), "*"+noteExt)), 0)

	f.applyQuota(0)
	Equal(t, "the index being there without a quota", exists(f.indexDir()), false)
}

func TestChangesWithoutANoteAreFoundLater(t *testing.T) {
	f := newFixture(t)
	f.indexedJobs(3)
	f.tracedJob("4", 100, 0)
	Must(t, os.RemoveAll(f.path("gpuwrap/c/1")))
	Equal(t, "the total within the hour", f.applyQuota(noPressure).Left, 30)

	lastScan := indexPart{Format: IndexFormat, Generation: 100, Scan: scanState{At: longAgo, Complete: true}}
	writeJSON(t, filepath.Join(f.indexDir(), "old"+partExt), lastScan)
	Equal(t, "the total after it", f.applyQuota(noPressure).Left, 120)

	f.tracedJob("5", 1000, 0)
	_, enforced, err := f.Prune(Pruning{WholeArchive: true, Quota: noPressure, Summarize: noSummaries})
	Must(t, err)
	Equal(t, "the total after prune", enforced.Left, 1120)
}

func TestSlowStorageIsCountedOverSeveralRuns(t *testing.T) {
	f := newFixture(t)
	traces := f.manyJobs(3 * batchSize)
	const quota = 50
	result := f.enforceSlowly(noPressure, countLimit)
	Equal(t, "jobs left after one batch", result.Uncounted, 2*batchSize)
	Contains(t, said(result), "no time to count 32 archived jobs", "gpuwrap prune")

	result = f.enforceSlowly(quota, removeLimit/20)
	Equal(t, "jobs left after a second run", result.Uncounted, 0)
	Contains(t, said(result), "no time to bring your raw traces within trace_quota")
	Equal(t, "tracing being stopped for that", f.IsOverQuota(), false)

	Equal(t, "the bytes left in the end", f.applyQuota(quota).Left, quota)
	Equal(t, "the oldest trace left", slices.IndexFunc(traces, exists), len(traces)-5)
}

func TestTroubleIsReported(t *testing.T) {
	f := newFixture(t)
	f.manyJobs(batchSize + 1)
	Must(t, os.Symlink(t.TempDir(), f.indexDir()))
	Contains(t, said(f.enforceSlowly(noPressure, countLimit)), "trace_quota was not fully applied: cannot keep the count")
	Equal(t, "files written through the link", namesIn(f.indexDir()), "")
}

func TestADamagedIndexIsMadeAfresh(t *testing.T) {
	for name, content := range map[string]string{
		"cut short":                `{"format": 1, "jobs": {`,
		"of a later release":       `{"format": 2}`,
		"with a negative size":     `{"format": 1, "generation": 9, "jobs": {"1": {"bytes": -5, "generation": 9}}}`,
		"with the last generation": `{"format": 1, "generation": 9223372036854775807}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.indexedJobs(2)
			bad := WriteFile(t, filepath.Join(f.indexDir(), "bad"+partExt), content)
			f.tracedJob("3", 10, 0)
			Equal(t, "the total", f.applyQuota(noPressure).Left, 30)
			Equal(t, "the bad part being there", exists(bad), false)
		})
	}
}

func TestTheIndexChoosesNothingToDelete(t *testing.T) {
	f := newFixture(t)
	own := f.indexedJobs(1)[0]
	victim := f.storeIn(f.path("out"), newRecord("7"))
	trace := writeRaw(t, victim.Dir, "window-0.nsys-rep", 10, 0)
	writeSummary(t, victim.Dir, trace)
	claim := jobTotal{Bytes: 1000, Oldest: 1, Generation: 9}
	lies := indexPart{Format: IndexFormat, Generation: 9, Scan: scanState{At: time.Now()}}
	lies.Jobs = map[string]jobTotal{"../../out": claim, f.path("out"): claim, "..": claim, "1": claim}
	writeJSON(t, filepath.Join(f.indexDir(), "lies"+partExt), lies)

	Equal(t, "the total", f.applyQuota(10).Left, 10)
	Equal(t, "the trace outside being there", exists(trace), true)
	Equal(t, "the user's trace being there", exists(own), true)
}

func TestTotalsOfTheSameGenerationAreCountedAgain(t *testing.T) {
	f := newFixture(t)
	f.indexedJobs(1)
	for bytes := range int64(2) {
		part := indexPart{Format: IndexFormat, Generation: 9, Scan: scanState{At: time.Now()}}
		part.Jobs = map[string]jobTotal{"1": {Bytes: bytes, Generation: 9}}
		writeJSON(t, filepath.Join(f.indexDir(), fmt.Sprint(bytes, partExt)), part)
	}
	Equal(t, "the total", f.applyQuota(noPressure).Left, 10)
}

func TestTasksThatEndTogetherLoseNoCount(t *testing.T) {
	const tasks = 6
	const jobsEach = 6
	f := newFixture(t)
	f.indexedJobs(1)
	var running sync.WaitGroup
	for task := range tasks {
		var runDirs []string
		for i := range jobsEach {
			runDirs = append(runDirs, filepath.Dir(f.tracedJob(fmt.Sprintf("5_%d%d", task, i), 10, 0)))
		}
		running.Go(func() {
			for _, dir := range runDirs {
				NoteChange(dir)
				f.applyQuota(noPressure)
			}
		})
	}
	running.Wait()
	Equal(t, "the total", f.applyQuota(noPressure).Left, 10*(tasks*jobsEach+1))
}

// Whatever happens to an archive, the index must lead to the same removals as reading every job would.
func TestTheIndexAgreesWithAFullCount(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	f := newFixture(t)
	f.indexedJobs(1)
	for round := range 40 + Rounds(200) {
		run := f.store(newRecord(strconv.Itoa(random.IntN(12))))
		trace := writeRaw(t, run.Dir, fmt.Sprintf("window-%d.nsys-rep", round), 1+random.IntN(50), 10+round)
		if random.IntN(10) > 0 {
			writeSummary(t, run.Dir, trace)
		}
		NoteChange(run.Dir)
		if random.IntN(5) == 0 {
			Must(t, os.RemoveAll(f.path(fmt.Sprint("gpuwrap/c/", random.IntN(12)))))
		}

		quota := 100 + random.Int64N(300)
		files, err := f.countedFiles()
		Must(t, err)
		want := Pruned{Left: totalSize(files)}
		for _, file := range files {
			if want.Left > quota && file.Summarized {
				want.record(file)
			}
		}
		if got := f.applyQuota(quota); !slices.Equal(got.Files, want.Files) {
			t.Fatalf("round %d removed %v, want %v", round, got.Files, want.Files)
		}
		if parts := len(Glob(f.indexDir(), "*"+partExt)); parts > maxParts {
			t.Fatalf("round %d left %d parts", round, parts)
		}
	}
}

func TestAJobDeletedByHandCostsNoOtherItsTrace(t *testing.T) {
	f := newFixture(t)
	const jobs = 6 * sampleSize
	traces := f.indexedJobs(jobs)
	Must(t, os.RemoveAll(f.path("gpuwrap/c/200")))
	Equal(t, "the bytes left", f.applyQuota(10*(jobs-1)).Left, 10*(jobs-1))
	Equal(t, "the oldest trace being there", exists(traces[0]), true)
}

func TestBehindALinkedClusterOnlyItsOwnJobsArePruned(t *testing.T) {
	f := newFixture(t)
	traceIn := func(dir string) string {
		run := f.storeIn(f.path(dir), newRecord("7"))
		trace := writeRaw(t, run.Dir, "window-0.nsys-rep", 10, 0)
		writeSummary(t, run.Dir, trace)
		return trace
	}
	moved := traceIn("elsewhere/7")
	output := traceIn("elsewhere/final")
	Must(t, os.Mkdir(f.path("gpuwrap"), 0o700))
	Must(t, os.Symlink("../elsewhere", f.path("gpuwrap/c")))
	f.applyQuota(1)
	Equal(t, "the trace of a job that was moved being there", exists(moved), false)
	Equal(t, "the trace in an --output being there", exists(output), true)
}
