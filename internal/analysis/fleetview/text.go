package fleetview

import (
	"io"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// screenWidth is where paragraphs are wrapped.
const screenWidth = 100

// TextOptions says how much Text shows.
type TextOptions struct {
	// Only is the one table to show. If it is empty, all are shown but that of days.
	Only Topic
	// Rows is the most that a table has.
	Rows   int
	Colour bool
}

// Text writes the report for a terminal.
func Text(out io.Writer, r *fleet.Report, options TextOptions) error {
	bold := func(words string) string {
		if options.Colour {
			return "\x1b[1m" + words + "\x1b[0m"
		}
		return words
	}
	lines := append([]string{bold(headline(r))}, wrapAll(headingLines(r))...)
	section := func(title string, content []string) {
		if len(content) > 0 {
			lines = append(lines, "", bold(title))
		}
		for _, line := range content {
			lines = append(lines, "  "+line)
		}
	}
	for _, t := range tablesOf(r, options.Rows) {
		if t.Topic == options.Only || options.Only == "" && t.Topic != Days {
			section(t.Title, t.lines())
		}
	}
	section("Notes", wrapAll(notes(r)))
	section("What is missing", damageLines(r))
	_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
	return err
}

// wrapAll indents each paragraph's later lines.
func wrapAll(paragraphs []string) (lines []string) {
	for _, paragraph := range paragraphs {
		for i, line := range text.Wrap(paragraph, screenWidth-4) {
			if i > 0 {
				line = "  " + line
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func (t table) lines() []string {
	if len(t.Rows) == 0 {
		return t.Remarks
	}
	aligned := text.NewTable(slices.Clone(t.Headings)...)
	for _, row := range t.Rows {
		texts := make([]string, len(row.Cells))
		for i, c := range row.Cells {
			texts[i] = c.Text
		}
		aligned.Add(texts...)
	}
	return append(aligned.Lines(), t.Remarks...)
}
