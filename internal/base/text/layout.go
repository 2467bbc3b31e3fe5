package text

import (
	"strings"
	"unicode/utf8"
)

// Clip shortens s to at most width characters, of which the last is then "…".
func Clip(s string, width int) string {
	if runes := []rune(s); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return s
}

// Wrap makes a paragraph printable, and breaks it into lines of at most width
// characters. A longer word gets a line of its own.
func Wrap(paragraph string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(Printable(paragraph)) {
		last := len(lines) - 1
		if last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Table aligns columns. Every cell is made printable, as most hold users' text.
type Table struct {
	rows         [][]string // the first has the headings
	rightAligned []bool
}

// NewTable starts a table. A ">" before a heading aligns its column to the right.
func NewTable(headings ...string) *Table {
	t := &Table{rightAligned: make([]bool, len(headings))}
	for i := range headings {
		headings[i], t.rightAligned[i] = strings.CutPrefix(headings[i], ">")
	}
	t.Add(headings...)
	return t
}

// Add appends a row.
func (t *Table) Add(cells ...string) {
	for i := range cells {
		cells[i] = Printable(cells[i])
	}
	t.rows = append(t.rows, cells)
}

// Lines returns the table, without the columns in which only the heading has any text.
func (t *Table) Lines() []string {
	widths := make([]int, len(t.rightAligned))
	used := make([]bool, len(t.rightAligned))
	for n, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
			if n > 0 && cell != "" {
				used[i] = true
			}
		}
	}
	lines := make([]string, len(t.rows))
	for n, row := range t.rows {
		var cells []string
		for i, cell := range row {
			if !used[i] {
				continue
			}
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if t.rightAligned[i] {
				cells = append(cells, padding+cell)
			} else {
				cells = append(cells, cell+padding)
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return lines
}
