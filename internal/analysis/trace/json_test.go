package trace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	kernelJSON = `{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1.5,"dur":2,"args":{"device":3,"correlation":9}}`
	// rayLine has one span and one change of state.
	rayLine = `{"event_data":{"profile_events":{"component_id":"AQI=","component_type":"worker","events":[` +
		`{"end_time":"1798189136180506118","event_name":"task::f","start_time":"1798189136172613551",` +
		`"extra_data":"{\"name\": \"main.f\", \"task_id\": \"c8\", \"type\": \"x\"}"}],"node_ip_address":"10.0.0.1"},` +
		`"state_updates":{"state_ts_ns":{"8":"1798189136105372164"}},"task_id":"yA=="},"source_type":"EXPORT_TASK"}` + "\n"
)

// collector keeps copies of the events that it is shown.
type collector struct{ events []Event }

func (c *collector) visit(e *Event) {
	kept := *e
	if e.Original != nil {
		kept.Original = new(*e.Original)
		kept.Original.Args = bytes.Clone(e.Original.Args)
	}
	c.events = append(c.events, kept)
}

func readText(content string) ([]Event, Info, error) {
	var c collector
	info, err := readJSON(strings.NewReader(content), Options{Everything: true}, c.visit)
	return c.events, info, err
}

// plain leaves out what depends on how an event was read.
func plain(e Event) Event {
	e.NameID = 0
	e.Original = nil
	return e
}

func TestWhatCanBeReadIsKept(t *testing.T) {
	for _, c := range []struct {
		name, middle, damage string
		events               int
	}{
		{"raw control characters", "{\"ph\":\"i\",\"name\":\"a\x01\nb\",\"ts\":1,\"pid\":\"text\"}", "", 3},
		{"an empty object", "{}", "", 2},
		{"an odd quote", `{"ph":"X","name":"say "hi","ts":1}`, "not JSON", 2},
		{"a stray bracket", `{"ph":"X","name":"say "hi","args":{"a":[{"name":"n"}]}}`, "more after the end", 2},
		{"garbage", "\x00\xff]]garbage", "not JSON", 2},
		{"no time", `{"ph":"X","ts":null}`, "no usable time", 2},
		{"too deep", `{"ph":"X","args":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}", "limit of 200 levels", 2},
		{"too large", `{"ph":"X","name":"` + strings.Repeat("x", jsonscan.MaxSize) + `"}`, "limit of 16 MiB", 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			list := kernelJSON + "," + c.middle + "," + kernelJSON
			events, info, err := readText(`{"traceEvents":[` + list + `],"baseTimeNanoseconds":1700000000000000001}`)
			Must(t, err)
			Equal(t, "events", len(events), c.events)
			Equal(t, "the epoch, which follows the damage", info.Epoch, 1700000000000000001)
			Equal(t, "there is damage", len(info.Damage) > 0, c.damage != "")
			Contains(t, DescribeDamage(info.Damage), c.damage)
		})
	}
}

func TestAFileCutAnywhereGivesItsWholeEvents(t *testing.T) {
	for _, c := range []struct {
		name, whole, record string
		eventsInRecord      int
	}{
		{"PyTorch", `{"traceEvents":[` + kernelJSON + "," + kernelJSON + "]}", kernelJSON, 1},
		{"Ray", rayLine + rayLine, strings.TrimSpace(rayLine), 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			inSecondRecord := strings.LastIndex(c.whole, c.record) + 1
			for size := inSecondRecord; size < len(c.whole)-1; size++ {
				cut := c.whole[:size]
				events, info, err := readText(cut)
				Must(t, err)
				Equal(t, "events", len(events), c.eventsInRecord*strings.Count(cut, c.record))
				Equal(t, "damage", DescribeDamage(info.Damage), "the file is cut short")
			}
		})
	}
}

func TestRayExport(t *testing.T) {
	events, _, err := readText(rayLine)
	Must(t, err)
	if len(events) != 2 {
		t.Fatalf("%d events, want a span and a change of state", len(events))
	}
	span := events[0]
	Equal(t, "the span", plain(span), Event{Kind: Other, Name: "main.f", Start: 1798189136172613551, End: 1798189136180506118})
	Equal(t, "its phase", span.Original.Phase, 'X')
	Equal(t, "its category", span.Original.Category, "task::f")
	Equal(t, "its node", span.Original.Node, "10.0.0.1")
	Equal(t, "its process", span.Original.Process, RayProcess)
	Equal(t, "its thread", span.Original.Thread, "worker:0102")
	Equal(t, "its args", string(span.Original.Args), `{"task_id":"c8","type":"x"}`)
	state := events[1]
	Equal(t, "the state", plain(state), Event{Kind: Other, Name: "RUNNING", Start: 1798189136105372164, End: 1798189136105372164})
	Equal(t, "its phase", state.Original.Phase, 'i')
	Equal(t, "its thread", state.Original.Thread, "task states")
	Equal(t, "its args", string(state.Original.Args), `{"task_id":"c8"}`)
}

func TestADamagedLineOfRaysCostsOnlyItself(t *testing.T) {
	events, info, err := readText(rayLine + rayLine[:50] + "\nnot JSON\n" + rayLine)
	Must(t, err)
	Equal(t, "events", len(events), 4)
	Equal(t, "damage", DescribeDamage(info.Damage), "a value is not JSON (2 times)")
}

func TestPyTorchsCategories(t *testing.T) {
	for _, c := range []struct {
		category, name, args string
		want                 Event
	}{
		{"kernel", "k", `{"device":3,"stream":8,"correlation":9}`, Event{Kind: Kernel, Name: "k", Device: 3, Stream: 8, Correlation: 9}},
		{"Kernel", "k", `{}`, Event{Kind: Kernel, Name: "k", Device: 5, Stream: 7}},
		{
			"gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", `{"bytes":64}`,
			Event{Kind: Copy, Name: HostToDevice, Device: 5, Stream: 7, Bytes: 64, Pageable: true},
		},
		{" Memcpy", "Memcpy DtoH (Device -> Pinned)", `{}`, Event{Kind: Copy, Name: DeviceToHost, Device: 5, Stream: 7}},
		{"gpu_memset", "Memset", `{}`, Event{Kind: Memset, Name: "Memset", Device: 5, Stream: 7}},
		{"cuda_runtime", "cudaFree", `{"correlation":9}`, Event{Kind: Call, Name: "cudaFree", PID: 5, TID: 7, Correlation: 9}},
		{"user_annotation", "step", `{}`, Event{Kind: Range, Name: "step", PID: 5, TID: 7}},
		{"cpu_op", "aten::add", `{}`, Event{Kind: Other, Name: "aten::add"}},
	} {
		t.Run(c.category, func(t *testing.T) {
			const format = `[{"ph":"X","cat":%q,"name":%q,"pid":5,"tid":7,"ts":1.5,"dur":2,"args":%s}]`
			events, _, err := readText(fmt.Sprintf(format, c.category, c.name, c.args))
			Must(t, err)
			c.want.Start = 1500
			c.want.End = 3500
			Equal(t, "the event", plain(events[0]), c.want)
		})
	}
}

func TestWhatPyTorchSaysBesideItsEvents(t *testing.T) {
	_, info, err := readText(`{"host_name":"n1","deviceProperties":[{"id":3,"name":"H100","computeMajor":9}],"traceEvents":[
		{"ph":"M","name":"process_name","pid":5,"tid":0,"args":{"name":"python"}},
		{"ph":"M","name":"thread_name","pid":5,"tid":7,"args":{"name":"main"}},
		{"ph":"M","name":"process_labels","pid":5,"args":{"name":"ignored"}}]}`)
	Must(t, err)
	Equal(t, "the host", info.Host, "n1")
	Equal(t, "the GPU", info.GPUs[3].Name, "H100")
	Equal(t, "its generation", info.GPUs[3].Major, 9)
	Equal(t, "the process", info.Labels[[2]string{"5", ""}], "python")
	Equal(t, "the thread", info.Labels[[2]string{"5", "7"}], "main")
	Equal(t, "the rank", info.Rank, nil)
}

func TestSpellingsOfARank(t *testing.T) {
	for _, rank := range []string{"3", "3.0", `"3"`} {
		_, info, err := readText(`{"distributedInfo":{"world_size":8,"rank":` + rank + `},"traceEvents":[]}`)
		Must(t, err)
		Equal(t, rank, *info.Rank, 3)
	}
}

func TestJoinedListsAreAllRead(t *testing.T) {
	events, _, err := readText("[" + kernelJSON + "]\n[" + kernelJSON + "]," + kernelJSON + "]")
	Must(t, err)
	Equal(t, "events", len(events), 3)
}

// checkAgainstStandardLibrary takes encoding/json as the oracle for a sound list: each
// complete event in it must be read, with its name.
func checkAgainstStandardLibrary(t *testing.T, content string, events []Event) {
	var list []map[string]any
	// The reader compares keys as they are written, and has a limit on depth.
	isPlain := utf8.ValidString(content) && !strings.Contains(content, `\u`) && len(content) <= 2*jsonscan.MaxDepth
	if !isPlain || json.Unmarshal([]byte(content), &list) != nil {
		return
	}
	unmatched := events
	for _, item := range list {
		name, hasName := item["name"].(string)
		start, hasStart := item["ts"].(float64)
		length, hasLength := item["dur"].(float64)
		if item["ph"] != "X" || !hasName || !hasStart || !hasLength || math.Abs(start)+math.Abs(length) > 1e9 {
			continue
		}
		at := slices.IndexFunc(unmatched, func(e Event) bool {
			return e.Original.Name == name && math.Abs(float64(e.Start)-1000*start) <= 1
		})
		if at < 0 {
			t.Fatalf("%v was not read from %q", item, content)
		}
		unmatched = unmatched[at+1:]
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"distributedInfo":{"rank":1},"traceEvents":[` + kernelJSON + `,{"ph":"M","name":"thread_name","args":{"name":"n"}}]}`)
	f.Add("[" + kernelJSON + ",{},")
	f.Add("[" + kernelJSON + `,{"ph":"X","name":"a\"b","ts":-2e3,"dur":0}]`)
	f.Add(rayLine + rayLine)
	f.Fuzz(func(t *testing.T, content string) {
		events, _, err := readText(content)
		if len(events) > 0 {
			Must(t, err)
		}
		for _, e := range events {
			if e.Original.Checked && !json.Valid(e.Original.Args) {
				t.Fatalf("args %q are called strict", e.Original.Args)
			}
		}
		checkAgainstStandardLibrary(t, content, events)
	})
}
