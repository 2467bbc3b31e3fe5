package trace

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	kernelJSON = `{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1.5,"dur":2,"args":{"device":3,"correlation":9}}`
	rayLine    = `{"event_data":{"profile_events":{"component_id":"AQI=","component_type":"worker","events":[{"end_time":"1798189136180506118",` +
		`"event_name":"task::f","extra_data":"{\"name\": \"main.f\", \"task_id\": \"c8\", \"type\": \"x\"}","start_time":"1798189136172613551"}],` +
		`"node_ip_address":"10.0.0.1"},"state_updates":{"state_ts_ns":{"8":"1798189136105372164"}},"task_id":"yA=="},"source_type":"EXPORT_TASK"}` + "\n"
)

func readText(content string) (events []string, info Info, err error) {
	info, err = readJSON(strings.NewReader(content), Options{Everything: true}, func(e *Event) {
		o := e.Original
		events = append(events, fmt.Sprintf("%c %s %d+%d %s/%s/%s %s", o.Phase, e.Name, e.Start, e.End-e.Start, o.Node, o.Process, o.Thread, o.Args))
	})
	return events, info, err
}

func TestWhatCanBeReadIsKept(t *testing.T) {
	around := func(damage string) string {
		return `{"traceEvents":[` + kernelJSON + "," + damage + "," + kernelJSON + `],"baseTimeNanoseconds":1700000000000000001}`
	}
	for name, c := range map[string]struct {
		content, damage string
		events          int
	}{
		"raw control characters": {around("{\"ph\":\"i\",\"name\":\"a\x01\nb\",\"ts\":1,\"pid\":\"text\"}"), "", 3},
		"an odd quote":           {around(`{"ph":"X","name":"say "hi","ts":1}`), "not JSON", 2},
		"a stray bracket":        {around(`{"ph":"X","name":"say "hi","args":{"a":[{"name":"n"}]}}`), "more after the end", 2},
		"garbage":                {around("\x00\xff]]garbage"), "not JSON", 2},
		"no time":                {around(`{"ph":"X","ts":null}`), "no usable time", 2},
		"too deep":               {around(`{"ph":"X","args":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}"), "limit of 200 levels", 2},
		"too large":              {around(`{"ph":"X","name":"` + strings.Repeat("x", jsonscan.MaxSize) + `"}`), "limit of 16 MiB", 2},
	} {
		events, info, err := readText(c.content)
		Must(t, err)
		Equal(t, name, fmt.Sprint(len(events), info.Epoch, len(info.Damage) > 0), fmt.Sprint(c.events, 1700000000000000001, c.damage != ""))
		Contains(t, DescribeDamage(info.Damage), c.damage)
	}
}

func TestAFileCutAnywhereGivesItsWholeEvents(t *testing.T) {
	for whole, one := range map[string]struct {
		text   string
		events int
	}{`{"traceEvents":[` + kernelJSON + "," + kernelJSON + "]}": {kernelJSON, 1}, rayLine + rayLine: {strings.TrimSpace(rayLine), 2}} {
		for size := strings.Index(whole, one.text) + len(one.text) + 2; size < len(whole)-1; size++ {
			events, info, err := readText(whole[:size])
			Must(t, err)
			Equal(t, "events", len(events), one.events*strings.Count(whole[:size], one.text))
			Equal(t, "damage", DescribeDamage(info.Damage), "the file is cut short")
		}
	}
}

func TestRayExport(t *testing.T) {
	events, _, err := readText(rayLine)
	Must(t, err)
	Equal(t, "events", strings.Join(events, "\n"), `X main.f 1798189136172613551+7892567 10.0.0.1/Ray/worker:0102 {"task_id":"c8","type":"x"}
i RUNNING 1798189136105372164+0 /Ray/task states {"task_id":"c8"}`)
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"distributedInfo":{"rank":1},"traceEvents":[` + kernelJSON + `,{"ph":"M","name":"thread_name","args":{"name":"n"}}]}`)
	f.Add("[" + kernelJSON + ",{},")
	f.Add(rayLine + rayLine)
	f.Fuzz(func(t *testing.T, content string) {
		visited := false
		_, err := readJSON(strings.NewReader(content), Options{Everything: true}, func(e *Event) {
			if visited = true; e.Original.Checked && !json.Valid(e.Original.Args) {
				t.Fatalf("args %q are called strict", e.Original.Args)
			}
		})
		Equal(t, "events came with an error", visited && err != nil, false)
	})
}

func TestOtherSpellings(t *testing.T) {
	for _, rank := range []string{"3", "3.0", `"3"`} {
		var kind Kind
		content := `{"distributedInfo":{"rank":` + rank + `},"traceEvents":[` + strings.Replace(kernelJSON, "kernel", " Memcpy", 1) + "]}"
		info, err := readJSON(strings.NewReader(content), Options{}, func(e *Event) { kind = e.Kind })
		Must(t, err)
		Equal(t, "rank and kind", fmt.Sprint(*info.Rank, kind), fmt.Sprint(3, Copy))
	}
}

func TestJoinedListsAreAllRead(t *testing.T) {
	events, _, err := readText("[" + kernelJSON + "]\n[" + kernelJSON + "]," + kernelJSON + "]")
	Must(t, err)
	Equal(t, "events", len(events), 3)
}
