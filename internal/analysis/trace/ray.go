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

// raySpan is a stretch of a task's work, or with no end a change of its state.
type raySpan struct{ name, start, end, extra []byte }

func (r *jsonReader) readRayExport() {
	var record rayRecord
	for {
		line, err := r.Line()
		if errors.Is(err, io.EOF) {
			return
		}
		if record = (rayRecord{spans: record.spans[:0]}); err == nil {
			err = record.parse(line)
		}
		if err == nil {
			r.emitRay(&record)
		} else if _, more := r.Peek(); more && errors.Is(err, jsonscan.ErrCutShort) {
			r.damaged(jsonscan.ErrMalformed)
		} else {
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
	span := raySpan{end: []byte{}}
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

// appendRayID writes an id in hexadecimal, as Ray's tools show it. The export has base64.
func appendRayID(out, id []byte) []byte {
	var room [64]byte
	if decoded, err := base64.StdEncoding.AppendDecode(room[:0], id); err == nil {
		return append(hex.AppendEncode(append(out, '"'), decoded), '"')
	}
	return jsonscan.AppendString(out, string(id))
}

// emitRay names categories and threads as "ray timeline" does.
func (r *jsonReader) emitRay(record *rayRecord) {
	var room [96]byte
	worker := append(append(room[:0], record.role...), ':')
	worker = append(worker, bytes.Trim(appendRayID(r.scratch[:0], record.worker), `"`)...)
	node, thread := r.names.intern(record.node).text, r.names.intern(worker).text
	task := appendRayID(append(r.scratch[:0], `{"task_id":`...), record.task)
	if len(record.function) > 0 {
		task = jsonscan.AppendString(append(task, `,"function":`...), string(record.function))
	}
	for _, span := range record.spans {
		start, timed := jsonscan.Scaled(span.start, 0)
		end, ended := jsonscan.Scaled(span.end, 0)
		if !timed || span.end != nil && !ended {
			r.damaged(errNotAnEvent)
			continue
		}
		named, args := r.names.intern(span.name), task
		r.original = Original{Phase: 'X', Category: named.text, Process: RayProcess, Thread: thread, Node: node}
		if span.end == nil {
			if state, err := strconv.Atoi(named.text); err == nil && state >= 0 && state < len(rayStates) {
				named = name{text: rayStates[state]}
			}
			r.original, end = Original{Phase: 'i', Category: "task_state", Process: RayProcess, Thread: "task states"}, start
		}
		extra := jsonscan.Over(span.extra)
		for key := range extra.Members() {
			switch value := extra.Raw(); {
			case string(key) == "name":
				named = r.names.intern(jsonscan.Text(value))
			case string(key) != "task_id" && extra.Err == nil:
				args = append(append(jsonscan.AppendString(append(args, ','), string(key)), ':'), value...)
			}
		}
		args = append(args, '}')
		r.scratch, r.original.Checked = args, len(args) == len(task)+1
		r.original.Name, r.original.Args = named.text, r.scratch
		r.event = Event{Kind: Other, Start: start, End: end, Name: named.text, NameID: named.id, Original: &r.original}
		r.emit()
	}
}
