package timeline_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// FuzzEveryPartIsValid leaves most checks to tryWrite, which reads each part with encoding/json.
func FuzzEveryPartIsValid(f *testing.F) {
	f.Add(list(`{"ph":"X","cat":"kernel","name":"k","ts":1,"dur":2,"args":{"correlation":1}}`,
		`{"ph":"f","id":"a","ts":-4e15,"pid":"p"}`, `{"ph":"C","ts":4e15,"args":{"v":NaN}}`))
	f.Add(fmt.Sprintf(`{"traceEvents":[{"ph":"X","name":"%s","pid":"%s","tid":"%s","ts":1}],"baseTimeNanoseconds":4e18}`,
		strings.Repeat("\x01", 2000), strings.Repeat("\x02", 500), strings.Repeat("\x03", 500)))
	f.Add(`{"event_data":{"profile_events":{"events":[` +
		`{"event_name":"e","start_time":"1","end_time":"2","extra_data":"{\"a\":1}"}]},"task_id":"yA=="}}`)
	f.Fuzz(func(t *testing.T, content string) {
		w, err := tryWrite(t, files(t, content), timeline.Options{MaxSize: timeline.LeastMaxSize})
		if errors.Is(err, timeline.ErrNothing) {
			return
		}
		Must(t, err)
		Equal(t, "events in the parts", int64(len(w.events)), w.EventsRead)
		Equal(t, "events written", w.EventsWritten, w.EventsRead)
		readEvents(t, filepath.Join(w.dir, timeline.OverviewFile))
	})
}

func TestEventsOnOneRowAlwaysNest(t *testing.T) {
	const count = 1000
	random := rand.New(rand.NewPCG(1, 1))
	var events []string
	for range count {
		events = append(events, span("any", "e", random.Int64N(2000), random.Int64N(40)))
	}
	w := write(t, files(t, list(events...)), timeline.Options{MaxSize: 4 * timeline.LeastMaxSize})
	Equal(t, "events", len(w.events), count)
	type stretch struct{ start, end float64 }
	rows := map[int][]stretch{}
	for _, e := range w.events {
		start, err := e.Ts.Float64()
		Must(t, err)
		length, err := e.Dur.Float64()
		Must(t, err)
		this := stretch{start, start + length}
		for _, earlier := range rows[e.Tid] {
			if earlier.start < this.start && this.start < earlier.end && earlier.end < this.end {
				t.Fatalf("%v overlaps %v", this, earlier)
			}
		}
		rows[e.Tid] = append(rows[e.Tid], this)
	}
}

func TestOnlyAnEventThatDoesNotNestGetsAnotherRow(t *testing.T) {
	w := write(t, files(t, list(span("any", "inner", 0, 5), span("any", "outer", 0, 10), span("any", "astride", 8, 5))), timeline.Options{})
	Equal(t, "the inner event's row", w.named(t, "inner").thread, "thread 7")
	Equal(t, "the outer event's row", w.named(t, "outer").thread, "thread 7")
	Equal(t, "the third's row", w.named(t, "astride").thread, "thread 7 (overlap 1)")
}

func TestNamesOfRows(t *testing.T) {
	const pyTorch = `{"host_name":"n1","distributedInfo":{"rank":3},"deviceProperties":[{"id":1,"name":"H100"}],"traceEvents":[
		{"ph":"M","name":"process_name","pid":9,"args":{"name":"python"}},
		{"ph":"M","name":"thread_name","pid":9,"tid":10,"args":{"name":"main"}},
		{"ph":"X","cat":"cuda_runtime","name":"call","pid":9,"tid":10,"ts":1,"dur":1},
		{"ph":"X","cat":"kernel","name":"kernel","pid":1,"tid":7,"ts":1,"dur":1},
		{"ph":"X","cat":"gpu_user_annotation","name":"annotation","pid":1,"tid":7,"ts":1,"dur":1}]}`
	const ray = `[{"ph":"X","name":"task","pid":"10.0.0.1","tid":"worker:ab","ts":1,"dur":1}]`
	w := write(t, files(t, pyTorch, ray), timeline.Options{})
	for _, c := range []struct{ event, process, thread string }{
		{"call", "n1 / rank 3 / python pid 9", "main thread 10"},
		{"kernel", "n1 / rank 3 / GPU 1 H100", "stream 7"},
		{"annotation", "n1 / rank 3 / GPU 1 H100", "annotations of stream 7"},
		{"task", "10.0.0.1", "worker:ab"},
	} {
		Equal(t, "the process of the "+c.event, w.named(t, c.event).process, c.process)
		Equal(t, "the thread of the "+c.event, w.named(t, c.event).thread, c.thread)
	}
	Equal(t, "the part's ranks", fmt.Sprint(w.Parts[0].Ranks), "[3]")
	Equal(t, "the part's nodes", fmt.Sprint(w.Parts[0].Nodes), "[n1]")
}

func TestArrowsJoinALaunchToItsOwnKernel(t *testing.T) {
	// PyTorch's own arrow is dropped, and both files use the same correlation id.
	launch := func(start int) string {
		return fmt.Sprintf(`[{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"ts":%d,"dur":1,"args":{"correlation":4}},
			{"ph":"X","cat":"kernel","name":"k","pid":0,"ts":%d,"dur":1,"args":{"correlation":4}},
			{"ph":"s","cat":"ac2g","name":"ac2g","id":4,"ts":%[1]d}]`, start, start+5)
	}
	w := write(t, files(t, launch(0), launch(10)), timeline.Options{})
	if len(w.arrows) != 4 {
		t.Fatalf("the ends of arrows are %+v, want four", w.arrows)
	}
	for i, end := range w.arrows {
		Equal(t, "the phase", end.Ph, []string{"s", "f"}[i%2])
		Equal(t, "the row", end.Tid, w.events[i].Tid)
		Equal(t, "the time", end.Ts, w.events[i].Ts)
	}
	Equal(t, "the id at the first arrow's tip", string(w.arrows[1].ID), string(w.arrows[0].ID))
	Equal(t, "the id at the second arrow's tip", string(w.arrows[3].ID), string(w.arrows[2].ID))
	Equal(t, "the arrows share an id", string(w.arrows[0].ID) == string(w.arrows[2].ID), false)
}

func TestAnInputWithoutWallClockTimeMovesToTheStart(t *testing.T) {
	anchored := `{"baseTimeNanoseconds":1800000000000000000,"traceEvents":[{"ph":"X","name":"first","ts":1.001,"dur":1}]}`
	w := write(t, files(t, anchored, list(span("any", "later", today+3, 1)), list(span("any", "moved", 500, 1))), timeline.Options{})
	Equal(t, "zero", w.Zero, 1800000000000001001)
	Equal(t, "the later event's time", w.named(t, "later").Ts, "1.999")
	Equal(t, "the moved event's time", w.named(t, "moved").Ts, "0.000")
	Equal(t, "its input is marked", w.Inputs[2].Unanchored, true)
	Contains(t, w.Clock, "moved to the start: 1 input")
}

func TestArgsAreMendedOrLeftOut(t *testing.T) {
	w := write(t, files(t, list(
		`{"ph":"i","name":"mended","ts":1,"args":{"loss":NaN}}`,
		`{"ph":"i","name":"broken","ts":2,"args":{"a" 1}}`,
		`{"ph":"i","name":"large","ts":3,"args":{"a":"`+strings.Repeat("x", 5000)+`"}}`,
	)), timeline.Options{MaxSize: timeline.LeastMaxSize})
	Equal(t, "args with NaN", string(w.named(t, "mended").Args), `{"loss":null}`)
	Equal(t, "broken args", string(w.named(t, "broken").Args), "")
	Equal(t, "their count", w.Inputs[0].Damage["an event's args are not JSON, and are left out"], 1)
	Equal(t, "args larger than a part", string(w.named(t, "large").Args), "")
	Equal(t, "their count", w.Shortened, 1)
}

func TestTheOverviewCountsOverlappingKernelsOnce(t *testing.T) {
	// The GPU is busy for the first half, and a range makes the timeline last twice as long.
	kernels := list(span("kernel", "a", 0, 1000), span("kernel", "b", 0, 500), span("user_annotation", "r", 0, 2000))
	w := write(t, files(t, kernels), timeline.Options{})
	events, _ := readEvents(t, filepath.Join(w.dir, timeline.OverviewFile))
	Equal(t, "the bar of the part", events[0].Name, w.Parts[0].File)
	var busy []string
	for _, e := range events {
		if e.Name == "busy percent" {
			busy = append(busy, string(e.Args))
		}
	}
	Equal(t, "at the start", busy[0], `{"value":100}`)
	Equal(t, "just before the middle", busy[len(busy)/2-2], `{"value":100}`)
	Equal(t, "just after the middle", busy[len(busy)/2+1], `{"value":0}`)
}

func TestARealExport(t *testing.T) {
	selection := archive.Selection{Files: []string{Capture(t, "train/healthy.sqlite")}}
	w := write(t, selection, timeline.Options{Filter: timeline.Filter{Kinds: []string{"kernel", "copy"}}})
	categories := map[string]int{}
	for _, e := range w.events {
		categories[e.Cat]++
	}
	Equal(t, "kernels", categories["kernel"], 1140)
	Equal(t, "categories", len(categories), 2)
	Contains(t, string(w.named(t, "Memcpy host to device").Args), `"correlation":`, `"bytes":`)
}
