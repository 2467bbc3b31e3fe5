package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxExcerpts keeps the page within a few MB.
const maxExcerpts = 6

// kindColours has the colours of the kinds of span that are no category of the account.
var kindColours = map[string]string{
	kernels.GEMM.Key(): "#2e8b57", kernels.Convolution.Key(): "#5aa469", kernels.Attention.Key(): "#1f7a7a",
	kernels.Elementwise.Key(): "#9acd68", kernels.Reduction.Key(): "#c2c45a", kernels.Layout.Key(): "#7fbfa8",
	kernels.Optimizer.Key(): "#6b8e23", kernels.Communication.Key(): "#3b78c4", kernels.Other.Key(): "#6fa287",
	measure.SpanRange: "#b9cbe4", measure.SpanOperator: "#d5d0e8", measure.SpanCall: "#c3c9d0", measure.SpanFrame: "#f6b26b",
}

// evidence gathers the excerpts that a page shows. Several findings may share one.
type evidence struct {
	// Excerpts and Kinds are what evidence.js reads.
	Excerpts []measure.Excerpt    `json:"excerpts"`
	Kinds    map[string]kindStyle `json:"kinds"`
	read     map[*findings.Worker][]measure.Excerpt
	places   map[excerptKey]int
}

type kindStyle struct {
	Colour string `json:"colour"`
	Label  string `json:"label"`
}

type excerptKey struct {
	worker    *findings.Worker
	isTypical bool
}

// evidenceView is one zoomable view. Parts is JSON: each worker's title, its place in Excerpts, and where its times begin in the view.
type evidenceView struct {
	Caption, Parts string
}

type viewPart struct {
	Title   string `json:"title"`
	Excerpt int    `json:"excerpt"`
	Offset  int64  `json:"offset"`
}

func newEvidence() *evidence {
	e := &evidence{Kinds: map[string]kindStyle{}, read: map[*findings.Worker][]measure.Excerpt{}, places: map[excerptKey]int{}}
	for _, part := range report.Parts {
		for _, category := range part.Categories {
			e.Kinds[category.Key()] = kindStyle{colourOf(part), part.Label}
		}
	}
	for kind, colour := range kindColours {
		e.Kinds[kind] = kindStyle{colour, kernels.Label(kind)}
	}
	return e
}

// viewOf returns nil if the first worker has no excerpt, as in an archive from before they were kept.
func (e *evidence) viewOf(focus findings.Focus) *evidenceView {
	if len(focus.Workers) == 0 {
		return nil
	}
	// Ranks are set side by side only in their typical steps, as those are from about the same time.
	isTypical := len(focus.Workers) > 1 || e.typicalShows(focus.Workers[0], focus.Category)
	var parts []viewPart
	var origin int64
	caption := "The steps around the longest spell"
	switch hasSteps := focus.Workers[0].Steps != nil; {
	case isTypical && hasSteps:
		caption = "Typical steps"
	case isTypical:
		caption = "The middle of the trace, in which no steps were found"
	case !hasSteps:
		caption = "The time around the longest spell"
	}
	for _, w := range focus.Workers {
		place, found := e.placeOf(excerptKey{w, isTypical})
		if !found {
			break
		}
		excerpt := &e.Excerpts[place]
		origin = cmp.Or(origin, w.Epoch+excerpt.Start)
		offset := w.Epoch + excerpt.Start - origin
		if max(offset, -offset) > excerpt.End-excerpt.Start {
			offset = 0
			caption += ", each rank from its own start"
		}
		parts = append(parts, viewPart{fmt.Sprintf("rank %d, GPU %d", w.Rank, w.Device), place, offset})
	}
	if len(parts) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(parts) // It holds only strings and integers.
	return &evidenceView{caption, string(encoded)}
}

func (e *evidence) find(key excerptKey) *measure.Excerpt {
	w := key.worker
	if _, wasRead := e.read[w]; !wasRead && w.Excerpts != nil {
		e.read[w] = w.Excerpts()
	}
	at := slices.IndexFunc(e.read[w], func(x measure.Excerpt) bool {
		return x.PID == w.PID && x.Device == w.Device && x.IsTypical == key.isTypical
	})
	if at < 0 {
		return nil
	}
	return &e.read[w][at]
}

// typicalShows is false for idleness that comes only now and then, and that the other excerpt has.
func (e *evidence) typicalShows(w *findings.Worker, category measure.Category) bool {
	typical := e.find(excerptKey{w, true})
	worst := e.find(excerptKey{w, false})
	if typical == nil || worst == nil || worst.Idle[category] == 0 {
		return true
	}
	share := float64(w.Steady.Times[category]) / float64(max(w.Steady.Times.Sum(), 1))
	return float64(typical.Idle[category]) >= share/2*float64(typical.End-typical.Start)
}

func (e *evidence) placeOf(key excerptKey) (place int, found bool) {
	if place, known := e.places[key]; known {
		return place, true
	}
	excerpt := e.find(key)
	if excerpt == nil || len(e.Excerpts) >= maxExcerpts {
		return 0, false
	}
	for i, name := range excerpt.Names {
		excerpt.Names[i] = text.Printable(text.Clip(name, 200))
	}
	e.places[key] = len(e.Excerpts)
	e.Excerpts = append(e.Excerpts, *excerpt)
	return e.places[key], true
}

// data is "" if there is nothing to show.
func (e *evidence) data() string {
	if len(e.Excerpts) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(e) // It holds only strings and integers.
	return string(encoded)
}

// typicalFocus is for a page on which no finding has a view.
func typicalFocus(r *report.Report) findings.Focus {
	if len(r.Workers) == 0 {
		return findings.Focus{}
	}
	busiest := slices.MaxFunc(r.Workers, func(a, b *findings.Worker) int { return cmp.Compare(a.KernelNS, b.KernelNS) })
	return findings.Focus{Workers: []*findings.Worker{busiest}, Category: measure.Compute}
}
