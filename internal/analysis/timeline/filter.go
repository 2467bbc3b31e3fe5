package timeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Filter chooses events. Its zero value keeps all.
type Filter struct {
	// From and To keep what overlaps the time between them.
	From, To *Moment
	Ranks    []int
	Kinds    []string
	// MinLength, in nanoseconds, applies to the events that have one.
	MinLength int64
}

// Moment is a time in nanoseconds: Unix time if it is Absolute, and else since the timeline's start.
type Moment struct {
	NS       int64
	Absolute bool
}

// ParseMoment reads a duration, or @ and Unix seconds.
func ParseMoment(words string) (*Moment, error) {
	if seconds, absolute := strings.CutPrefix(strings.TrimSpace(words), "@"); absolute {
		if ns, ok := jsonscan.Scaled([]byte(seconds), 9); ok {
			return &Moment{ns, true}, nil
		}
		return nil, fmt.Errorf("%q is not @ and a number of seconds since 1970", words)
	}
	since, err := units.ParseDuration(words)
	return &Moment{NS: int64(since)}, err
}

// since counts from zero, the timeline's start. A nil Moment gives otherwise.
func (m *Moment) since(zero, otherwise int64) int64 {
	switch {
	case m == nil:
		return otherwise
	case m.Absolute:
		return m.NS - zero
	}
	return m.NS
}

// Kinds lists the kinds of event. The first are in the order of trace.Kind.
func Kinds() []string {
	return []string{"kernel", "graph", "copy", "memset", "cuda", "nvtx", "mpi", "ray", usageCategory, stacksCategory, "other"}
}

// ParseKinds reads a list of Kinds. It also takes the categories that the events are written with.
func ParseKinds(list string) (kinds []string, err error) {
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		word = strings.TrimSpace(word)
		if at := slices.Index(categories[:], word); at >= 0 {
			word = Kinds()[at]
		}
		if !slices.Contains(Kinds(), word) {
			if near := text.Nearest(word, Kinds()); near != "" {
				return nil, fmt.Errorf("unknown kind %q; did you mean %s?", word, near)
			}
			return nil, fmt.Errorf("unknown kind %q; the kinds are %s", word, strings.Join(Kinds(), ", "))
		}
		kinds = append(kinds, word)
	}
	return kinds, nil
}

// kindOf returns one of Kinds.
func kindOf(event *trace.Event) string {
	switch original := event.Original; {
	case event.Kind != trace.Other:
		return Kinds()[event.Kind]
	case original.Process == trace.RayProcess || isRayThread(original.Thread):
		return "ray"
	case original.Category == usageCategory || original.Category == stacksCategory:
		return original.Category
	case original.Category == trace.MarkCategory:
		return "nvtx"
	}
	return "other"
}

func (f Filter) wantsKind(kind string) bool { return f.Kinds == nil || slices.Contains(f.Kinds, kind) }

func (f Filter) wantsRank(rank int) bool { return f.Ranks == nil || slices.Contains(f.Ranks, rank) }
