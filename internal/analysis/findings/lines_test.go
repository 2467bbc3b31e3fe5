package findings_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// scripted is a simulated program that also notes which line it runs.
type scripted struct {
	testbed.Program
	spells []lineSpell
	// workers is how many loader workers are at line 70 all the time, and workerState their state.
	workers     int
	workerState stacks.State
}

type lineSpell struct {
	start, end float64
	line       int
	call       string
}

// at runs body at a line. call is "", or a library's "FILE FUNCTION".
func (s *scripted) at(line int, call string, body func()) {
	start := s.Host
	body()
	s.spells = append(s.spells, lineSpell{start, s.Host, line, call})
}

func (s *scripted) spend(line int, call string, length float64) {
	s.at(line, call, func() { s.Host += length })
}

func (s *scripted) compute(line int, length float64) {
	s.at(line, "", func() { s.Launch("k", length) })
}

func (s *scripted) sync(line int) { s.at(line, "", func() { s.Wait("cudaDeviceSynchronize", 10) }) }

func libraryFrameOf(call string) job.Frame {
	file, function, _ := strings.Cut(call, " ")
	return job.Frame{File: "/env/site-packages/" + file, Line: 1, Function: function}
}

// recording samples the program some hundreds of times.
func (s *scripted) recording() *stacks.Recording {
	const epoch = 1_800_000_000_000_000_000
	r := &stacks.Recording{
		Lanes:  []stacks.Lane{{Role: stacks.RoleRank, PID: 7, Main: true}, {Role: stacks.RoleWorker, PID: 7, Main: true}},
		Stacks: [][]job.Frame{{{File: "/p/a.py", Line: 70, Function: "f"}, libraryFrameOf("torch/utils/data/_utils/worker.py _worker_loop")}},
	}
	span := stacks.Span{Start: time.Unix(0, epoch), End: time.Unix(0, epoch+int64(1000*s.Host))}
	period := s.Host / 401
	now := 0.0
	for _, spell := range s.spells {
		for ; now < spell.end; now += period {
			frames := []job.Frame{{File: "/p/a.py", Line: spell.line, Function: "f"}}
			if spell.call != "" {
				frames = []job.Frame{libraryFrameOf(spell.call), frames[0]}
			}
			r.Stacks = append(r.Stacks, frames)
			length := time.Duration(1000 * period)
			for _, spent := range []stacks.Spent{
				{Stack: len(r.Stacks) - 1, State: stacks.Running, Time: length},
				{Lane: 1, State: s.workerState, Time: length * time.Duration(s.workers)},
			}[:1+min(s.workers, 1)] {
				span.Spent = append(span.Spent, spent)
				r.Samples = append(r.Samples, stacks.Sample{At: epoch + int64(1000*now), Spent: spent})
			}
		}
	}
	r.Spans = []stacks.Span{span}
	return r
}

// reportOnScripts runs a step 30 times on each rank. Without joins, the summaries are made as if there were no samples.
func reportOnScripts(t *testing.T, ranks int, joins bool, step func(*scripted)) *report.Report {
	var runs []archive.Run
	var summaries []*measure.Summary
	for rank := range ranks {
		s := &scripted{Program: testbed.Program{Rank: rank}}
		for range 30 {
			step(s)
		}
		run := madeup.Run(rank)
		run.Dir = t.TempDir()
		run.Tasks = ranks
		run.Limits.CPUs = 4
		run.Usage.CPU = 0
		var sampled measure.Stacks
		if joins {
			sampled.Recording = s.recording()
		} else {
			Must(t, stacks.Write(filepath.Join(run.Dir, job.StacksFile), s.recording()))
		}
		summary, err := measure.SummarizeWith(t.Context(), WriteFile(t, filepath.Join(run.Dir, "trace.json"), s.JSON()), measure.Options{Stacks: sampled})
		Must(t, err)
		runs = append(runs, run)
		summaries = append(summaries, summary)
	}
	return madeup.Source(func(task, _ int) (*measure.Summary, error) { return summaries[task], nil }).Report(runs...)
}

const (
	loaderWait = "torch/utils/data/dataloader.py _try_get_data"
	allReduce  = "torch/distributed/distributed_c10d.py all_reduce"
)

func loadedBy(workers int, state stacks.State) func(*scripted) {
	return func(s *scripted) {
		s.workers = workers
		s.workerState = state
		s.spend(1, loaderWait, 9000)
		s.compute(2, 3000)
	}
}

// oneLateRank has rank 1 spend time at line 3, while the others wait in a call at line 4.
func oneLateRank(call string) func(*scripted) {
	return func(s *scripted) {
		s.compute(1, 5000)
		s.sync(2)
		if s.Rank == 1 {
			s.spend(3, "", 9000)
		} else {
			s.spend(4, call, 9000)
		}
	}
}

func hiddenAndExposedWork(s *scripted) {
	s.compute(1, 9000)
	s.spend(2, "", 8000)
	s.sync(3)
	s.spend(4, "", 4000)
}

func TestTheLineThatAFindingNames(t *testing.T) {
	for _, c := range []struct {
		name, want, fix string
		ranks           int
		joins           bool
		step            func(*scripted)
	}{
		{"work that the GPU hides is not blamed", "input-starved 4", "computes on the CPU", 1, true, hiddenAndExposedWork},
		{"without the join, that is in doubt", "input-starved none", "loader workers", 1, false, hiddenAndExposedWork},
		{"workers that sleep", "input-starved 70", "More workers would help, as they mostly sleep", 1, true, loadedBy(4, stacks.Asleep)},
		{"workers with CPUs to spare", "input-starved 70", "only 1.0 of its 4 CPUs", 1, true, loadedBy(1, stacks.Running)},
		{"workers that use up the CPUs", "input-starved 70", "would not help", 1, true, loadedBy(4, stacks.Running)},
		{"workers, without the join", "input-starved 70", "local disk", 1, false, loadedBy(2, stacks.Disk)},
		{"no workers", "input-starved 1", "num_workers=0", 1, true, func(s *scripted) {
			s.spend(1, "torch/utils/data/_utils/fetch.py fetch", 9000)
			s.compute(2, 3000)
		}},
		{"many brief syncs beside a long one", "host-sync 5", ".item()", 1, true, func(s *scripted) {
			s.compute(1, 3000)
			s.sync(2)
			for range 30 {
				s.spend(3, "", 70)
				s.compute(4, 40)
				s.sync(5)
			}
		}},
		{"a free after a longer wait", "alloc-churn 3", "reuse", 1, true, func(s *scripted) {
			s.compute(1, 5000)
			s.sync(2)
			s.at(3, "", func() { s.Wait("cudaFree", 2000) })
		}},
		{"tiny kernels", "launch-bound 1", "CUDA graphs", 1, true, func(s *scripted) {
			for range 20 {
				s.spend(1, "", 30)
				s.compute(1, 2)
			}
			s.spend(2, "", 100)
		}},
		{"a straggler under gloo", "straggler 3", "evenly", 2, true, oneLateRank(allReduce)},
		{"a straggler under a library that leaves no frame", "straggler 3", "evenly", 3, true, oneLateRank("")},
		{"ranks that all wait alike", "exposed-communication none", "Overlap", 2, true, func(s *scripted) {
			s.compute(1, 5000)
			s.sync(2)
			s.spend(3, allReduce, 5000)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := reportOnScripts(t, c.ranks, c.joins, c.step).Findings[0]
			line := "none"
			if f.Where != nil {
				line = fmt.Sprint(f.Where.Line)
				Contains(t, f.Summary, f.Where.String())
			}
			Equal(t, "the finding and its line", f.ID+" "+line, c.want)
			Contains(t, f.Fix, c.fix)
		})
	}
}

func TestTheStacksOfAProfilerFile(t *testing.T) {
	for form, event := range map[string]string{
		"calls": `{"ph":"X","cat":"python_function","name":"<built-in method item of Tensor object at 0x7f>",TIMES},
			{"ph":"X","cat":"python_function","name":"torch/_tensor.py(9): norm",TIMES,"dur":%[3]f},
			{"ph":"X","cat":"python_function","name":"pkg/data.py(%[4]d): f",TIMES,"dur":%[5]f},`,
		"whole stacks": `{"ph":"X","cat":"Operator","name":"aten::norm",TIMES,
			"args":{"Call stack":"torch/_tensor.py(9): norm;pkg/data.py(%[4]d): f;train.py(1): <module>;"}},`,
	} {
		t.Run(form, func(t *testing.T) {
			s := &scripted{}
			for range 30 {
				hiddenAndExposedWork(s)
			}
			event = strings.ReplaceAll(event, "TIMES", `"pid":100,"tid":100,"ts":%[1]f,"dur":%[2]f`)
			var events strings.Builder
			for _, spell := range s.spells {
				length := spell.end - spell.start
				fmt.Fprintf(&events, event, spell.start, length-4, length-2, spell.line, length)
			}
			trace := strings.Replace(s.JSON(), `"traceEvents":[`, `"traceEvents":[`+events.String(), 1)
			r := madeup.ReportOnTraces(WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), trace))
			Contains(t, r.Findings[0].Evidence, "data.py:4 in f (calling torch._tensor.norm)")
			Equal(t, "the first hot spot", r.Hotspots[0].Frame, job.Frame{File: "pkg/data.py", Line: 2, Function: "f"})
		})
	}
}
