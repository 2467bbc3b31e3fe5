package render

import (
	"io"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// screenWidth is where paragraphs are wrapped.
const screenWidth = 100

// style is the parameter of a terminal's control sequence.
type style string

const (
	bold   style = "1"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
)

// screen collects text for a terminal. Its callers make what they add printable.
type screen struct {
	content strings.Builder
	colour  bool
}

func (s *screen) paint(style style, words string) string {
	if !s.colour {
		return words
	}
	return "\x1b[" + string(style) + "m" + words + "\x1b[0m"
}

func (s *screen) add(indent string, lines ...string) {
	for _, line := range lines {
		s.content.WriteString(indent + line + "\n")
	}
}

// headline adds a paragraph in a style.
func (s *screen) headline(style style, paragraph string) {
	for _, line := range text.Wrap(paragraph, screenWidth) {
		s.add("", s.paint(style, line))
	}
}

// section adds nothing if there are no lines.
func (s *screen) section(title string, lines []string) {
	if len(lines) > 0 {
		s.add("", "", s.paint(bold, title))
		s.add("  ", lines...)
	}
}

func (s *screen) writeTo(out io.Writer) error {
	_, err := io.WriteString(out, s.content.String())
	return err
}

// wrapIndented breaks a paragraph into printable lines that fit a section.
func wrapIndented(paragraph string) []string { return text.Wrap(paragraph, screenWidth-2) }

func printable(lines []string) []string {
	safe := make([]string, len(lines))
	for i, line := range lines {
		safe[i] = text.Printable(line)
	}
	return safe
}

// tableLines shows some rows out of a total, and says how many are left out.
func tableLines[T any](headings []string, shown []T, total int, cells func(T) []string) []string {
	if total == 0 {
		return nil
	}
	table := text.NewTable(slices.Clone(headings)...)
	for _, row := range shown {
		table.Add(cells(row)...)
	}
	return append(table.Lines(), leftOut(total-len(shown))...)
}
