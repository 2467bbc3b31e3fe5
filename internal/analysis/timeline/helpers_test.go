package timeline_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// event is an event of the output, as the standard library reads it.
type event struct {
	Ph, Cat, Name string
	Pid, Tid      int
	Ts, Dur       json.Number
	ID            json.RawMessage
	Args          json.RawMessage
	// process and thread are the names of its row.
	process, thread string
}

func (e event) isArrow() bool { return e.Cat == "ac2g" && e.Ph != "X" }

// readEvents reads a part or the overview. It fails unless the file is strict JSON
// that names each event's process. It leaves out the events that only give names.
func readEvents(t *testing.T, path string) (events []event, size int64) {
	t.Helper()
	unzipped, err := gzip.NewReader(strings.NewReader(Content(t, path)))
	Must(t, err)
	content, err := io.ReadAll(unzipped)
	Must(t, err)
	Equal(t, path+" is UTF-8", utf8.Valid(content), true)
	var file struct{ TraceEvents []event }
	Must(t, json.Unmarshal(content, &file))
	processes := map[int]string{}
	threads := map[int]string{}
	for _, e := range file.TraceEvents {
		if e.Ph != "M" {
			e.process = processes[e.Pid]
			e.thread = threads[e.Tid]
			Equal(t, "an event's process has a name", e.process != "", true)
			events = append(events, e)
			continue
		}
		var args struct{ Name string }
		Must(t, json.Unmarshal(e.Args, &args))
		switch e.Name {
		case "process_name":
			processes[e.Pid] = args.Name
		case "thread_name":
			threads[e.Tid] = args.Name
		}
	}
	return events, int64(len(content))
}

// written is a timeline, read back.
type written struct {
	*timeline.Index
	dir            string
	events, arrows []event
}

func (w written) names() string {
	var names []string
	for _, e := range w.events {
		names = append(names, e.Name)
	}
	return strings.Join(names, ", ")
}

func (w written) named(t *testing.T, name string) event {
	t.Helper()
	for _, e := range w.events {
		if e.Name == name {
			return e
		}
	}
	t.Fatalf("there is no event %q among %s", name, w.names())
	return event{}
}

// tryWrite fills in the options that are not set.
func tryWrite(t *testing.T, selection archive.Selection, options timeline.Options) (written, error) {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	if options.MaxSize == 0 {
		options.MaxSize = timeline.DefaultMaxSize
	}
	options.Converter = &summarize.Summarizer{}
	index, err := timeline.Write(t.Context(), selection, options)
	w := written{Index: index, dir: options.Dir}
	if err != nil {
		return w, err
	}
	for _, part := range index.Parts {
		events, size := readEvents(t, filepath.Join(w.dir, part.File))
		Equal(t, "the size of "+part.File, size, part.Bytes)
		Equal(t, part.File+" fits", size <= options.MaxSize, true)
		before := len(w.events)
		for _, e := range events {
			if e.isArrow() {
				w.arrows = append(w.arrows, e)
			} else {
				w.events = append(w.events, e)
			}
		}
		Equal(t, "the events in "+part.File, int64(len(w.events)-before), part.Events)
	}
	return w, nil
}

func write(t *testing.T, selection archive.Selection, options timeline.Options) written {
	t.Helper()
	w, err := tryWrite(t, selection, options)
	Must(t, err)
	return w
}

// files selects loose files with these contents. Their ranks are their positions.
func files(t *testing.T, contents ...string) archive.Selection {
	var selection archive.Selection
	dir := t.TempDir()
	for i, content := range contents {
		selection.Files = append(selection.Files, WriteFile(t, fmt.Sprintf("%s/%d.json", dir, i), content))
	}
	return selection
}

func list(events ...string) string { return "[" + strings.Join(events, ",") + "]" }

// span is a complete event of process 1 and thread 7. Its times are in microseconds.
func span(category, name string, start, length int64) string {
	return fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":1,"tid":7,"ts":%d,"dur":%d}`, category, name, start, length)
}

// today is a wall-clock time in microseconds.
const today = 1_800_000_000_000_000
