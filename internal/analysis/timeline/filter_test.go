package timeline_test

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestFilters(t *testing.T) {
	selection := files(t,
		list(span("kernel", "early", today, 10), span("user_annotation", "long", today+5, 100)),
		list(span("kernel", "late", today+50, 10), `{"ph":"i","name":"instant","ts":1800000000000070}`))
	for _, c := range []struct {
		name   string
		filter timeline.Filter
		want   string
	}{
		{"none", timeline.Filter{}, "early, long, late, instant"},
		{"from keeps what is still under way", timeline.Filter{From: &timeline.Moment{NS: 20_000}}, "long, late, instant"},
		{"to, in Unix time", timeline.Filter{To: &timeline.Moment{NS: 1000 * (today + 20), Absolute: true}}, "early, long"},
		{"ranks", timeline.Filter{Ranks: []int{1}}, "late, instant"},
		{"kinds", timeline.Filter{Kinds: []string{"nvtx", "other"}}, "long, instant"},
		{"a least length spares what has none", timeline.Filter{MinLength: 11_000}, "long, instant"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := write(t, selection, timeline.Options{Filter: c.filter})
			Equal(t, "the events", w.names(), c.want)
			Equal(t, "events read", w.EventsRead, 4)
			Equal(t, "events written", w.EventsWritten, int64(len(w.events)))
		})
	}
}

func TestParseMoment(t *testing.T) {
	for words, want := range map[string]timeline.Moment{
		"1:30":                  {NS: 90e9},
		"@1800000000.000000001": {NS: 1800000000000000001, Absolute: true},
	} {
		got, err := timeline.ParseMoment(words)
		Must(t, err)
		Equal(t, words, *got, want)
	}
	for words, want := range map[string]string{"@noon": "seconds since 1970", "noon": "is not a duration"} {
		_, err := timeline.ParseMoment(words)
		Fails(t, err, want)
	}
}

func TestParseKinds(t *testing.T) {
	kinds, err := timeline.ParseKinds("Kernel, gpu_memcpy,ray")
	Must(t, err)
	Equal(t, "the kinds", strings.Join(kinds, ","), "kernel,copy,ray")
	for words, want := range map[string]string{"kernle": "did you mean kernel?", "zzz": "the kinds are kernel, graph"} {
		_, err := timeline.ParseKinds(words)
		Fails(t, err, want)
	}
}

func TestCheckOfOptions(t *testing.T) {
	between := func(from, to timeline.Moment) timeline.Options {
		return timeline.Options{Dir: "out", MaxSize: timeline.LeastMaxSize, Filter: timeline.Filter{From: &from, To: &to}}
	}
	Fails(t, timeline.Options{MaxSize: timeline.DefaultMaxSize}.Check(), "name the directory")
	Fails(t, timeline.Options{Dir: "out", MaxSize: 200}.Check(), "at least 4.00 KiB")
	Fails(t, between(timeline.Moment{NS: 2}, timeline.Moment{NS: 1}).Check(), "--from is later than --to")
	Equal(t, "a single moment", between(timeline.Moment{NS: 1}, timeline.Moment{NS: 1}).Check(), nil)
	Equal(t, "times on two clocks", between(timeline.Moment{NS: 2, Absolute: true}, timeline.Moment{NS: 1}).Check(), nil)
}
