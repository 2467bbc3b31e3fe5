package measure

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxDetail is the most characters in the detail of a cause.
const maxDetail = 200

// process is what a trace shows of one process that has a CUDA record in it.
type process struct {
	calls      int
	launched   bool // it asked for a kernel or graph
	worked     bool // the trace holds GPU work of its own
	hasContext bool
	// closed means that nsys emptied its CUPTI buffers at the end.
	closed bool
	// marked means that the flush library left marks in it, and busy that it was still at work at the last mark.
	marked, busy bool
}

// processes is keyed by pid.
type processes map[int]*process

func (p processes) get(pid int) *process {
	if p[pid] == nil {
		p[pid] = &process{}
	}
	return p[pid]
}

// readMarks returns the value of Summary.Marked. A mark adds no process to p, because one
// without CUDA records cannot be judged: nsys does not say when it has emptied its buffers.
func (p processes) readMarks(marks map[uint32]trace.Mark) map[uint32]uint64 {
	activity := map[uint32]uint64{}
	for serial, mark := range marks {
		activity[serial] = mark.Activity
		if marked := p[mark.PID]; marked != nil {
			marked.marked = true
			marked.busy = marked.busy || mark.Busy
		}
	}
	return activity
}

// diagnostics holds the few messages about a file that mean a loss. nsys's warnings do not:
// "Not all CUDA events might have been collected" stands in healthy traces, and
// "No CUDA events collected" is said of every helper process.
type diagnostics struct {
	damage, importError, cuptiBusy, oldNsys string
	// fromNsys means that the file has nsys's diagnostics at all, which a JSON trace does not.
	fromNsys bool
}

// readDiagnostics also adds to p what the messages say of each process.
func (p processes) readDiagnostics(info trace.Info) diagnostics {
	found := diagnostics{fromNsys: len(info.Diagnostics) > 0}
	if len(info.Damage) > 0 {
		found.damage = trace.DescribeDamage(info.Damage)
	}
	for _, pid := range info.Contexts {
		p.get(pid).hasContext = true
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
			found.cuptiBusy = lastLine(diagnostic.Text)
		case says("is not supported by this build of Nsight Systems"):
			found.oldNsys, _, _ = strings.Cut(lastLine(diagnostic.Text), ". ")
		}
	}
	return found
}

// lastLine returns the end of a message of nsys, which is where it gives the reason.
func lastLine(message string) string {
	message = strings.TrimSpace(message)
	line := message[strings.LastIndexByte(message, '\n')+1:]
	if _, reason, tagged := strings.Cut(line, "] = "); tagged {
		line = reason
	}
	return text.Clip(strings.ToValidUTF8(line, "\ufffd"), maxDetail)
}
