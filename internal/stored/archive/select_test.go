package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestParseJob(t *testing.T) {
	for _, c := range []struct{ arg, id, step string }{
		{"123", "123", ""},
		{"123_4", "123_4", ""},
		{"123.2", "123", "2"},
		{"123_4.batch", "123_4", "batch"},
		{"local-abc", "local-abc", ""},
	} {
		t.Run(c.arg, func(t *testing.T) {
			id, step, ok := ParseJob(c.arg)
			Equal(t, "ok", ok, true)
			Equal(t, "the id", id, c.id)
			Equal(t, "the step", step, c.step)
			Equal(t, "naming a step", NamesAStep(c.arg), c.step != "")
		})
	}
	for _, arg := range []string{"", "abc", "12_", "_4", "12.", "12.sqlite", "12_4_5", "local-../x", "-1"} {
		_, _, ok := ParseJob(arg)
		Equal(t, strconv.Quote(arg)+" being a job", ok, false)
	}
}

func TestNoJobIDLeadsOutOfTheArchive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"local-", "1", "23", "_", ".", "..", "/", "batch", "*"}
	for range Rounds(20_000) {
		var arg string
		for range 1 + random.IntN(4) {
			arg += pieces[random.IntN(len(pieces))]
		}
		if id, _, ok := ParseJob(arg); ok && strings.ContainsAny(id, "/.") {
			t.Fatalf("%q gives the id %q", arg, id)
		}
	}
}

func TestSelectFindsJobs(t *testing.T) {
	f := newFixture(t)
	for i, id := range []string{"5_10", "5_2", "50", "7", "local-x"} {
		started := longAgo.Add(time.Duration(i) * time.Hour)
		Must(t, os.Chtimes(filepath.Dir(f.store(newRecord(id)).Dir), started, started))
	}
	for _, c := range []struct{ name, args, want string }{
		{"the latest", "", "local-x"},
		{"a job", "7", "7"},
		{"a step", "7.0", "7"},
		{"an array, in order", "5", "5_2 5_10"},
		{"an element", "5_2", "5_2"},
		{"an element by its own id", "910", "5_10"},
		{"a job named twice", "7 7.0 " + f.path("gpuwrap/c/7"), "7"},
		{"a run's directory", f.path("gpuwrap/c/50/runs/attempt0-step0-task0-a"), "50"},
	} {
		t.Run(c.name, func(t *testing.T) {
			runs, err := f.Select(strings.Fields(c.args), "").OnlyRuns()
			Must(t, err)
			Equal(t, "the jobs", jobIDs(runs), c.want)
		})
	}
	for _, c := range []struct{ name, arg, want string }{
		{"an unknown job", "8", "job 8 is not in"},
		{"an unknown step", "7.3", "step 3 of job 7 did not run"},
		{"a pattern", "local-*", "job local-* is not in"},
		{"a missing file", "gone.sqlite", "neither a file nor a job id"},
		{"a directory without traces", f.path("gpuwrap"), "holds no trace files"},
		{"a loose file", WriteFile(t, f.path("a.sqlite"), ""), "is not a job or its archive"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := f.Select([]string{c.arg}, "").OnlyRuns()
			Fails(t, err, c.want)
		})
	}
}

func TestAnEmptyArchiveSaysHowToBegin(t *testing.T) {
	Fails(t, errors.Join(newFixture(t).Select(nil, "").Problems...), "no jobs yet", "gpuwrap -- COMMAND")
}

func TestTheCallersClusterWinsOverALaterJob(t *testing.T) {
	f := newFixture(t)
	Must(t, os.Chtimes(filepath.Dir(f.store(newRecord("7")).Dir), longAgo, longAgo))
	later := newRecord("7")
	later.Manifest.Cluster = "other"
	f.store(later)
	Equal(t, "the cluster on c", f.Select([]string{"7"}, "c").Runs[0].Manifest.Cluster, "c")
	Equal(t, "the cluster elsewhere", f.Select([]string{"7"}, "third").Runs[0].Manifest.Cluster, "other")
}

// storeArray makes job array 5, all in one directory if output is set.
func (f *fixture) storeArray(elements int, output string) {
	for element := range elements {
		record := newRecord("5_" + strconv.Itoa(element))
		record.Invocation = strconv.Itoa(element)
		if output == "" {
			f.store(record)
			continue
		}
		f.storeIn(output, record)
		Must(f.t, f.Remember("c", record.JobID(), output))
	}
}

// Allocations stand in for time, which a busy machine would blur.
func TestSelectingAnArrayTakesLinearWork(t *testing.T) {
	for name, isShared := range map[string]bool{"a directory each": false, "one --output for all": true} {
		t.Run(name, func(t *testing.T) {
			perElement := func(elements int) float64 {
				f := newFixture(t)
				var output string
				if isShared {
					output = f.path("out")
				}
				f.storeArray(elements, output)
				allocations := testing.AllocsPerRun(1, func() { Equal(t, "runs", len(f.runs("5")), elements) })
				return allocations / float64(elements)
			}
			if growth := perElement(100) / perElement(10); growth > 1.5 {
				t.Errorf("each element of ten times as many takes %.1f times the work", growth)
			}
		})
	}
}

func TestLatestKeepsTheJobsOfOneDirectoryApart(t *testing.T) {
	f := newFixture(t)
	f.storeArray(3, f.path("out"))
	jobs, older := f.Latest(2)
	Equal(t, "older jobs", older, 1)
	var listed int
	for contents := range jobs {
		listed++
		Equal(t, "the runs of one job", len(contents.Runs), 1)
	}
	Equal(t, "listed jobs", listed, 2)
}

func TestTracesOutliveADamagedRecord(t *testing.T) {
	f := newFixture(t)
	trace := f.tracedJob("7", 10, 0)
	WriteFile(t, filepath.Join(filepath.Dir(trace), job.RunFile), "{")
	WriteFile(t, f.path("gpuwrap/c/7/manifest.0.n1.json"), `{"format": 2}`)
	Must(t, os.Mkdir(f.path("gpuwrap/c/7/runs/just-begun"), 0o700))
	selection := f.Select([]string{"7"}, "")
	Equal(t, "problems", len(selection.Problems), 2)
	Fails(t, errors.Join(selection.Problems...), "damaged JSON", "newer gpuwrap")
	Equal(t, "loose files", strings.Join(selection.Files, " "), trace)
}

// startOf has the start of a file of each kind, by an extension that it may have.
var startOf = map[string]string{
	".qdstrm": tracefile.StreamMark, ".nsys-rep": "NVIDIA Tegra Profiler Report 1.", ".sqlite": "SQLite format 3" + strings.Repeat("\x00", 85), ".db": "SQLite format 3\x00",
	".json": `{"traceEvents":[]}`, ".gz": `{"traceEvents":[]}`, ".trace": `[{"ph":"X"}]`, ".pb": "\n\x0b\x12\x09/host:CPU", ".txt": "hello", ".yaml": "a: b",
}

func TestNoFileOfADirectoryIsSkippedSilently(t *testing.T) {
	dir := Tree(t, map[string]string{
		"a.json": startOf[".json"], "a.json.gz": startOf[".json"], "damaged.sqlite": "", "config.json": `{"lr":1}`,
		"notes.txt": "hello", "kernel.ncu-rep": "NVR\x00", "more/b.json": startOf[".json"],
	})
	selection := Layout{}.Select([]string{dir}, "")
	Equal(t, "the files", strings.ReplaceAll(strings.Join(selection.Files, " "), dir+"/", ""), "a.json damaged.sqlite")
	Contains(t, strings.ReplaceAll(fmt.Sprint(selection.Skipped), dir+"/", ""), "{a.json.gz another form of a.json}",
		"{config.json holds no trace events}", "{notes.txt not a trace}", "{kernel.ncu-rep this is a report of Nsight Compute", "{more a directory}")
}

func TestADirectoryGivesEachCaptureOnce(t *testing.T) {
	for _, c := range []struct{ name, files, want string }{
		{"the most finished form", "a.qdstrm a.nsys-rep b.nsys-rep b.sqlite", "b.sqlite a.nsys-rep"},
		{"by content, whatever the name", "rank0.trace rank1.db notes.txt config.yaml", "rank1.db rank0.trace"},
		{"further down", "notes.txt plugins/profile/today/host.xplane.pb", "plugins/profile/today/host.xplane.pb"},
		{"ranks in order", "rank10.json rank9.json rank9.json.gz", "rank9.json rank10.json"},
		{"none of gpuwrap's own", "a.json w.summary.json manifest.0.n.json .hidden.json", "a.json"},
		{"Ray's, further down", "n1/logs/event_EXPORT_TASK_1.log", "n1/logs/event_EXPORT_TASK_1.log"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			for name := range strings.FieldsSeq(c.files) {
				content := startOf[filepath.Ext(name)]
				if isRecord(name) {
					content = `{"format":1}`
				}
				WriteFile(t, filepath.Join(dir, name), content)
			}
			files := strings.Join(Layout{}.Select([]string{dir}, "").Files, " ")
			Equal(t, "the files", strings.ReplaceAll(files, dir+"/", ""), c.want)
		})
	}
}

func TestAddTakesWhatItsFilterSelects(t *testing.T) {
	f := newFixture(t)
	f.storeArray(3, f.path("out"))
	var contents Contents
	contents.Add(f.path("out"), func(run *job.Run) bool { return run.ArrayTask != "1" })
	Equal(t, "the jobs", jobIDs(contents.Runs), "5_0 5_2")
}

func TestState(t *testing.T) {
	self := proc.Host.Self()
	gone := self
	gone.StartTicks++
	for _, c := range []struct {
		name      string
		finished  bool
		wrapper   job.Identity
		silence   time.Duration
		heartbeat int
		endedOn   string
		want      State
	}{
		{name: "its last write was made", finished: true, silence: time.Hour, want: Finished},
		{name: "alive on this node", wrapper: self, silence: time.Hour, want: Running},
		{name: "gone from this node", wrapper: gone, want: Killed},
		{name: "heard from just now", want: Running},
		{name: "silent for five minutes", silence: 5 * time.Minute, want: Killed},
		{name: "as silent, with a slow heartbeat", silence: 5 * time.Minute, heartbeat: 205, want: Running},
		{name: "silent, with an absurd heartbeat", silence: 2 * time.Hour, heartbeat: 1 << 62, want: Killed},
		{name: "its Epilog has run", endedOn: "n1", want: Killed},
		{name: "another node's Epilog has run", endedOn: "n2", want: Running},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			record := newRecord("7")
			record.Finished = c.finished
			record.Wrapper = c.wrapper
			record.UpdatedAt = time.Now().Add(-c.silence)
			record.HeartbeatSeconds = c.heartbeat
			run := f.store(record)
			if c.endedOn != "" {
				manifest := NewManifest(job.ByProlog, slurm.Job{ID: "7", Node: c.endedOn})
				manifest.EndedAt = manifest.StartedAt
				writeJSON(t, filepath.Join(run.JobDir(), manifest.FileName()), manifest)
			}
			selection := f.Select([]string{"7"}, "")
			Equal(t, "the state", selection.State(run), c.want)
			byHand := Contents{Manifests: selection.Manifests}
			Equal(t, "the state in contents made by hand", byHand.State(run), c.want)
		})
	}
}

func TestADirectorysOtherFilesTakeNoRank(t *testing.T) {
	const events = `{"traceEvents":[]}`
	bundle := func(name, content string) string {
		var zipped bytes.Buffer
		writer := zip.NewWriter(&zipped)
		member, err := writer.Create(name)
		Must(t, err)
		_, err = member.Write([]byte(content))
		Must(t, errors.Join(err, writer.Close()))
		return zipped.String()
	}
	cutShort := "SQLite format 3\x00\x10\x00" + strings.Repeat("\x00", 13) + "\x09 CREATE TABLE StringIds"
	dir := Tree(t, map[string]string{
		"runs.db": "SQLite format 3\x00 CREATE TABLE runs", "smi.log": "NVIDIA SMI", "train.log": `[INFO] "ph"`,
		"model.pt": bundle("data.pkl", "\x80\x02"), "all.zip": bundle("prof/0.json", events),
		"timeline/index.json": "{}", "timeline/overview.json.gz": events, "next.zip": bundle("0.json", strings.Replace(events, "[]", "{}", 1)),
		"prof/0.json": events, "prof/1.summary.json": events, "prof/2.sqlite": cutShort, "prof/2.nsys-rep": "NVIDIA Tegra Profiler Report 1.",
	})
	Must(t, os.Symlink(dir+"/prof/0.json", dir+"/prof/latest"))
	t.Chdir(filepath.Dir(dir))
	dir = "./" + filepath.Base(dir)
	selection := Layout{}.Select([]string{dir}, "")
	defer selection.Unpack(t.Context(), t.TempDir())()
	short := func(list any) string { return strings.ReplaceAll(fmt.Sprint(list), filepath.Base(dir)+"/", "") }
	Equal(t, "the files", short(selection.Files[1:]), "[prof/0.json prof/2.nsys-rep prof/1.summary.json]")
	Equal(t, "the one that only looks like a copy", short(selection.Origin(selection.Files[0]).Name), "next.zip/0.json")
	Equal(t, "the skipped ones", len(selection.Skipped), 8)
	Contains(t, short(selection.Skipped), "{runs.db an SQLite file that is no export", "{model.pt a tar or zip file with no trace",
		"{all.zip/prof/0.json a copy of prof/0.json}", "{prof/latest a link to 0.json}", "{prof/2.sqlite another form of 2.nsys-rep}")
}

func TestADirectoryWithoutTracesSaysWhatItHas(t *testing.T) {
	selection := Layout{}.Select([]string{Tree(t, map[string]string{"a.ncu-rep": "NVR\x00", "notes": "x"})}, "")
	Fails(t, errors.Join(selection.Problems...), "holds no trace files; a.ncu-rep: this is a report of Nsight Compute")
}
