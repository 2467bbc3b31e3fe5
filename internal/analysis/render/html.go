package render

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
	//go:embed flame.html
	flameSource string
	//go:embed flame.css
	flameStyle string
	//go:embed flame.js
	flameScript string
	//go:embed evidence.html
	evidenceSource string
	//go:embed evidence.css
	evidenceStyle string
	//go:embed evidence.js
	evidenceScript string
)

// pageTemplate is parsed only when needed, because every wrapped task starts this program.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Parse(flameSource + evidenceSource + pageSource))
})

// These bound the page's size; the JSON form has everything.
const (
	maxPageRows    = 512
	maxAccountRows = 4096
	maxRemarkWidth = 1000
	pageNameWidth  = 110
)

// page is what page.html shows; it skips a nil part. html/template escapes every value but those of its
// own types, such as template.CSS. Give those types only to what is made of constants and numbers.
type page struct {
	Title, Verdict string
	Heading        []string
	Findings       []taggedFinding
	// TypicalSteps is shown if no finding has a view. Evidence is JSON for all views.
	TypicalSteps    *evidenceView
	Evidence        string
	Sweep, Accounts *table
	// Detail names the run of a sweep that the code's tables and flame graphs are about.
	Detail      string
	CodeTables  []*table
	FlameGraphs *flameGraphs
	HeatMaps    []*heatMap
	UsageTables []*table
	ChartGroups []chartGroup
	TraceTables []*table
	Missing     []string

	Style  template.CSS
	Script template.JS
	// ScriptHash lets the browser run this one script, and no other.
	ScriptHash string
}

type taggedFinding struct {
	report.Finding
	// Title is the summary, unless the page's headline has just said that.
	Title, Tag, Place string
	View              *evidenceView
}

type legendEntry struct{ Colour, Label string }

// HTML writes one page that needs no other file and no network. For its charts, it reads the usage series of a few runs.
func HTML(out io.Writer, r *report.Report) error {
	var content bytes.Buffer
	if err := pageTemplate().Execute(&content, newPage(r)); err != nil {
		return err
	}
	// The template deals with markup, but passes control characters, which could hide or reorder text.
	lines := strings.Split(content.String(), "\n")
	_, err := io.WriteString(out, strings.Join(printable(lines), "\n"))
	return err
}

func newPage(r *report.Report) page {
	labels := labelsOf(r)
	detail, detailed := r.Detail()
	scope := ""
	if r.MixesKernels() {
		scope = ", of all runs together"
	}
	script := pageScript + flameScript + evidenceScript
	scriptHash := sha256.Sum256([]byte(script))
	p := page{
		Title:       "gpuwrap report",
		Verdict:     r.Verdict,
		Heading:     boundRemarks(headingLines(r)),
		Sweep:       sweepTable(r.Sweep),
		Accounts:    accountTable(r),
		CodeTables:  append([]*table{windowTable(detail.Windows), collectiveTable(detail.Communication)}, codeTables(detail)...),
		FlameGraphs: newFlameGraphs(detail),
		HeatMaps:    []*heatMap{tracedHeatMap(r), sampledHeatMap(r)},
		UsageTables: []*table{taskTable(r.Tasks, labels), rayTable(r.RayNodes), gpuTable(r)},
		ChartGroups: chartGroups(r, labels),
		TraceTables: []*table{
			classTable(r.KernelClasses, scope),
			tallyTable("kernels", "Kernels"+scope, r.TopKernels, kernels.ShortName),
			tallyTable("operators", "GPU time by operator"+scope, r.OperatorWork, asIs),
			rangeTable(r, scope),
			tallyTable("copies", "Copies"+scope, r.Copies, asIs),
			traceTable(r.Traces, labels),
		},
		Missing:    boundRemarks(slices.Concat(lossLines(r.Traces, labels, math.MaxInt), r.Problems, SkippedLines(r.Skipped))),
		Style:      template.CSS(pageStyle + flameStyle + evidenceStyle),
		Script:     template.JS(script),
		ScriptHash: base64.StdEncoding.EncodeToString(scriptHash[:]),
	}
	if len(r.Jobs) > 0 {
		p.Title += ": job " + r.Jobs[0].Job
	}
	if len(r.Jobs) == 1 && len(r.Sweep) == 0 {
		p.Title = report.RunTitle(p.Title, r.Jobs[0].Label)
	}
	hasDetail := p.FlameGraphs != nil || slices.ContainsFunc(p.CodeTables, func(t *table) bool { return t != nil })
	if detailed != nil && hasDetail {
		p.Detail = detailLine(detailed)
	}
	p.addFindings(r, detail)
	return p
}

func (p *page) addFindings(r, detail *report.Report) {
	views := newEvidence()
	for _, f := range r.Findings {
		card := taggedFinding{Finding: f, Title: f.Summary, Tag: findingTag(r, f), Place: whereLine(f), View: views.viewOf(f.Focus)}
		if strings.Contains(r.Verdict, f.Summary) {
			card.Title = ""
		}
		p.Findings = append(p.Findings, card)
	}
	if len(views.Excerpts) == 0 {
		p.TypicalSteps = views.viewOf(typicalFocus(detail))
	}
	p.Evidence = views.data()
}

func boundRemarks(remarks []string) (bounded []string) {
	for _, remark := range first(remarks, maxPageRows) {
		bounded = append(bounded, text.Clip(remark, maxRemarkWidth))
	}
	return bounded
}

// isWarnedOf reports whether a warning names the rank.
func isWarnedOf(r *report.Report, rank int) bool {
	return slices.ContainsFunc(r.Warnings(), func(f report.Finding) bool { return f.Rank == rank })
}
