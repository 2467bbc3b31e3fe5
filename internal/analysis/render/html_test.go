package render

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"image/color"
	"image/png"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// markup would close any element or attribute, plant one of its own, and clear a terminal.
const markup = "\"'></td></title></style><planted onload=x>\x1b[2J\u202e"

func asHTML(t *testing.T, r *report.Report) string {
	t.Helper()
	var out strings.Builder
	Must(t, HTML(&out, r))
	return out.String()
}

// sampledRun has a usage series of one GPU, with a gap in the middle.
func sampledRun(t *testing.T, gpu string) archive.Run {
	t.Helper()
	run := madeup.Run(0)
	run.Dir = t.TempDir()
	var journal series.Journal
	for _, elapsed := range []time.Duration{0, time.Second, 3 * time.Second} {
		at := madeup.Start.Add(elapsed)
		journal.Add(gpu, at, at.Add(time.Second), map[job.Metric]float64{job.Utilization: 50})
		journal.Add(series.Task, at, at.Add(time.Second), map[job.Metric]float64{job.CPUCores: 4})
	}
	Must(t, journal.Flush(filepath.Join(run.Dir, job.SeriesFile), &series.Copy{}))
	run.GPUUsage[0].LoadProfile = job.Profile{Start: madeup.Start.UnixNano(), Width: 1e9, Percent: []byte{100, job.NotKnown}}
	return run
}

// plant puts markup in every exported string that can be reached from a value, and returns how many there are.
func plant(value reflect.Value) (count int) {
	switch value.Kind() {
	case reflect.String:
		if value.CanSet() {
			value.SetString(markup)
			count++
		}
	case reflect.Pointer:
		count += plant(value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			count += plant(value.Index(i))
		}
	case reflect.Struct:
		for i := range value.NumField() {
			count += plant(value.Field(i))
		}
	default:
	}
	return count
}

// fullReport fills every part of the page.
func fullReport(t *testing.T, name string) *report.Report {
	t.Helper()
	run := sampledRun(t, name)
	run.Ray = &job.Ray{}
	run.GPUUsage[0].Unknown = map[job.Metric]string{job.Power: name}
	r := madeup.Source(func(task, _ int) (*measure.Summary, error) {
		if task > 0 {
			return nil, errors.New(name)
		}
		summary := madeup.Starved()
		summary.CopyKinds = []measure.Tally{{Name: name, Count: 1, TotalNS: 1, Bytes: 1}}
		summary.TopRanges = []measure.Tally{{Name: name, Count: 1}}
		return summary, nil
	}).Report(run, madeup.Run(1))
	r.Problems = []string{name}
	return r
}

func TestNoFieldOfAReportBecomesMarkupOrAControlSequence(t *testing.T) {
	r := fullReport(t, markup)
	seriesDir := r.Runs[0].Dir
	if count := plant(reflect.ValueOf(r)); count < 100 {
		t.Fatalf("only %d strings were reached", count)
	}
	r.Runs[0].Dir = seriesDir

	content := asHTML(t, r)
	Contains(t, content, `&lt;planted onload=x&gt;\x1b[2J\u202e`, "<svg", "<img", "What is missing")
	for _, raw := range []string{"<planted", `"'>`, "\x1b", "\u202e"} {
		Equal(t, fmt.Sprintf("the page has %q", raw), strings.Contains(content, raw), false)
	}
	Equal(t, "the text has a control character", strings.ContainsAny(asText(t, r, false), "\x1b\u202e"), false)
}

type namedString string

type stringer struct{}

func (stringer) String() string { return markup }

func TestAValueIsEscapedWhateverItsType(t *testing.T) {
	for name, value := range map[string]any{
		"a string":       markup,
		"a named string": namedString(markup),
		"a pointer":      new(job.Cause(markup)),
		"a Stringer":     stringer{},
		"an error":       errors.New(markup),
		"a list":         []string{markup},
		"a struct":       struct{ Name string }{markup},
	} {
		t.Run(name, func(t *testing.T) {
			var inText, inAttribute strings.Builder
			Must(t, pageTemplate().ExecuteTemplate(&inText, "remarks", []any{value}))
			Must(t, pageTemplate().ExecuteTemplate(&inAttribute, "heat map", map[string]any{"Title": value}))
			Contains(t, inText.String(), "&lt;planted")
			Contains(t, inAttribute.String(), "&lt;planted")
			Equal(t, "the text has markup", strings.Contains(inText.String(), "<planted"), false)
			Equal(t, "the attribute has markup", strings.Contains(inAttribute.String(), "<planted"), false)
		})
	}
}

func TestThePageHasEveryPart(t *testing.T) {
	content := asHTML(t, fullReport(t, "name"))
	Contains(t, content,
		"<title>gpuwrap report: job 7</title>",
		`<section class="finding warning">`,
		`style="background-image:linear-gradient(90deg,#2e8b57 0 40.0%,#d1495b 0 100.0%)"`,
		`<td title="void ops::gemm&lt;4&gt;(float*)">gemm&lt;4&gt;`,
		// Half load for two seconds of four, a gap, and the last second.
		`<path class="mean" stroke="#3b78c4" d="M0 100H250L250 100H500M750 100H1000"/>`)
	for _, id := range []string{"accounts", "tasks", "gpus", "kernels", "nvtx", "copies", "traces"} {
		Contains(t, content, `<table id="`+id+`">`)
	}
	// This is what html/template puts in place of a value that it does not trust.
	Equal(t, "a value was refused", strings.Contains(content, "ZgotmplZ"), false)
}

func TestThePagesPolicyAllowsItsScript(t *testing.T) {
	content := asHTML(t, healthy.ReportOnFiles("0"))
	_, script, _ := strings.Cut(content, "<script>")
	script, _, _ = strings.Cut(script, "</script>")
	hash := sha256.Sum256([]byte(script))
	Contains(t, html.UnescapeString(content), "script-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"'")
}

func TestAHeatMapLeavesUnknownTimeBlank(t *testing.T) {
	heat := sampledHeatMap(healthy.Report(sampledRun(t, "GPU-0")))
	encoded := strings.TrimPrefix(string(heat.Picture), "data:image/png;base64,")
	picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	Must(t, err)
	Equal(t, "the busy start", color.NRGBAModel.Convert(picture.At(0, 0)).(color.NRGBA), color.NRGBA{20, 98, 66, 255})
	Equal(t, "the unknown end's opacity", color.NRGBAModel.Convert(picture.At(heatColumns-1, 0)).(color.NRGBA).A, 0)
}

func TestEveryPartOfTheAccountHasItsOwnColour(t *testing.T) {
	taken := map[string]bool{"": true}
	for _, part := range report.Parts {
		Equal(t, part.Label+" lacks a colour of its own", taken[colourOf(part)], false)
		taken[colourOf(part)] = true
	}
}
