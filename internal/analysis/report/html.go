package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// These bound the page's size; the JSON form has everything.
const (
	maxHTMLRows    = 512
	maxAccountRows = 4096
)

// markup is text that is HTML already.
type markup string

// document builds a page. Only its own formats and values of type markup pass
// unescaped. html/template would take a second over the largest tables.
type document struct{ bytes.Buffer }

func (d *document) add(format markup, args ...any) {
	for i, arg := range args {
		if words, isText := arg.(string); isText {
			args[i] = html.EscapeString(text.Printable(words))
		}
	}
	fmt.Fprintf(d, string(format), args...)
}

// cell is a table's text, with a number to sort by, or the full text to show on hover.
type cell struct {
	text  string
	value int64
	title string
	paint string
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i := range texts {
		row[i].text = texts[i]
	}
	return row
}

// table takes headings as text.NewTable does. rest counts the rows that are left out.
func (d *document) table(id string, headings []string, rows [][]cell, rest int) {
	d.add(`<div class="scroll"><table id="%s"><thead><tr>`, id)
	classes := make([]markup, len(headings))
	for i, heading := range headings {
		heading, right := strings.CutPrefix(heading, ">")
		if right {
			classes[i] = ` class="r"`
		}
		d.add("<th%s>%s", classes[i], heading)
	}
	d.add("<tbody>")
	for _, row := range rows {
		d.add("<tr>")
		for i, c := range row {
			d.add("<td%s", classes[i])
			if c.value != 0 {
				d.add(` data-v="%d"`, c.value)
			}
			if c.title != "" {
				d.add(` title="%s"`, c.title)
			}
			if c.paint != "" {
				d.add(` class="bar" style="background-image:%s"`, c.paint)
			}
			d.add(">%s", c.text)
		}
		d.add("\n")
	}
	d.add("</table></div>\n")
	d.remarks(withRest(nil, rest))
}

func (d *document) remarks(lines []string) {
	for _, line := range lines[:min(len(lines), maxHTMLRows)] {
		d.add(`<p class="dim">%s</p>`+"\n", text.Clip(line, 1000))
	}
}

// WriteHTML writes one page that needs no other file and no network.
func (r *Report) WriteHTML(out io.Writer) error {
	var d document
	digest := sha256.Sum256([]byte(pageScript))
	title := "gpuwrap report"
	if len(r.Jobs) > 0 {
		title += ": job " + r.Jobs[0].Job
	}
	d.add(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-%s'">
<link rel="icon" href="data:,"><title>%s</title><style>%s</style>
<h1>%s</h1>
`, base64.StdEncoding.EncodeToString(digest[:]), title, markup(pageStyle), r.Verdict)
	d.remarks(r.headingLines())
	for _, f := range r.Findings {
		d.add(`<section class="finding %s"><h3>%s <span class="dim">%s</span></h3><p>%s</p><p><b>Fix:</b> %s</p>`, f.Severity, f.Summary, r.tag(f), f.Evidence, f.Fix)
		if f.Show != "" {
			d.add(`<p class="dim"><code>%s</code></p>`, f.Show)
		}
		d.add("</section>\n")
	}
	names := r.namer()
	r.addAccounts(&d)
	r.addHeatMaps(&d)
	r.addAllocation(&d, names)
	r.addCharts(&d)
	addTallies(&d, "Kernels", r.TopKernels, kernelName)
	addTallies(&d, "NVTX ranges", r.TopRanges, nil)
	addTallies(&d, "Copies", r.Copies, nil)
	r.addTraces(&d, names)
	d.add("<script>%s</script></html>\n", markup(pageScript))
	_, err := d.WriteTo(out)
	return err
}

func (r *Report) addAccounts(d *document) {
	if r.Account.Workers == 0 {
		return
	}
	d.add(`<h2>%s</h2><p class="legend">`, r.Account.title())
	for _, s := range accountSlices {
		if part := r.Account.Steady.Sum(s.categories...); 200*part >= r.Account.Steady.Sum() {
			d.add(`<span><i style="background:%s"></i>%s %s</span> `, s.colour, s.label, percent(part, r.Account.Steady.Sum()))
		}
	}
	d.add("</p>")
	steady := slices.DeleteFunc(slices.Clone(r.workers), func(w *findings.Worker) bool { return w.Steady == nil })
	var rows [][]cell
	for _, w := range firstRows(steady, maxAccountRows, func(w *findings.Worker) bool { return r.isBlamed(w.Rank) }) {
		times, step := &w.Steady.Times, cell{}
		if w.Steady.Steps > 0 {
			step = cell{text: duration(times.Sum() / w.Steady.Steps), value: times.Sum() / w.Steady.Steps}
		}
		busy := cell{text: percent(times.Busy(), times.Sum()), value: 1 + 1000*times.Busy()/max(times.Sum(), 1)}
		rows = append(rows, append(cells(strconv.Itoa(w.Rank), text.Clip(w.Node, 40), strconv.Itoa(w.Device)), step, busy, cell{paint: stackedBar(times), value: busy.value}))
	}
	d.table("accounts", []string{"RANK", "NODE", "GPU", ">STEP", ">BUSY", "TIME ACCOUNT"}, rows, len(steady)-len(rows))
}

func (r *Report) isBlamed(rank int) bool {
	return slices.ContainsFunc(r.warnings(), func(f Finding) bool { return f.Rank == rank })
}

func stackedBar(times *measure.Times) string {
	gradient, reached := "linear-gradient(90deg", int64(0)
	for _, s := range accountSlices {
		part := times.Sum(s.categories...)
		if reached += part; 1000*part > times.Sum() {
			gradient += fmt.Sprintf(",%s 0 %.1f%%", s.colour, 100*float64(reached)/float64(times.Sum()))
		}
	}
	return gradient + ")"
}

func (r *Report) addAllocation(d *document, name func(Key) string) {
	if len(r.Tasks) == 0 {
		return
	}
	d.add("<h2>Allocated against used</h2>")
	var rows [][]cell
	for _, task := range firstRows(r.Tasks, maxHTMLRows, Task.troubled) {
		row := cells(task.cells(name)...)
		row[3].value = int64(task.ElapsedNS)
		rows = append(rows, row)
	}
	d.table("tasks", taskHeadings, rows, len(r.Tasks)-len(rows))
	d.remarks(r.taskRemarks())
	if rows = nil; len(r.GPUs) > 0 {
		for _, gpu := range firstRows(r.GPUs, maxHTMLRows, r.isNamed) {
			row := cells(gpu.cells()...)
			row[2].title = gpu.UUID
			rows = append(rows, row)
		}
		d.add("<h2>GPUs over the whole run</h2>")
		d.table("gpus", gpuHeadings, rows, len(r.GPUs)-len(rows))
		d.remarks(r.gpuRemarks())
	}
}

func addTallies(d *document, title string, tallies []measure.Tally, shorten func(string) string) {
	if len(tallies) == 0 {
		return
	}
	var rows [][]cell
	for _, t := range tallies {
		name, mean := cell{text: t.Name, title: t.Name}, t.TotalNS/max(t.Count, 1)
		if shorten != nil {
			name.text = shorten(t.Name)
		}
		if name.text = text.Clip(name.text, 110); t.Bytes > 0 {
			name.text += ", " + units.Size(t.Bytes)
		}
		rows = append(rows, []cell{{text: duration(t.TotalNS), value: 1 + t.TotalNS}, {text: units.Count(t.Count), value: t.Count}, {text: duration(mean), value: 1 + mean}, name})
	}
	d.add("<h2>%s</h2>", title)
	d.table(strings.ToLower(strings.Fields(title)[0]), []string{">TIME", ">COUNT", ">MEAN", "NAME"}, rows, 0)
}

func (r *Report) addTraces(d *document, name func(Key) string) {
	if len(r.Traces) > 0 {
		var rows [][]cell
		for _, trace := range firstRows(r.Traces, maxHTMLRows, Trace.troubled) {
			rows = append(rows, cells(trace.cells(name)...))
		}
		d.add("<h2>Traces</h2>")
		d.table("traces", traceHeadings, rows, len(r.Traces)-len(rows))
	}
	if missing := append(r.explanationLines(name, math.MaxInt32), r.Problems...); len(missing) > 0 {
		d.add("<h2>What is missing</h2>")
		d.remarks(missing)
	}
}
