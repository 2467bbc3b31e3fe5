package summarize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The stand-ins for nsys's files have a line that marks their kind, and then a trace of two kernels.
const (
	events = `{"traceEvents": [` +
		`{"ph": "X", "cat": "kernel", "name": "a", "pid": 0, "tid": 7, "ts": 10, "dur": 5, "args": {"device": 0}},` +
		`{"ph": "X", "cat": "kernel", "name": "b", "pid": 0, "tid": 7, "ts": 20, "dur": 5, "args": {"device": 0}}]}` + "\n"
	reportContent = "NVIDIA report\n" + events
	streamContent = tracefile.StreamMark + "\n" + events + tracefile.StreamMark

	// Each script leaves a file beside itself to show that it ran.
	nsysScript = `#!/bin/sh
: > "$0.ran"
{ read -r mark && read -r events; } < "$4" || { echo "not a report"; exit 1; }
echo "$events" > "${3#--output=}"`
	importerScript = `#!/bin/sh
: > "$0.ran"
{ read -r mark; read -r events; } < "$2"
printf 'NVIDIA report\n%s\n' "$events" > "$4"`

	oldSummary = `{"format": 1, "state": "complete", "kernels": 1}`
)

var firstWindow = job.Window{}

// machine is a system with a user's archive, and with no nsys until one is installed.
type machine struct {
	t      *testing.T
	root   string
	layout archive.Layout
	*Summarizer
}

func newMachine(t *testing.T) *machine {
	root := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(root, "tmp"), 0o700))
	return &machine{
		t:          t,
		root:       root,
		layout:     archive.Layout{Template: root + "/gpuwrap/{job}"},
		Summarizer: &Summarizer{root: root, Env: []string{"TMPDIR=" + root + "/tmp"}},
	}
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

// install returns the path of the new nsys.
func (m *machine) install(prefix string) string {
	WriteFile(m.t, m.path(prefix+"/host-linux-x64/QdstrmImporter"), importerScript)
	return WriteFile(m.t, m.path(prefix+"/bin/nsys"), nsysScript)
}

func hasRun(nsys string) bool { return len(Glob(filepath.Dir(nsys), "../*/*.ran")) > 0 }

func newRecord() *job.Run {
	return &job.Run{
		Format:     job.Format,
		Manifest:   job.Manifest{Job: "7"},
		Step:       "0",
		Invocation: "a",
		Tracing:    &job.Tracing{Windows: []job.Window{firstWindow}},
	}
}

// archived stores a run with these files, and selects it as a command would.
func (m *machine) archived(record *job.Run, files map[string]string) archive.Run {
	dir := m.path("gpuwrap/7/runs/" + record.DirName())
	encoded, err := json.Marshal(record)
	Must(m.t, err)
	WriteFile(m.t, filepath.Join(dir, job.RunFile), string(encoded))
	for name, content := range files {
		WriteFile(m.t, filepath.Join(dir, name), content)
	}
	runs, err := m.layout.Select([]string{dir}, "").OnlyRuns()
	Must(m.t, err)
	return runs[0]
}

func (m *machine) kernelsOf(run archive.Run) int64 {
	m.t.Helper()
	summary, err := m.Window(m.t.Context(), run, firstWindow)
	Must(m.t, err)
	return summary.Kernels
}

func namesIn(dir string) string {
	var names []string
	for _, path := range Glob(dir, "*") {
		names = append(names, filepath.Base(path))
	}
	return strings.Join(names, " ")
}

func TestAStreamBecomesAReportAndASummary(t *testing.T) {
	m := newMachine(t)
	nsys := m.install("usr")
	run := m.archived(newRecord(), map[string]string{"window-0.qdstrm": streamContent})
	Equal(t, "kernels", m.kernelsOf(run), 2)
	Equal(t, "the run's files", namesIn(run.Dir), "run.json window-0.excerpts.json.gz window-0.nsys-rep window-0.summary.json")
	Equal(t, "temporary files", namesIn(m.path("tmp")), "")
	Equal(t, "having stored", m.HasStored(), true)

	Must(t, os.Remove(nsys))
	Equal(t, "kernels once nsys has gone", m.kernelsOf(run), 2)
}

func TestTheStreamIsTriedIfTheReportIsBad(t *testing.T) {
	m := newMachine(t)
	m.install("usr")
	run := m.archived(newRecord(), map[string]string{"window-0.nsys-rep": "NVIDIA ", "window-0.qdstrm": streamContent})
	Equal(t, "kernels", m.kernelsOf(run), 2)
	Equal(t, "the report", Content(t, m.Locate(run, firstWindow)), reportContent)
}

func TestALooseFileGetsNothingBesideIt(t *testing.T) {
	m := newMachine(t)
	m.install("usr")
	summary, err := m.File(t.Context(), WriteFile(t, m.path("loose/a.qdstrm"), streamContent))
	Must(t, err)
	Equal(t, "kernels", summary.Kernels, 2)
	Equal(t, "the files", namesIn(m.path("loose")), "a.qdstrm")
}

func TestWhyAFileIsNotRead(t *testing.T) {
	for _, c := range []struct {
		name, content, want string
		hasNsys, isDeferred bool
	}{
		{name: "no nsys for a report", content: reportContent, want: "nsys is not on PATH", isDeferred: true},
		{name: "no nsys for a stream", content: streamContent, want: "nsys is not on PATH", isDeferred: true},
		{name: "a damaged report", content: "NVIDIA ", hasNsys: true, want: "damaged, or newer than this nsys"},
		{name: "an unfinished stream", content: tracefile.StreamMark + "x", hasNsys: true, want: "killed before it finished"},
		{name: "no trace", content: "hello", hasNsys: true, want: "not a trace"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t)
			if c.hasNsys {
				m.install("usr")
			}
			_, err := m.File(t.Context(), WriteFile(t, m.path("file"), c.content))
			Fails(t, err, c.want)
			Equal(t, "being deferred", errors.Is(err, measure.ErrDeferred), c.isDeferred)
		})
	}
}

func TestARecordDoesNotChooseTheProgram(t *testing.T) {
	for name, content := range map[string]string{"window-0.qdstrm": streamContent, "window-0.nsys-rep": reportContent} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			record := newRecord()
			record.Tracing.Nsys = m.install("gpuwrap/7/tool")
			run := m.archived(record, map[string]string{name: content})

			_, err := m.Window(t.Context(), run, firstWindow)
			Fails(t, err, record.Tracing.Nsys, "name it with --nsys")
			err = m.Readable(t.Context(), Locate(run, firstWindow), record.Tracing.Nsys, func(string) error { return nil })
			Fails(t, err, "name it with --nsys")
			Equal(t, "its having run", hasRun(record.Tracing.Nsys), false)

			m.Nsys = record.Tracing.Nsys
			Equal(t, "kernels once the user names it", m.kernelsOf(run), 2)
		})
	}
}

func TestOfTheInstalledCopiesTheWriterGoesFirst(t *testing.T) {
	m := newMachine(t)
	onPath := m.install("home")
	m.Env = m.Env.With("PATH=" + filepath.Dir(onPath))
	record := newRecord()
	record.Tracing.Nsys = m.install("opt/nvidia/nsight-systems/2025.1")
	run := m.archived(record, map[string]string{"window-0.qdstrm": streamContent})
	Equal(t, "kernels", m.kernelsOf(run), 2)
	Equal(t, "the one on PATH having run", hasRun(onPath), false)
}

func TestRawDirIsWrittenOnlyIfTheSettingsNameIt(t *testing.T) {
	for _, c := range []struct{ name, template, want string }{
		{"they do", "scratch/{job}", "window-0.nsys-rep"},
		{"they do not", "other/{job}", "window-0.qdstrm"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t)
			m.install("usr")
			m.layout.RawTemplate = m.path(c.template)
			record := newRecord()
			record.RawDir = m.path("scratch/7/" + record.DirName())
			WriteFile(t, filepath.Join(record.RawDir, "window-0.qdstrm"), streamContent)
			run := m.archived(record, nil)
			Equal(t, "kernels", m.kernelsOf(run), 2)
			Equal(t, "the files in raw_dir", namesIn(record.RawDir), c.want)
			Equal(t, "the run's files", namesIn(run.Dir), "run.json window-0.excerpts.json.gz window-0.summary.json")
		})
	}
}

func TestWorkDirIsOnlyRead(t *testing.T) {
	m := newMachine(t)
	m.install("usr")
	record := newRecord()
	record.WorkDir = filepath.Dir(WriteFile(t, m.path("work/window-0.qdstrm"), streamContent))
	Equal(t, "kernels", m.kernelsOf(m.archived(record, nil)), 2)
	Equal(t, "the files in work_dir", namesIn(record.WorkDir), "window-0.qdstrm")
}

// behindLink is the same run, reached through an archive whose runs directory is a link.
func (m *machine) behindLink(run archive.Run) archive.Run {
	Must(m.t, os.Mkdir(m.path("unpacked"), 0o700))
	Must(m.t, os.Symlink(filepath.Dir(run.Dir), m.path("unpacked/runs")))
	return m.layout.Select([]string{m.path("unpacked")}, "").Runs[0]
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	m := newMachine(t)
	m.install("usr")
	run := m.archived(newRecord(), map[string]string{"window-0.qdstrm": streamContent})
	Equal(t, "kernels", m.kernelsOf(m.behindLink(run)), 2)
	Equal(t, "the files behind the link", namesIn(run.Dir), "run.json window-0.qdstrm")
}

func TestAnOldSummaryIsMadeAfreshWherePossible(t *testing.T) {
	for _, c := range []struct {
		name, file, content string
		readOnly, wantFresh bool
	}{
		{name: "from its report", file: "window-0.nsys-rep", content: reportContent, wantFresh: true},
		{name: "from its stream", file: "window-0.qdstrm", content: streamContent, wantFresh: true},
		{name: "from its export", file: "window-0.sqlite", content: events, wantFresh: true},
		{name: "not from an export without events", file: "window-0.sqlite", content: `{"traceEvents": []}`},
		{name: "not once its trace has gone", file: "window-0.removed"},
		{name: "not from a report that nsys refuses", file: "window-0.nsys-rep", content: "NVIDIA "},
		{name: "not where it could not be stored", file: "window-0.nsys-rep", content: reportContent, readOnly: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t)
			m.install("usr")
			run := m.archived(newRecord(), map[string]string{"window-0.summary.json": oldSummary, c.file: c.content})
			if c.readOnly {
				run = m.behindLink(run)
			}
			done, err := m.Backlog(t.Context(), []archive.Run{run}, Everything)
			Must(t, err)
			Equal(t, "having made it", done == 1, c.wantFresh)
			stored, _ := Stored(run, firstWindow)
			Equal(t, "the stored one being current", stored.IsCurrent(), c.wantFresh)
			wantKernels := int64(1)
			if c.wantFresh {
				wantKernels = 2
			}
			Equal(t, "kernels", m.kernelsOf(run), wantKernels)
		})
	}
}

func TestFinishedConvertsNothing(t *testing.T) {
	for _, c := range []struct {
		name, file, content string
		want                error
	}{
		{"an old summary", "window-0.summary.json", oldSummary, nil},
		{"a raw trace", "window-0.qdstrm", streamContent, measure.ErrDeferred},
		{"an empty report", "window-0.nsys-rep", "", ErrNoFile},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := newMachine(t).archived(newRecord(), map[string]string{c.file: c.content})
			if _, err := (Finished{}).Window(t.Context(), run, firstWindow); !errors.Is(err, c.want) {
				t.Errorf("the error is %v, want %v", err, c.want)
			}
		})
	}
}

func TestSharesCoverTheBacklogOnce(t *testing.T) {
	m := newMachine(t)
	record := newRecord()
	record.Tracing.Windows = []job.Window{{Index: 0}, {Index: 1}, {Index: 2}, {Index: 3}, {Index: 4}}
	files := map[string]string{"window-0.nsys-rep": events, "window-1.nsys-rep": events, "window-2.nsys-rep": events}
	files["window-3.nsys-rep"] = "hello"
	runs := []archive.Run{{Run: &job.Run{}}, m.archived(record, files)}

	done, err := m.Backlog(t.Context(), runs, Share{Index: 0, Of: 2})
	Must(t, err)
	Equal(t, "the first share's summaries", done, 2)
	done, err = m.Backlog(t.Context(), runs, Share{Index: 1, Of: 2})
	Fails(t, err, "job 7, step 0, task 0, window 3", "not a trace")
	Equal(t, "the second share's summaries", done, 1)
	done, _ = m.Backlog(t.Context(), runs, Everything)
	Equal(t, "summaries that were left", done, 0)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = m.Backlog(cancelled, runs, Everything)
	Equal(t, "the error being the interruption", errors.Is(err, context.Canceled), true)
}

func TestTaskShare(t *testing.T) {
	Equal(t, "outside a job", TaskShare(slurm.Task{}), Everything)
	Equal(t, "under srun", TaskShare(slurm.Task{Task: 2, Tasks: 4}), Share{Index: 2, Of: 4})
}

func TestNothingIsConvertedBesideALiveWorkload(t *testing.T) {
	m := newMachine(t)
	nsys := m.install("usr")
	jobID := fmt.Sprint(1e9 + os.Getpid()) // no real job has sockets under this id
	m.Env = m.Env.With("SLURM_JOB_ID=" + jobID)
	m.Wait = time.Nanosecond
	file := WriteFile(t, m.path("a.nsys-rep"), reportContent)

	stop := peers.Serve([]string{jobID}, func(peers.Request) peers.Reply { return peers.Reply{} })
	_, err := m.File(t.Context(), file)
	stop()
	Fails(t, err, "a workload of this job is running")
	Equal(t, "nsys having run", hasRun(nsys), false)

	Eventually(t, "the workload to be gone", func() bool { return len(peers.Live(jobID)) == 0 })
	_, err = m.File(t.Context(), file)
	Must(t, err)
}

func TestNothingIsConvertedPastTheMemoryLimit(t *testing.T) {
	m := newMachine(t)
	nsys := m.install("usr")
	for name, content := range map[string]string{
		"proc/self/cgroup":                 "0::/job\n",
		"proc/self/mountinfo":              "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
		"sys/fs/cgroup/job/memory.max":     "50000000\n",
		"sys/fs/cgroup/job/memory.current": "0\n",
		"sys/fs/cgroup/job/memory.events":  "oom_kill 0\n",
		"sys/fs/cgroup/job/memory.stat":    "anon 0\nfile 0\n",
	} {
		WriteFile(t, m.path(name), content)
	}
	_, err := m.File(t.Context(), WriteFile(t, m.path("a.nsys-rep"), reportContent))
	Fails(t, err, "nsys needs about 96", "the memory limit here leaves")
	Equal(t, "nsys having run", hasRun(nsys), false)
}

func TestAReportOfANewerNsysGetsBothVersions(t *testing.T) {
	const oldNsys = `#!/bin/sh
[ "$1" = --version ] && echo "NVIDIA Nsight Systems version 2025.3.1.0" && exit
echo "[libprotobuf ERROR] Can't parse message"; exit 1`
	m := newMachine(t)
	WriteFile(t, m.install("usr"), oldNsys)
	_, err := m.File(t.Context(), WriteFile(t, m.path("new"), "NVIDIA Tegra Profiler Report 2026@1@2@63-261237296639v0.\n"))
	Fails(t, err, "nsys 2026.1.2 wrote it", "the newest here is 2025.3.1")
	Equal(t, "protobuf is mentioned", strings.Contains(err.Error(), "protobuf"), false)
	_, err = m.File(t.Context(), WriteFile(t, m.path("old"), "NVIDIA Tegra Profiler Report 2024@10@3@38-242334140272v0.\n"))
	Fails(t, err, "it is damaged, as nsys 2025.3.1 should read what 2024.10.3 wrote")
}

func TestConversionsRunSideBySideAsMemoryAllows(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	const need = 100 << 20
	for availableKiB, want := range map[int]int{100 << 20: 3, 900 << 10: 2, 1 << 10: 1} {
		m := newMachine(t)
		WriteFile(t, m.path("proc/meminfo"), fmt.Sprintf("MemTotal: 1 kB\nMemAvailable:   %d kB\n", availableKiB))
		var releases []func()
		for {
			ctx, cancel := context.WithCancel(t.Context())
			cancel() // so that one which has to wait gives up
			release, err := m.makeRoom(ctx, need)
			if err != nil {
				break
			}
			releases = append(releases, release)
		}
		Equal(t, fmt.Sprint("conversions at once with ", availableKiB, " KiB"), len(releases), want)
		go releases[0]()
		_, err := m.makeRoom(t.Context(), need)
		Must(t, err)
	}
}

func TestSteadyWindowsAreConvertedFirst(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	m := newMachine(t)
	WriteFile(t, m.install("usr"), nsysScript+"\necho ${4##*/} >> "+m.path("order"))
	record := newRecord()
	record.Tracing.Windows = []job.Window{{Index: 0, Kind: job.WindowStart}, {Index: 1, Kind: job.WindowSteady}}
	run := m.archived(record, map[string]string{"window-0.nsys-rep": reportContent, "window-1.nsys-rep": reportContent})
	_, err := m.Backlog(t.Context(), []archive.Run{run}, Everything)
	Must(t, err)
	Equal(t, "the order", Content(t, m.path("order")), "window-1.nsys-rep\nwindow-0.nsys-rep\n")
}
