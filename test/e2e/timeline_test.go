package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// timeline runs gpuwrap timeline into the directory "out". It checks the index against
// the parts, and counts the events by category.
func (u *user) timeline(flags string, inputs ...string) (counts map[string]int, index timeline.Index, p *Process) {
	u.t.Helper()
	p = u.gpuwrap("timeline -o out "+flags, inputs...).Exits(0)
	Must(u.t, safefile.ReadJSON(u.path("out/index.json"), timeline.IndexFormat, &index))
	counts = map[string]int{}
	inPart := map[string]int64{}
	named := map[string]bool{}
	Must(u.t, EachEvent(u.path("out"), func(part string, e TimelineEvent) {
		row := fmt.Sprint(part, e.Pid, " ", e.Tid)
		switch {
		case e.Ph == "M":
			named[row] = true
		case !named[row]:
			u.t.Fatalf("%s has %+v on a row with no name", part, e)
		case e.Cat == "ac2g":
			counts["arrow "+e.Ph]++
		default:
			counts[e.Cat]++
			inPart[part]++
		}
	}))
	Equal(u.t, "parts", len(inPart), len(index.Parts))
	for i, part := range index.Parts {
		content, err := Unzip(u.path("out/" + part.File))
		Must(u.t, err)
		Equal(u.t, "the events in "+part.File, inPart[part.File], part.Events)
		Equal(u.t, "the size of "+part.File, int64(len(content)), part.Bytes)
		Equal(u.t, "parts are in order", i == 0 || index.Parts[i-1].LastStartNS <= part.StartNS, true)
	}
	return counts, index, p
}

func TestEveryEventIsInExactlyOnePart(t *testing.T) {
	u := newUser(t)
	inputs := rankTraces(t)
	for _, size := range []int64{40 << 10, 200 << 20} {
		counts, index, _ := u.timeline(fmt.Sprint("--max-size ", size), inputs...)
		totals := u.report(inputs...).Totals
		Equal(t, "kernels", counts["kernel"], 4560)
		Equal(t, "calls", int64(counts["cuda_runtime"]), totals.APICalls)
		Equal(t, "ranges", int64(counts["user_annotation"]), totals.NVTXRanges)
		Equal(t, "starts of arrows", counts["arrow s"], 6624)
		Equal(t, "tips of arrows", counts["arrow f"], 6624)
		Equal(t, "events written", index.EventsWritten, index.EventsRead)
		for _, part := range index.Parts {
			Equal(t, part.File+" fits", part.Bytes <= size, true)
		}
	}
	Equal(t, "files", len(Glob(u.path("out/*"))), 3)
}

func TestClocksAndNanosecondsSurvive(t *testing.T) {
	u := newUser(t)
	const (
		pyTorch = `{"traceEvents":[{"ph":"X","cat":"kernel","name":"late","ts":7.002,"dur":0.001},
			{"ph":"X","cat":"kernel","name":"first","ts":1.001,"dur":1}],"baseTimeNanoseconds":1800000000000000000}`
		// This has raw control characters and NaN, and is cut short.
		ray = `[{"ph":"X","cat":"c","name":"ray` + "\x01" + `","pid":"","tid":"worker:1","ts":1800000000000003.004,"dur":1,
			"args":{"a":"` + "\t" + `","b":NaN}},{"ph"`
		noWallClock = `[{"ph":"X","cat":"c","name":"unanchored","ts":500,"dur":1}]`
	)
	_, index, p := u.timeline("",
		WriteFile(t, u.path("a.json"), pyTorch), WriteFile(t, u.path("b.json"), ray),
		WriteFile(t, u.path("c.json"), noWallClock), WriteFile(t, u.path("notes.txt"), "hello"))
	events := map[string]TimelineEvent{}
	Must(t, EachEvent(u.path("out"), func(_ string, e TimelineEvent) {
		if e.Ph == "X" {
			events[e.Name] = e
		}
	}))
	Equal(t, "events", len(events), 4)
	for _, c := range []struct {
		name          string
		start, length json.Number
	}{
		{"first", "0.000", "1.000"},
		{"late", "6.001", "0.001"},
		{"ray\x01", "2.003", "1.000"},
		{"unanchored", "0.000", "1.000"},
	} {
		Equal(t, "the start of "+c.name, events[c.name].Ts, c.start)
		Equal(t, "the length of "+c.name, events[c.name].Dur, c.length)
	}
	Equal(t, "zero", index.Zero, 1800000000000001001)
	Contains(t, p.Err.String(), "b.json: kept 1 event; damage: the file is cut short", "notes.txt: not a trace")
	Contains(t, index.Clock, "own node's wall clock", "moved to the start: 1 input")
}

func TestFiltersAndTheReportsCommand(t *testing.T) {
	u := newUser(t)
	inputs := rankTraces(t)
	counts, index, _ := u.timeline("--ranks 2 --kinds nvtx --min-duration 100ms --from 0 --to 1:00", inputs...)
	Equal(t, "long ranges", counts["user_annotation"], 24)
	Equal(t, "categories", len(counts), 1)
	Equal(t, "ranks", fmt.Sprint(index.Parts[0].Ranks), "[2]")
	for flags, want := range map[string]string{
		"--kinds kernle":    "did you mean kernel?",
		"--max-size 200":    "at least 4.00 KiB",
		"--from 2s --to 1s": "later than",
		"--ranks x":         "--ranks",
	} {
		Contains(t, u.gpuwrap("timeline -o out "+flags, inputs...).Exits(125).Err.String(), want)
	}
	u.shell(u.report(inputs...).Findings[0].Show).Exits(0)
	seen := map[string]int{}
	Must(t, EachEvent(u.path("timeline"), func(_ string, e TimelineEvent) { seen[e.Name]++ }))
	Equal(t, "it shows a few of the 24 waits", seen["all_reduce"] >= 2 && seen["all_reduce"] <= 8, true)
}

func TestACutExportGivesWhatItHolds(t *testing.T) {
	u := newUser(t)
	whole := Content(t, Capture(t, "train/healthy.sqlite"))
	counts, _, p := u.timeline("", WriteFile(t, u.path("cut.sqlite"), whole[:len(whole)*7/10]))
	Equal(t, "some calls are kept", counts["cuda_runtime"] > 100, true)
	Contains(t, p.Err.String(), "cut.sqlite: kept", "a page of the database is missing")
}

func TestAJobsTimelineHasItsUsage(t *testing.T) {
	u := newTracingUser(t).withGPU(Hopper)
	u.gpuwrap("-- probe ranges 5 sleep 1200").Exits(0)
	counts, _, _ := u.timeline("")
	Equal(t, "ranges", counts["user_annotation"], 5)
	Equal(t, "there are counters", counts["usage"] > 10, true)
}

func TestAFailedTimelineLeavesTheOldOne(t *testing.T) {
	u := newUser(t)
	healthy := Capture(t, "train/healthy.sqlite")
	u.timeline("--kinds nvtx", healthy)
	listing := func() string { return fmt.Sprint(Glob(u.path("out/*")), Content(t, u.path("out/index.json"))) }
	before := listing()
	Contains(t, u.shell("trap '' XFSZ; ulimit -f 20; gpuwrap timeline -o out "+healthy).Exits(1).Err.String(), "file too large")
	Contains(t, u.gpuwrap("timeline -o out out/part-00000.json.gz").Exits(1).Err.String(), "would be overwritten")
	WriteFile(t, u.path("spark/part-00007-abc.json.gz"), "theirs")
	Contains(t, u.gpuwrap("timeline -o spark", healthy).Exits(1).Err.String(), "part-00007-abc.json.gz is not of an earlier timeline")
	longWork := append([]string{"timeline", "-o", "out"}, slices.Repeat([]string{healthy}, 5000)...)
	p, keyboard := StartOnTerminal(t, u.command("gpuwrap", longWork...))
	p.Await("gpuwrap: reading, ")
	fmt.Fprint(keyboard, "\x03")
	p.Exits(1).Await("interrupted")
	Equal(t, "the directory", listing(), before)
}

// This loads a part with the unchanged engine of the trace viewer in Chromium's DevTools.
func TestARealViewerLoadsAPart(t *testing.T) {
	u := newUser(t)
	counts, _, _ := u.timeline("", Capture(t, "train/healthy.sqlite"))
	part, err := Unzip(u.path("out/part-00000.json.gz"))
	Must(t, err)
	quoted, _ := json.Marshal(string(part))
	b := OpenBrowser(t, "devtools://devtools/bundled/inspector.html")
	loaded := b.Eval(`(async () => {
		const Trace = await import('./models/trace/trace.js'), model = Trace.TraceModel.Model.createWithAllHandlers();
		await model.parse(JSON.parse(` + string(quoted) + `).traceEvents);
		const parsed = model.parsedTrace(), data = parsed.data ?? parsed, rows = [];
		for (const process of data.Renderer.processes.values())
			for (const thread of process.threads.values())
				rows.push(thread.name + ': ' + thread.entries.filter(e => e.cat == 'kernel').length);
		return rows.join(', ') })()`)
	Contains(t, loaded, fmt.Sprint("stream 7: ", counts["kernel"]))
}
