package report

import (
	"strings"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/text"
)

// table aligns columns. Every cell is made printable, as most hold users' text.
type table struct {
	rows  [][]string
	right []bool
}

// newTable right-aligns the columns whose heading starts with ">".
func newTable(headings ...string) *table {
	t := &table{right: make([]bool, len(headings))}
	for i := range headings {
		headings[i], t.right[i] = strings.CutPrefix(headings[i], ">")
	}
	t.add(headings...)
	return t
}

func (t *table) add(cells ...string) {
	for i := range cells {
		cells[i] = text.Printable(cells[i])
	}
	t.rows = append(t.rows, cells)
}

// lines leaves out the columns in which only the heading has any text.
func (t *table) lines() []string {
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

// wrap breaks a paragraph into lines of at most width characters.
func wrap(paragraph string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text.Printable(paragraph)) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// kernelName drops what a reader skips in a C++ name: the return type, the
// parameters and the namespaces. Template arguments stay, as they often name the operation.
func kernelName(name string) string {
	name = strings.NewReplacer("(anonymous namespace)::", "", "<unnamed>::", "").Replace(strings.TrimPrefix(name, "void "))
	var short []byte
	depth, word := 0, 0
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '(' && depth == 0 && i > 0:
			return string(short)
		case strings.HasPrefix(name[i:], "::"):
			short, i = short[:word], i+1
			continue
		case c == '<':
			depth++
		case c == '>':
			depth--
		}
		if short = append(short, name[i]); strings.IndexByte("<>(), ", name[i]) >= 0 {
			word = len(short)
		}
	}
	return string(short)
}
