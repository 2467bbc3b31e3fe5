package fleetview

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// pageTemplate is parsed only when needed, because every wrapped task starts this program.
var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("page").Parse(pageSource)) })

// page is what page.html shows. html/template escapes every value but Style and Script, which are constants.
type page struct {
	Headline       string
	Heading        []string
	Charts         []chart
	Tables         []pageTable
	Notes, Missing []string

	Style  template.CSS
	Script template.JS
	// ScriptHash lets the browser run this one script, and no other.
	ScriptHash string
}

type pageTable struct {
	Topic    Topic
	Title    string
	Headings []pageCell
	Rows     [][]pageCell
	Remarks  []string
}

type pageCell struct {
	cell
	IsNumber bool
	// Bar is drawn in place of the text. Its parts are in percent of the cell's width.
	Bar []barPart
}

type barPart struct {
	Class   string
	Percent float64
}

// HTML writes one page that needs no other file and no network. A table has at most the given number of rows.
func HTML(out io.Writer, r *fleet.Report, rows int) error {
	style, script := render.Look()
	scriptHash := sha256.Sum256([]byte(script))
	p := page{
		Headline:   headline(r),
		Heading:    headingLines(r),
		Charts:     chartsOf(r.Days),
		Notes:      notes(r),
		Missing:    damageLines(r),
		Style:      template.CSS(style + pageStyle),
		Script:     template.JS(script),
		ScriptHash: base64.StdEncoding.EncodeToString(scriptHash[:]),
	}
	for _, t := range tablesOf(r, rows) {
		if t.Topic != Days && len(t.Rows)+len(t.Remarks) > 0 {
			p.Tables = append(p.Tables, t.forPage())
		}
	}
	var content bytes.Buffer
	if err := pageTemplate().Execute(&content, p); err != nil {
		return err
	}
	// The template deals with markup, but passes control characters, which could hide or reorder text.
	var safe bytes.Buffer
	for line := range strings.SplitSeq(content.String(), "\n") {
		safe.WriteString(text.Printable(line) + "\n")
	}
	_, err := safe.WriteTo(out)
	return err
}

// forPage drops the empty columns, and puts a bar before the figures.
func (t table) forPage() pageTable {
	result := pageTable{Topic: t.Topic, Title: t.Title, Remarks: t.Remarks, Rows: make([][]pageCell, len(t.Rows))}
	for column, heading := range t.Headings {
		if !slices.ContainsFunc(t.Rows, func(r row) bool { return r.Cells[column].Text != "" }) {
			continue
		}
		if heading == figureHeadings[0] {
			result.addBars(t.Rows)
		}
		words, isNumber := strings.CutPrefix(heading, ">")
		result.Headings = append(result.Headings, pageCell{cell: cell{Text: words}, IsNumber: isNumber})
		for i, r := range t.Rows {
			result.Rows[i] = append(result.Rows[i], pageCell{cell: r.Cells[column], IsNumber: isNumber})
		}
	}
	return result
}

func (t *pageTable) addBars(rows []row) {
	longest := 1.0
	for _, r := range rows {
		longest = max(longest, r.Figures.Held)
	}
	t.Headings = append(t.Headings, pageCell{cell: cell{Text: "GPU-HOURS"}})
	for i, r := range rows {
		f := r.Figures
		parts := []barPart{{"used", 100 * orZero(f.Used) / longest}, {"idle", 100 * orZero(f.Idle) / longest}, {unknown, 100 * f.Unknown / longest}}
		t.Rows[i] = append(t.Rows[i], pageCell{cell: cell{SortBy: f.Held}, Bar: parts})
	}
}
