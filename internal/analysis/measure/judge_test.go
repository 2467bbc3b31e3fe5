package measure

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhatAFileShowsByItself(t *testing.T) {
	const pid = 5
	says := func(message string) trace.Info {
		return trace.Info{Diagnostics: []trace.Diagnostic{{PID: pid, Text: message}}}
	}
	marked := func(busy bool) trace.Info { return trace.Info{Marks: map[uint32]trace.Mark{1: {PID: pid, Busy: busy}}} }
	working := processes{pid: {launched: true, worked: true, calls: 9}}
	launching := processes{pid: {launched: true, calls: 9}}
	for _, c := range []struct {
		name      string
		processes processes
		info      trace.Info
		cause     job.Cause
		detail    string
	}{
		{"kernels", working, trace.Info{}, "", ""},
		{"no process", processes{}, trace.Info{}, job.CauseNoCUDAProcess, ""},
		{"launches without kernels", launching, trace.Info{}, job.CauseUnflushed, "process 5"},
		{"the same, but closed by nsys", launching, says("Number of CUPTI events produced: 9"), "", ""},
		{"the same, but marked at rest", launching, marked(false), "", ""},
		{"only a context", processes{}, trace.Info{Contexts: []int{pid}}, job.CauseUnflushed, "process 5"},
		{"only an injection", processes{}, says("CUDA injection initialized successfully"), job.CauseUnflushed, "process 5"},
		{"at work at its last mark", working, marked(true), job.CauseRecordsMissing, "process 5"},
		{"damage", working, trace.Info{Damage: map[string]int64{"cut short": 1}}, job.CauseBadFile, "cut short"},
		{"an import error", working, says("Error when processing events\n[tag] = no string"), job.CauseImportError, "no string"},
		{"another profiler", working, says("MULTIPLE_SUBSCRIBERS"), job.CauseCUPTIBusy, "MULTIPLE_SUBSCRIBERS"},
		{
			"a driver too new", launching, says("13 is not supported by this build of Nsight Systems. More"),
			job.CauseOldNsys, "13 is not supported by this build of Nsight Systems",
		},
		{"a driver too new, but kernels", working, says("13 is not supported by this build of Nsight Systems"), "", ""},
		{"a warning that healthy traces have", working, says("Not all CUDA events might have been collected"), "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			all := processes{}
			summary := &Summary{}
			for pid, p := range c.processes {
				all[pid] = new(*p)
				summary.APICalls += int64(p.calls)
				if p.worked {
					summary.Kernels++
				}
			}
			summary.addEvidence(all, c.info)
			Equal(t, "the cause", summary.Cause, c.cause)
			Equal(t, "the detail", summary.Detail, c.detail)
		})
	}
}

var (
	windowOpened = time.Unix(100, 0)
	windowClosed = time.Unix(200, 0)
)

func closedWindow() Recording {
	return Recording{
		Run:    &job.Run{Tracing: &job.Tracing{Flush: true}, Limits: job.Limits{GPUs: []job.GPU{{}}}},
		Window: job.Window{OpenedAt: windowOpened, ClosedAt: windowClosed},
	}
}

func TestWhatTheWrapperAddsToAFile(t *testing.T) {
	withKernels := Summary{Revision: Revision, Totals: Totals{Kernels: 1}, PIDs: []int{5}, Marked: map[uint32]uint64{1: 7}}
	unflushed := Summary{Revision: Revision, Cause: job.CauseUnflushed}
	empty := Summary{Revision: Revision, Cause: job.CauseNoCUDAProcess}
	onlyRanges := Summary{Revision: Revision, Cause: job.CauseNoCUDAProcess, Totals: Totals{NVTXRanges: 1}}
	nothing := func(*Recording) {}
	process := func(pid int, obstacle job.Cause, at time.Time) func(*Recording) {
		return func(r *Recording) {
			r.Run.Tracing.Processes = []job.GPUProcess{{PID: pid, Obstacle: obstacle, FirstAt: at, LastAt: at}}
		}
	}
	tail := func(activity uint64) func(*Recording) {
		return func(r *Recording) { r.Window.Tails = []job.Tail{{PID: 5, Serial: 1, Activity: activity}} }
	}
	noFlush := func(r *Recording) { r.Run.Tracing.Flush = false }
	full := func(r *Recording) { r.Window.Cause = job.CauseSizeLimit }
	for _, c := range []struct {
		name    string
		summary Summary
		change  func(*Recording)
		state   State
		cause   job.Cause
	}{
		{"nothing", withKernels, nothing, Complete, ""},
		{"a window that closed early", withKernels, full, Partial, job.CauseSizeLimit},
		{"the file's own cause comes first", unflushed, full, Empty, job.CauseUnflushed},
		{"but not before an absent process", unflushed, process(6, job.CauseForkedWorker, windowOpened), Empty, job.CauseForkedWorker},
		{"a process that ended before the window", withKernels, process(6, job.CauseForkedWorker, time.Unix(1, 0)), Complete, ""},
		{"a process that began after it", withKernels, process(6, job.CauseForkedWorker, windowClosed), Complete, ""},
		{"a process that got in despite its obstacle", withKernels, process(5, job.CauseNotInjected, windowOpened), Complete, ""},
		{"a process that got in and was cut off", withKernels, process(5, job.CauseDiskFull, windowOpened), Partial, job.CauseDiskFull},
		{"a tail that a mark covers", withKernels, tail(7), Complete, ""},
		{"a tail beyond the last mark", withKernels, tail(8), Partial, job.CauseRecordsMissing},
		{"a tail in a trace without marks", Summary{Revision: Revision, Totals: withKernels.Totals}, tail(7), Partial, job.CauseRecordsMissing},
		{"a tail in an older summary without marks", Summary{Totals: withKernels.Totals}, tail(7), Partial, job.CauseRecordsMissing},
		{"an older run, with neither tails nor marks", Summary{Totals: withKernels.Totals}, nothing, Complete, ""},
		{"another profiler", empty, func(r *Recording) { r.Run.Tracing.OtherProfiler = "nsys" }, Empty, job.CauseOtherProfiler},
		{"a container", empty, func(r *Recording) { r.Run.Tracing.Container = "docker" }, Empty, job.CauseContainer},
		{"no sign of the program", empty, nothing, Empty, job.CauseNoCUDAProcess},
		{"no record of a process that was seen to start CUDA", empty, func(r *Recording) {
			noFlush(r)
			r.Run.Tracing.Processes = []job.GPUProcess{{PID: 5, FirstAt: windowOpened, LastAt: windowOpened}}
		}, Empty, job.CauseUnflushed},
		{"a program without CUDA", onlyRanges, nothing, Complete, ""},
		{"the same, with nobody watching for CUDA", onlyRanges, noFlush, Partial, job.CauseNoCUDAProcess},
	} {
		t.Run(c.name, func(t *testing.T) {
			recording := closedWindow()
			c.change(&recording)
			got := JudgeWindow(&c.summary, nil, recording)
			Equal(t, "the state", got.State, c.state)
			Equal(t, "the cause", got.Cause, c.cause)
			Equal(t, "the GPU went unused", got.UnusedGPU, c.name == "a program without CUDA")
		})
	}
}

func TestWhyAWindowHasNoFile(t *testing.T) {
	open := job.Window{OpenedAt: windowOpened}
	closed := job.Window{ClosedAt: windowClosed}
	for want, recording := range map[job.Cause]Recording{
		job.CauseDropped:          {Window: closed, RawRemoved: "pruned"},
		job.CauseNsysDied:         {Window: job.Window{Cause: job.CauseNsysDied, ClosedAt: windowClosed}},
		job.CauseFileMissing:      {Window: closed, Running: true},
		job.CauseCapturing:        {Window: open, Running: true},
		job.CauseKilled:           {Window: open},
		job.CauseRangeNeverOpened: {Window: job.Window{Kind: job.WindowRange}},
		job.CauseEndedEarly:       {Window: job.Window{Kind: job.WindowTimed}},
	} {
		t.Run(string(want), func(t *testing.T) {
			recording.Run = &job.Run{}
			got := JudgeWindow(nil, ErrNoFile, recording)
			Equal(t, "the state", got.State, Missing)
			Equal(t, "the cause", got.Cause, want)
		})
	}
}

func TestAFileThatCannotBeSummarised(t *testing.T) {
	for want, err := range map[job.Cause]error{
		job.CauseNotImported: fmt.Errorf("no memory: %w", ErrDeferred),
		job.CauseBadFile:     errors.New("not a trace"),
	} {
		got := JudgeWindow(nil, err, closedWindow())
		Equal(t, "the state", got.State, Unreadable)
		Equal(t, "the cause", got.Cause, want)
		Equal(t, "the detail", got.Detail, err.Error())
	}
}

func TestOnlyALostTailLeavesATraceGapless(t *testing.T) {
	for cause, want := range map[job.Cause]bool{
		"":                      true,
		job.CauseRecordsMissing: true,
		job.CauseUnflushed:      false,
		job.CauseImportError:    false,
	} {
		Equal(t, "gapless with the cause "+string(cause), JudgeFile(&Summary{Cause: cause}, nil).Gapless, want)
	}
}

func TestEveryCauseHasWordsAndIsInTheManual(t *testing.T) {
	manual := Content(t, InCheckout("docs/tracing.md"))
	var source string
	for _, path := range Glob(InCheckout("internal/stored/job/*.go")) {
		source += Content(t, path)
	}
	causes := regexp.MustCompile(`Cause = "(.*)"`).FindAllStringSubmatch(source, -1)
	Equal(t, "the number of wordings", len(wordings), len(causes))
	for _, cause := range causes {
		Equal(t, cause[1]+" has a remedy", strings.HasSuffix(wordings[job.Cause(cause[1])].remedy, "."), true)
		Contains(t, manual, "`"+cause[1]+"`")
	}
}

func TestACauseFromALaterReleaseIsNamed(t *testing.T) {
	explanation, remedy := Judgement{Cause: "eclipse", Detail: "total"}.Explain()
	Equal(t, "the explanation", explanation, "eclipse (total).")
	Contains(t, remedy, "newer gpuwrap")
}

func TestOnlyAFewAbsentProcessesAreNamed(t *testing.T) {
	absent := slices.Repeat([]job.GPUProcess{{Name: "python", PID: 9, Rank: new(2)}}, 6)
	Equal(t, "the detail", describeProcesses(absent), strings.Repeat("python, pid 9, rank 2; ", 4)+"2 more")
}
