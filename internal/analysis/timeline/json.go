package timeline

import (
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// A part is Trace Event JSON with one event to a line. It is written by appending to
// a buffer, as encoding/json would be far too slow for millions of events.
const (
	partHeader = `{"displayTimeUnit":"ns","traceEvents":[`
	partFooter = "\n]}\n"
)

// appendProcessName may come first in a file, so it leaves the comma before it to the caller.
func appendProcessName(out []byte, p *process) []byte {
	out = fmt.Appendf(out, "\n"+`{"ph":"M","name":"process_name","pid":%d,"args":{"name":`, p.id)
	out = jsonscan.AppendString(out, p.name)
	return fmt.Appendf(out, "}},\n"+`{"ph":"M","name":"process_sort_index","pid":%d,"args":{"sort_index":%[1]d}}`, p.id)
}

func appendThreadName(out []byte, row *thread) []byte {
	out = append(out, ",\n"+`{"ph":"M","name":"thread_name"`...)
	out = append(out, row.ids...)
	out = append(out, `,"args":{"name":`...)
	out = jsonscan.AppendString(out, row.name)
	return append(out, "}}"...)
}

// appendEvent writes an event, and its end of an arrow if it has one.
func appendEvent(out []byte, e *sortedEvent) []byte {
	out = append(out, ",\n"...)
	out = append(out, e.head...)
	afterHead := len(out)
	out = append(out, e.thread.ids...)
	out = append(out, `,"ts":`...)
	out = appendMicroseconds(out, e.start)
	rowAndTime := out[afterHead:]
	if e.flags&hasLength != 0 {
		out = append(out, `,"dur":`...)
		out = appendMicroseconds(out, e.length)
	}
	out = append(out, e.rest...)
	out = append(out, '}')
	if e.arrow == 0 {
		return out
	}
	if e.flags&onGPU != 0 {
		out = append(out, ",\n"+`{"ph":"f","bp":"e","cat":"ac2g","name":"ac2g","id":`...)
	} else {
		out = append(out, ",\n"+`{"ph":"s","cat":"ac2g","name":"ac2g","id":`...)
	}
	out = strconv.AppendInt(out, e.arrow, 10)
	out = append(out, rowAndTime...)
	return append(out, '}')
}

// appendMicroseconds writes a time that is not negative, to the nanosecond.
func appendMicroseconds(out []byte, ns int64) []byte {
	fraction := ns % 1000
	out = strconv.AppendInt(out, ns/1000, 10)
	return append(out, '.', byte('0'+fraction/100), byte('0'+fraction/10%10), byte('0'+fraction%10))
}
