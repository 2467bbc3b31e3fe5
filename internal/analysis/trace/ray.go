package trace

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// RayProcess is the process of every event in Ray's task export.
const RayProcess = "Ray"

// rayStates are the values of Ray's TaskStatus.
var rayStates = []string{
	"NIL", "PENDING_ARGS_AVAIL", "PENDING_NODE_ASSIGNMENT", "PENDING_OBJ_STORE_MEM_AVAIL", "PENDING_ARGS_FETCH",
	"SUBMITTED_TO_WORKER", "PENDING_ACTOR_TASK_ARGS_FETCH", "PENDING_ACTOR_TASK_ORDERING_OR_CONCURRENCY",
	"RUNNING", "RUNNING_IN_RAY_GET", "RUNNING_IN_RAY_WAIT", "FINISHED", "FAILED", "GETTING_AND_PINNING_ARGS",
}

// rayRecord is one line of Ray's task export. Its slices point into the line.
type rayRecord struct {
	task, function, node, role, worker []byte
	spans                              []raySpan
}

// raySpan is a stretch of a task's work. If end is nil, it is a change of the task's
// state, and name is the state's number.
type raySpan struct{ name, start, end, extra []byte }

// readRayExport reads one JSON record from each line.
func (r *jsonReader) readRayExport() {
	var record rayRecord
	for {
		line, err := r.Line()
		if errors.Is(err, io.EOF) {
			return
		}
		record = rayRecord{spans: record.spans[:0]}
		if err == nil {
			err = record.parse(line)
		}
		switch {
		case err == nil:
			r.emitRay(&record)
		case errors.Is(err, jsonscan.ErrCutShort) && r.hasMore():
			r.damaged(jsonscan.ErrMalformed) // the line is cut short, but the file is not
		default:
			r.damaged(err)
		}
	}
}

func (record *rayRecord) parse(line []byte) error {
	if line[0] != '{' {
		return jsonscan.ErrMalformed
	}
	c := jsonscan.Over(line)
	for key := range c.Members() {
		if string(key) != "event_data" {
			continue
		}
		for key := range c.Members() {
			switch string(key) {
			case "task_id":
				record.task = jsonscan.Text(c.Raw())
			case "profile_events":
				record.parseProfile(&c)
			case "task_info", "state_updates":
				record.parseState(&c)
			}
		}
	}
	return c.Err
}

func (record *rayRecord) parseState(c *jsonscan.Cursor) {
	for key := range c.Members() {
		switch string(key) {
		case "func_or_class_name":
			record.function = jsonscan.Text(c.Raw())
		case "state_ts_ns":
			for state := range c.Members() {
				record.spans = append(record.spans, raySpan{name: state, start: c.Raw()})
			}
		}
	}
}

func (record *rayRecord) parseProfile(c *jsonscan.Cursor) {
	for key := range c.Members() {
		switch string(key) {
		case "component_type":
			record.role = jsonscan.Text(c.Raw())
		case "component_id":
			record.worker = jsonscan.Text(c.Raw())
		case "node_ip_address":
			record.node = jsonscan.Text(c.Raw())
		case "events":
			for range c.Elements() {
				record.spans = append(record.spans, parseRaySpan(c))
			}
		}
	}
}

func parseRaySpan(c *jsonscan.Cursor) raySpan {
	span := raySpan{end: []byte{}} // not nil, so that a missing end is damage
	for key := range c.Members() {
		switch string(key) {
		case "event_name":
			span.name = jsonscan.Text(c.Raw())
		case "start_time":
			span.start = c.Raw()
		case "end_time":
			span.end = c.Raw()
		case "extra_data":
			span.extra = jsonscan.Text(c.Raw())
		}
	}
	return span
}

// appendRayID writes an id as a JSON string, in hexadecimal as Ray's tools show it. The export has base64.
func appendRayID(out, id []byte) []byte {
	var room [64]byte
	if decoded, err := base64.StdEncoding.AppendDecode(room[:0], id); err == nil {
		out = append(out, '"')
		out = hex.AppendEncode(out, decoded)
		return append(out, '"')
	}
	return jsonscan.AppendString(out, string(id))
}

// emitRay makes an event of each span. It names categories and threads as "ray timeline" does.
func (r *jsonReader) emitRay(record *rayRecord) {
	node := r.names.intern(record.node).text
	thread := r.rayThread(record)
	// taskArgs is an open JSON object, which each span continues and closes.
	taskArgs := r.scratch[:0]
	taskArgs = append(taskArgs, `{"task_id":`...)
	taskArgs = appendRayID(taskArgs, record.task)
	if len(record.function) > 0 {
		taskArgs = append(taskArgs, `,"function":`...)
		taskArgs = jsonscan.AppendString(taskArgs, string(record.function))
	}
	for _, span := range record.spans {
		start, hasStart := jsonscan.Scaled(span.start, 0)
		end, hasEnd := jsonscan.Scaled(span.end, 0)
		isStateChange := span.end == nil
		if !hasStart || !hasEnd && !isStateChange {
			r.damaged(errNotAnEvent)
			continue
		}
		named := r.names.intern(span.name)
		if isStateChange {
			named = rayStateName(named)
			end = start
			r.original = Original{Phase: 'i', Category: "task_state", Process: RayProcess, Thread: "task states"}
		} else {
			r.original = Original{Phase: 'X', Category: named.text, Process: RayProcess, Thread: thread, Node: node}
		}
		args := r.appendRayExtra(taskArgs, span.extra, &named)
		// What extra_data adds is copied as it is written, and so may not be strict JSON.
		r.original.Checked = len(args) == len(taskArgs)
		args = append(args, '}')
		r.scratch = args
		r.original.Args = r.scratch
		r.original.Name = named.text
		r.event = Event{Kind: Other, Start: start, End: end, Name: named.text, NameID: named.id, Original: &r.original}
		r.emit()
	}
}

// rayThread returns a name such as "worker:0a1b".
func (r *jsonReader) rayThread(record *rayRecord) string {
	id := bytes.Trim(appendRayID(r.scratch[:0], record.worker), `"`)
	var room [96]byte
	thread := append(room[:0], record.role...)
	thread = append(thread, ':')
	thread = append(thread, id...)
	return r.names.intern(thread).text
}

// rayStateName keeps the number of a state that it does not know.
func rayStateName(number name) name {
	state, err := strconv.Atoi(number.text)
	if err != nil || state < 0 || state >= len(rayStates) {
		return number
	}
	return name{text: rayStates[state]}
}

// appendRayExtra adds the members of a span's extra_data to args. The one called
// "name" is a better name for the event, and replaces named instead.
func (r *jsonReader) appendRayExtra(args, extra []byte, named *name) []byte {
	cursor := jsonscan.Over(extra)
	for key := range cursor.Members() {
		value := cursor.Raw()
		switch {
		case string(key) == "name":
			*named = r.names.intern(jsonscan.Text(value))
		case string(key) != "task_id" && cursor.Err == nil:
			args = append(args, ',')
			args = jsonscan.AppendString(args, string(key))
			args = append(args, ':')
			args = append(args, value...)
		}
	}
	return args
}
