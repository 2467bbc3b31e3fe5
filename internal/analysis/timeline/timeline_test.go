package timeline_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func write(t *testing.T, content string) (dir string, index *timeline.Index, err error) {
	dir = t.TempDir()
	selection := archive.Selection{Files: []string{WriteFile(t, filepath.Join(dir, "in.json"), content)}}
	index, err = timeline.Write(t.Context(), selection, timeline.Options{Dir: dir, MaxSize: timeline.LeastMaxSize, Converter: &summarize.Summarizer{}})
	return dir, index, err
}

func FuzzEveryPartIsValid(f *testing.F) {
	f.Add(`[{"ph":"X","cat":"kernel","name":"k","ts":1,"dur":2,"args":{"correlation":1}},{"ph":"f","id":"a","ts":-4e15,"pid":"p"},{"ph":"C","ts":4e15,"args":{"v":NaN}}]`)
	f.Add(`{"traceEvents":[{"ph":"X","name":"` + strings.Repeat("\x01", 2000) + `","pid":"` + strings.Repeat("\x02", 500) + `","tid":"` + strings.Repeat("\x03", 500) + `","ts":1}],"baseTimeNanoseconds":4e18}`)
	f.Add(`{"event_data":{"profile_events":{"events":[{"event_name":"e","start_time":"1","end_time":"2","extra_data":"{\"a\":1}"}]},"task_id":"yA=="}}`)
	f.Fuzz(func(t *testing.T, content string) {
		dir, index, err := write(t, content)
		if errors.Is(err, timeline.ErrNothing) {
			return
		}
		Must(t, err)
		var events int64
		Must(t, EachEvent(dir, func(_ string, e TimelineEvent) {
			if e.Ph != "M" && (e.Cat != "ac2g" || e.Ph == "X" || e.Name != "ac2g") {
				events++
			}
		}))
		Equal(t, "events", [2]int64{events, index.EventsWritten}, [2]int64{index.EventsRead, index.EventsRead})
		for _, part := range index.Parts {
			Equal(t, "the part fits", part.Bytes <= timeline.LeastMaxSize, true)
		}
		overview, err := Unzip(filepath.Join(dir, timeline.OverviewFile))
		Equal(t, "the overview is valid", err == nil && json.Valid(overview), true)
	})
}

func TestStretchesOnOneRowAlwaysNest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var events []string
	for range 1000 {
		events = append(events, fmt.Sprintf(`{"ph":"X","name":"e","pid":1,"tid":1,"ts":%d,"dur":%d}`, random.IntN(2000), random.IntN(40)))
	}
	dir, _, err := write(t, "["+strings.Join(events, ",")+"]")
	Must(t, err)
	rows, count := map[int][][2]float64{}, 0
	Must(t, EachEvent(dir, func(_ string, e TimelineEvent) {
		if e.Ph != "X" {
			return
		}
		start, _ := e.Ts.Float64()
		length, _ := e.Dur.Float64()
		for _, other := range rows[e.Tid] {
			if other[0] < start && start < other[1] && other[1] < start+length {
				t.Fatalf("%v+%v overlaps %v", start, length, other)
			}
		}
		rows[e.Tid], count = append(rows[e.Tid], [2]float64{start, start + length}), count+1
	}))
	Equal(t, "events", count, 1000)
}
