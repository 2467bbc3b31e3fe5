package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

const maxLabels = 1 << 16

var errNoEvents = fmt.Errorf("%w: this JSON is not the PyTorch profiler's, JAX's or Ray's", tracefile.ErrNotATrace)

// Kinds of damage, beside those of package jsonscan.
var (
	errMoreAfterEnd = errors.New("there is more after the end of the JSON")
	errNotAnEvent   = errors.New("an event has no phase or no usable time")
)

// eventKeys are the keys that an event may start with. After damage, reading resumes at one.
var eventKeys = []string{"ph", "name", "cat", "pid", "tid", "ts", "dur", "args"}

// jsonReader reads Trace Event JSON, as PyTorch, JAX and "ray timeline" write it, and
// Ray's task export. It keeps whatever it can, and counts the rest as damage.
type jsonReader struct {
	*jsonscan.Stream
	emitter
	scratch []byte
}

func readJSON(file io.Reader, options Options, visit func(*Event)) (Info, error) {
	content, err := tracefile.Decompress(file)
	if err != nil {
		return Info{}, err
	}
	defer content.Close()
	r := jsonReader{Stream: jsonscan.NewStream(content), emitter: emitter{options: options, visit: visit, info: newInfo()}}
	const headSize = 4096
	head := r.Ahead(headSize)
	head = head[:min(len(head), headSize)]
	hasTraceEvents := false
	switch {
	case r.Accept('['):
		// The format lets a bare list go without its closing bracket.
		r.readEvents()
	case bytes.Contains(head, []byte(`"event_data"`)) && !bytes.Contains(head, []byte(`"traceEvents"`)):
		r.readRayExport()
	case r.Accept('{'):
		hasTraceEvents = r.readObject()
	}
	if hasTraceEvents || r.events > 0 {
		r.readRest(hasTraceEvents)
	}
	if err := r.Err(); err != nil {
		r.info.Damage[err.Error()] = 1
	}
	switch {
	case r.events == 0 && len(r.info.Damage) > 0:
		return r.info, fmt.Errorf("damaged JSON: %s", DescribeDamage(r.info.Damage))
	case r.events == 0 && !hasTraceEvents:
		return r.info, errNoEvents
	case r.visited == 0 && !hasTraceEvents:
		return r.info, fmt.Errorf("%w of GPU work: gpuwrap timeline can show it", tracefile.ErrNotATrace)
	}
	return r.info, nil
}

// readRest reads what follows the end of the JSON. Files may have been joined, and a
// stray bracket in a damaged event looks like the end.
func (r *jsonReader) readRest(inObject bool) {
	for r.hasMore() {
		if r.Accept('[') {
			r.readEvents()
			continue
		}
		r.damaged(errMoreAfterEnd)
		if !r.IsAt(eventKeys...) && !r.Recover(eventKeys...) {
			return
		}
		r.readEvents()
		if inObject {
			r.readObject()
		}
	}
}

func (r *jsonReader) hasMore() bool {
	_, more := r.Peek()
	return more
}

// damaged counts one fault.
func (r *jsonReader) damaged(err error) { r.info.Damage[err.Error()]++ }

// readObject reads the members of the outer object, up to its closing brace.
func (r *jsonReader) readObject() (hasTraceEvents bool) {
	for !r.Accept('}') {
		wasTraceEvents, err := r.readMember()
		if err == nil {
			hasTraceEvents = hasTraceEvents || wasTraceEvents
			continue
		}
		if !r.hasMore() {
			r.info.Damage[jsonscan.ErrCutShort.Error()] = 1
			break
		}
		r.damaged(err)
		if !r.Recover(eventKeys...) {
			break
		}
		r.readEvents()
	}
	return hasTraceEvents
}

func (r *jsonReader) readMember() (wasTraceEvents bool, err error) {
	raw, err := r.Value()
	if err != nil {
		return false, err
	}
	key := string(jsonscan.Text(raw))
	r.Skip(len(raw))
	if !r.Accept(':') {
		return false, jsonscan.ErrMalformed
	}
	if key == "traceEvents" && r.Accept('[') {
		r.readEvents()
		return true, nil
	}
	raw, err = r.Value()
	if err != nil {
		return false, err
	}
	r.readProperty(key, raw)
	r.Skip(len(raw))
	return false, nil
}

// readEvents reads a list of events, up to its closing bracket.
func (r *jsonReader) readEvents() {
	for !r.Accept(']') && r.hasMore() {
		raw, err := r.Value()
		if err == nil {
			err = r.readEvent(raw)
		}
		switch {
		case err == nil:
			r.Skip(len(raw))
		case errors.Is(err, errNotAnEvent):
			r.Skip(len(raw))
			r.damaged(err)
		default:
			// If another event follows, the file was not cut: this one lacks a quote or a bracket.
			foundNext := r.Recover(eventKeys...)
			if foundNext && errors.Is(err, jsonscan.ErrCutShort) {
				err = jsonscan.ErrMalformed
			}
			r.damaged(err)
		}
	}
}

func (r *jsonReader) readEvent(raw []byte) error {
	var phase, name, category, process, thread, start, duration, id, args []byte
	cursor := jsonscan.Over(raw)
	members := 0
	for key := range cursor.Members() {
		members++
		switch string(key) {
		case "ph":
			phase = jsonscan.Text(cursor.Raw())
		case "name":
			name = jsonscan.Text(cursor.Raw())
		case "cat":
			category = jsonscan.Text(cursor.Raw())
		case "pid":
			process = jsonscan.Text(cursor.Raw())
		case "tid":
			thread = jsonscan.Text(cursor.Raw())
		case "ts":
			start = cursor.Raw()
		case "dur":
			duration = cursor.Raw()
		case "id", "id2":
			id = cursor.Raw()
		case "args":
			args = cursor.Raw()
		}
	}
	switch {
	case cursor.Err != nil || raw[0] != '{':
		return jsonscan.ErrMalformed
	case members == 0:
		return nil // some writers end their list with {}
	case string(phase) == "M":
		r.readLabel(string(name), string(process), string(thread), args)
		return nil
	}
	// The format's times are in microseconds.
	from, hasStart := jsonscan.Scaled(start, 3)
	length, hasLength := jsonscan.Scaled(duration, 3)
	if len(phase) != 1 || !hasStart || duration != nil && !hasLength {
		return errNotAnEvent
	}
	named := r.names.intern(name)
	r.original = Original{
		Phase: phase[0], Name: named.text, Category: r.names.intern(category).text,
		Process: r.names.intern(process).text, Thread: r.names.intern(thread).text, ID: string(id), Args: args,
	}
	r.event = Event{Kind: Other, Start: from, End: from + length, Name: named.text, NameID: named.id, Original: &r.original}
	switch {
	case phase[0] != 'X':
	case len(category) == 0 && r.info.Profiler == JAX:
		r.classifyJAX()
	default:
		r.classify(process, thread)
	}
	r.emit()
	return nil
}

// readLabel takes the name of a process or a thread from a metadata event.
func (r *jsonReader) readLabel(kind, process, thread string, args []byte) {
	if kind == "process_name" {
		thread = ""
	} else if kind != "thread_name" || len(r.info.Labels) >= maxLabels {
		return
	}
	cursor := jsonscan.Over(args)
	for key := range cursor.Members() {
		if string(key) != "name" {
			continue
		}
		label := text.Clip(string(jsonscan.Text(cursor.Raw())), 200)
		r.info.Labels[[2]string{process, thread}] = label
		if _, isGPU := xlaDevice(label); thread == "" && (isGPU || strings.HasSuffix(label, "/host:CPU")) {
			r.info.Profiler = JAX
		}
	}
}
