package measure

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// process is the evidence on one process that has a CUDA record in the trace.
type process struct {
	calls    int
	launched bool // it asked for a kernel or graph
	worked   bool // the trace holds GPU work of its own
	context  bool
	// closed means that nsys emptied its CUPTI buffers at the end.
	closed bool
	// marked means that it left marks of gpuwrap's, and busy that it was still at work at the last.
	marked, busy bool
}

type processes map[int]*process

func (p processes) get(pid int) *process {
	if p[pid] == nil {
		p[pid] = &process{}
	}
	return p[pid]
}

// unflushed recognises a process that died with its records in CUPTI's buffers.
// Such a process leaves a context and the one call that precedes buffering.
func (p *process) unflushed() bool {
	return !p.worked && !p.isSaved() && (p.launched || p.context && p.calls <= 1)
}

// isSaved reports whether there is evidence that the process's last records reached the trace.
func (p *process) isSaved() bool { return p.closed || p.marked && !p.busy }

// readMarks notes what gpuwrap's marks say. They tell nothing by themselves of a
// process without CUDA, since nsys does not say when it has emptied one of those.
func (s *Summary) readMarks(all processes, marks map[uint32]trace.Mark) {
	for serial, mark := range marks {
		if s.Marked == nil {
			s.Marked = map[uint32]uint64{}
		}
		s.Marked[serial] = mark.Activity
		if p := all[mark.PID]; p != nil {
			p.marked = true
			p.busy = p.busy || mark.Busy
		}
	}
}

// LostTails returns the processes among these whose last records are not in the trace.
func (s *Summary) LostTails(tails []job.Tail) (pids []int) {
	for _, tail := range tails {
		if s.Marked[tail.Serial] < tail.Activity {
			pids = append(pids, tail.PID)
		}
	}
	return pids
}

// NameProcesses words a list of process ids.
func NameProcesses(pids []int) string {
	var names []string
	for _, pid := range pids {
		names = append(names, fmt.Sprint(pid))
	}
	return text.Clip("process "+strings.Join(names, ", "), 200)
}

// remarks are the few diagnostics that mean anything. nsys's warnings do not:
// "Not all CUDA events might have been collected" stands in healthy traces, and
// "No CUDA events collected" is said of every helper process.
type remarks struct{ importError, busy, oldNsys string }

func (p processes) readRemarks(info trace.Info) (found remarks) {
	for _, pid := range info.Contexts {
		p.get(pid).context = true
	}
	for _, diagnostic := range info.Diagnostics {
		says := func(phrase string) bool { return strings.Contains(diagnostic.Text, phrase) }
		switch {
		case says("Number of CUPTI events produced"):
			p.get(diagnostic.PID).closed = true
		case says("CUDA injection initialized successfully"):
			p.get(diagnostic.PID)
		case says("Error when processing events"):
			found.importError = lastLine(diagnostic.Text)
		case says("already subscribed to CUPTI"), says("MULTIPLE_SUBSCRIBERS"):
			found.busy = lastLine(diagnostic.Text)
		case says("is not supported by this build of Nsight Systems"):
			found.oldNsys, _, _ = strings.Cut(lastLine(diagnostic.Text), ". ")
		}
	}
	return found
}

func lastLine(message string) string {
	message = strings.TrimSpace(message)
	line := message[strings.LastIndexByte(message, '\n')+1:]
	if _, reason, tagged := strings.Cut(line, "] = "); tagged {
		line = reason
	}
	return text.Clip(strings.ToValidUTF8(line, "\ufffd"), 200)
}

// judge sets the state and cause from what the file alone shows.
func (s *Summary) judge(all processes, info trace.Info) {
	said := all.readRemarks(info)
	s.PIDs = slices.Sorted(maps.Keys(all))
	s.readMarks(all, info.Marks)
	var lost, cutShort []int
	for _, pid := range s.PIDs {
		if all[pid].busy && !all[pid].closed {
			cutShort = append(cutShort, pid)
		}
		// A JSON trace does not say whose its GPU events are, and files them under 0.
		if all[pid].unflushed() && (all[0] == nil || !all[0].worked) {
			lost = append(lost, pid)
		}
	}
	switch {
	case len(info.Damage) > 0:
		s.Cause, s.Detail = job.CauseBadFile, trace.DescribeDamage(info.Damage)
	case said.importError != "":
		s.Cause, s.Detail = job.CauseImportError, said.importError
	case said.busy != "":
		s.Cause, s.Detail = job.CauseCUPTIBusy, said.busy
	case said.oldNsys != "" && !s.HasGPUWork():
		s.Cause, s.Detail = job.CauseOldNsys, said.oldNsys
	case len(lost) > 0:
		s.Cause, s.Detail = job.CauseUnflushed, NameProcesses(lost)
	case len(all) == 0:
		s.Cause = job.CauseNoCUDAProcess
	case !s.HasGPUWork() && s.APICalls <= 1 && len(info.Diagnostics) > 0 && !slices.ContainsFunc(s.PIDs, func(pid int) bool { return all[pid].isSaved() }):
		s.Cause, s.Detail = job.CauseUnflushed, NameProcesses(s.PIDs[:1])
	case len(cutShort) > 0:
		s.Cause = job.CauseRecordsMissing
		s.Detail = NameProcesses(cutShort)
	}
	switch {
	case s.Cause == "":
		s.State = Complete
	case s.HasGPUWork() || s.NVTXRanges > 0:
		s.State = Partial
	default:
		s.State = Empty
	}
}
