package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/text"
	"github.com/gpuwrap/gpuwrap/internal/trace"
)

// process is the evidence on one process that has a CUDA record in the trace.
type process struct {
	calls    int
	launched bool // it asked for a kernel or graph
	worked   bool // the trace holds GPU work of its own
	context  bool
	// closed means that nsys emptied its CUPTI buffers at the end.
	closed bool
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
	return !p.worked && !p.closed && (p.launched || p.context && p.calls <= 1)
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
	var lost []string
	for _, pid := range s.PIDs {
		// A JSON trace does not say whose its GPU events are, and files them under 0.
		if all[pid].unflushed() && (all[0] == nil || !all[0].worked) {
			lost = append(lost, fmt.Sprint(pid))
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
		s.Cause, s.Detail = job.CauseUnflushed, text.Clip("process "+strings.Join(lost, ", "), 200)
	case len(all) == 0:
		s.Cause = job.CauseNoCUDAProcess
	case !s.HasGPUWork() && s.APICalls <= 1 && len(info.Diagnostics) > 0 && !slices.ContainsFunc(s.PIDs, func(pid int) bool { return all[pid].closed }):
		s.Cause, s.Detail = job.CauseUnflushed, fmt.Sprint("process ", s.PIDs[0])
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
