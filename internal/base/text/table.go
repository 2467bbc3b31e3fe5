package text

import (
	"strings"
	"unicode/utf8"
)

// Table aligns columns. Every cell is made printable, as most hold users' text.
type Table struct {
	rows  [][]string
	right []bool
}

// NewTable right-aligns the columns whose heading starts with ">".
func NewTable(headings ...string) *Table {
	t := &Table{right: make([]bool, len(headings))}
	for i := range headings {
		headings[i], t.right[i] = strings.CutPrefix(headings[i], ">")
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

// Lines leaves out the columns in which only the heading has any text.
func (t *Table) Lines() []string {
	widths, used := make([]int, len(t.right)), make([]bool, len(t.right))
	for n, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
			used[i] = used[i] || n > 0 && cell != ""
		}
	}
	lines := make([]string, len(t.rows))
	for n, row := range t.rows {
		var cells []string
		for i, cell := range row {
			switch padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)); {
			case used[i] && t.right[i]:
				cells = append(cells, padding+cell)
			case used[i]:
				cells = append(cells, cell+padding)
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return lines
}

// Wrap breaks a paragraph into lines of at most width characters.
func Wrap(paragraph string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(Printable(paragraph)) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
