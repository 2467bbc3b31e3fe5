package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const gzipMagic = "\x1f\x8b"

var errNoEvents = fmt.Errorf("%w: this JSON is neither the PyTorch profiler's nor Ray's", ErrNotATrace)

// eventKeys are those that an event may start with, by which one is found after damage.
var eventKeys = []string{"ph", "name", "cat", "pid", "tid", "ts", "dur", "args"}

// jsonReader reads Trace Event JSON, as PyTorch and "ray timeline" write it, and
// Ray's task export. It keeps whatever it can, and counts the rest as damage.
type jsonReader struct {
	*jsonscan.Stream
	options Options
	visit   func(*Event)
	info    Info
	names   names
	// events counts those that were read, and visited those that were wanted.
	events, visited int64
	event           Event
	original        Original
	scratch         []byte
}

func readJSON(file io.Reader, options Options, visit func(*Event)) (Info, error) {
	input := bufio.NewReaderSize(file, 64<<10)
	file = input
	if magic, _ := input.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		var err error
		if file, err = gzip.NewReader(input); err != nil {
			return Info{}, fmt.Errorf("damaged gzip: %w", err)
		}
	}
	r := jsonReader{Stream: jsonscan.NewStream(file), options: options, visit: visit, info: newInfo()}
	head := r.Ahead(4096)
	head = head[:min(len(head), 4096)]
	isTrace := false
	switch {
	case bytes.HasPrefix(head, []byte(sqlite.Magic)):
		return Info{}, errors.New("a compressed SQLite file: unpack it with gunzip first")
	case r.Accept('['):
		// The format lets a bare list go without its closing bracket.
		r.readEvents()
	case bytes.Contains(head, []byte(`"event_data"`)) && !bytes.Contains(head, []byte(`"traceEvents"`)):
		r.readRayExport()
	case r.Accept('{'):
		isTrace = r.readObject()
	}
	if isTrace || r.events > 0 {
		r.readRest(isTrace)
	}
	if err := r.Err(); err != nil {
		r.info.Damage[err.Error()] = 1
	}
	switch {
	case r.events == 0 && len(r.info.Damage) > 0:
		return r.info, fmt.Errorf("damaged JSON: %s", DescribeDamage(r.info.Damage))
	case r.events == 0 && !isTrace:
		return r.info, errNoEvents
	case r.visited == 0 && !isTrace:
		return r.info, fmt.Errorf("%w of GPU work: gpuwrap timeline can show it", ErrNotATrace)
	}
	return r.info, nil
}

// readRest reads on after what looked like the end, which a stray bracket can feign.
func (r *jsonReader) readRest(inObject bool) {
	for _, more := r.Peek(); more; _, more = r.Peek() {
		if r.Accept('[') {
			r.readEvents()
			continue
		}
		if r.damaged(errGoesOn); r.IsAt(eventKeys...) || r.Recover(eventKeys...) {
			if r.readEvents(); inObject {
				r.readObject()
			}
		}
	}
}

var errGoesOn = errors.New("there is more after the end of the JSON")

func (r *jsonReader) damaged(err error) { r.info.Damage[err.Error()]++ }

func (r *jsonReader) readObject() (hasEvents bool) {
	for !r.Accept('}') {
		raw, err := r.Value()
		key := string(jsonscan.Text(raw))
		if r.Skip(len(raw)); err == nil && !r.Accept(':') {
			err = jsonscan.ErrMalformed
		}
		if err == nil && key == "traceEvents" && r.Accept('[') {
			hasEvents = true
			r.readEvents()
			continue
		}
		if err == nil {
			raw, err = r.Value()
		}
		if err == nil {
			r.readProperty(key, raw)
			r.Skip(len(raw))
			continue
		}
		if _, more := r.Peek(); !more {
			r.info.Damage[jsonscan.ErrCutShort.Error()] = 1
			break
		}
		if r.damaged(err); !r.Recover(eventKeys...) {
			break
		}
		r.readEvents()
	}
	return hasEvents
}

func (r *jsonReader) readProperty(key string, raw []byte) {
	raw, _ = jsonscan.Strict(raw)
	switch key {
	case "baseTimeNanoseconds":
		r.info.Epoch = jsonscan.Int(raw)
	case "host_name":
		r.info.Host = string(jsonscan.Text(raw))
	case "distributedInfo":
		cursor := jsonscan.Over(raw)
		for key := range cursor.Members() {
			if rank, ok := jsonscan.Scaled(cursor.Raw(), 0); ok && rank >= 0 && string(key) == "rank" {
				r.info.Rank = new(int(rank))
			}
		}
	case "deviceProperties":
		var devices []struct {
			ID, ComputeMajor int
			Name             string
		}
		_ = json.Unmarshal(raw, &devices) // the GPUs then go unnamed
		for _, device := range devices {
			r.info.GPUs[device.ID] = GPU{Name: device.Name, Major: device.ComputeMajor}
		}
	}
}

func (r *jsonReader) readEvents() {
	for !r.Accept(']') {
		if _, more := r.Peek(); !more {
			return
		}
		raw, err := r.Value()
		if err == nil {
			err = r.readEvent(raw)
		}
		if err == nil || errors.Is(err, errNotAnEvent) {
			r.Skip(len(raw))
		} else if r.Recover(eventKeys...) && errors.Is(err, jsonscan.ErrCutShort) {
			err = jsonscan.ErrMalformed
		}
		if err != nil {
			r.damaged(err)
		}
	}
}

var errNotAnEvent = errors.New("an event has no phase or no usable time")

func (r *jsonReader) readEvent(raw []byte) error {
	var phase, name, category, process, thread, start, duration, id, args []byte
	cursor, members := jsonscan.Over(raw), 0
	for key := range cursor.Members() {
		switch members++; string(key) {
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
	from, timed := jsonscan.Scaled(start, 3)
	length, sized := jsonscan.Scaled(duration, 3)
	if len(phase) != 1 || !timed || duration != nil && !sized {
		return errNotAnEvent
	}
	named := r.names.intern(name)
	r.original = Original{
		Phase: phase[0], Name: named.text, Category: r.names.intern(category).text,
		Process: r.names.intern(process).text, Thread: r.names.intern(thread).text, ID: string(id), Args: args,
	}
	r.event = Event{Kind: Other, Start: from, End: from + length, Name: named.text, NameID: named.id, Original: &r.original}
	if phase[0] == 'X' {
		r.classify(process, thread)
	}
	r.emit()
	return nil
}

func (r *jsonReader) emit() {
	if r.events++; r.event.Kind != Other || r.options.Everything {
		r.visited++
		r.visit(&r.event)
	}
}

func (r *jsonReader) readLabel(kind, process, thread string, args []byte) {
	const maxLabels = 1 << 16
	if kind == "process_name" {
		thread = ""
	} else if kind != "thread_name" || len(r.info.Labels) >= maxLabels {
		return
	}
	cursor := jsonscan.Over(args)
	for key := range cursor.Members() {
		if string(key) == "name" {
			r.info.Labels[[2]string{process, thread}] = text.Clip(string(jsonscan.Text(cursor.Raw())), 200)
		}
	}
}

// classify recognises the PyTorch profiler's categories, old and new.
func (r *jsonReader) classify(process, thread []byte) {
	e := &r.event
	switch strings.ToLower(strings.TrimSpace(r.original.Category)) {
	case "kernel":
		e.Kind = Kernel
	case "gpu_memcpy", "memcpy":
		e.Kind, e.Pageable = Copy, strings.Contains(e.Name, "Pageable")
		e.Name, e.NameID = pyTorchDirection(e.Name), 0
	case "gpu_memset", "memset":
		e.Kind = Memset
	case "cuda_runtime", "cuda_driver", "runtime":
		e.Kind = Call
	case "user_annotation":
		e.Kind = Range
	default:
		return
	}
	// A GPU event's "pid" is its device, and its "tid" its stream.
	if e.Kind.OnGPU() {
		e.Device, e.Stream = int(jsonscan.Int(process)), int(jsonscan.Int(thread))
	} else {
		e.PID, e.TID = int(jsonscan.Int(process)), int(jsonscan.Int(thread))
	}
	cursor := jsonscan.Over(r.original.Args)
	for key := range cursor.Members() {
		switch string(key) {
		case "device":
			e.Device = int(jsonscan.Int(cursor.Raw()))
		case "stream":
			e.Stream = int(jsonscan.Int(cursor.Raw()))
		case "correlation":
			e.Correlation = jsonscan.Int(cursor.Raw())
		case "bytes":
			e.Bytes = jsonscan.Int(cursor.Raw())
		}
	}
}

func pyTorchDirection(name string) string {
	for _, known := range [][2]string{{"HtoD", HostToDevice}, {"DtoH", DeviceToHost}, {"DtoD", deviceToDevice}, {"PtoP", peerToPeer}} {
		if strings.Contains(name, known[0]) {
			return known[1]
		}
	}
	return otherCopy
}
