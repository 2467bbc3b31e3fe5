package liveview

import (
	"cmp"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Size is the room for one screen, in characters.
type Size struct{ Width, Height int }

// A screen is kept within these, whatever the terminal. Output that goes elsewhere has the usual size.
const (
	minWidth    = 40
	usualWidth  = 100
	maxWidth    = 160
	minHeight   = 10
	usualHeight = 24
	maxHeight   = 40
)

// SizeOf is the room in a terminal, less a line for the prompt.
func SizeOf(out io.Writer) Size {
	window, known := windowOf(out)
	if !known {
		return Size{Width: usualWidth, Height: usualHeight}
	}
	// Erasing the rest of a full line would erase its last character.
	return Size{Width: min(max(window.Width-1, minWidth), maxWidth), Height: min(max(window.Height-1, minHeight), maxHeight)}
}

func windowOf(out io.Writer) (size Size, known bool) {
	file, isFile := out.(*os.File)
	if !isFile {
		return Size{}, false
	}
	window, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil || window.Col == 0 || window.Row == 0 {
		return Size{}, false
	}
	return Size{Width: int(window.Col), Height: int(window.Row)}, true
}

// paragraphs wraps sentences into at most room lines.
func (s Size) paragraphs(sentences []string, room int) []string {
	var lines []string
	for _, sentence := range sentences {
		lines = append(lines, text.Wrap(sentence, s.Width)...)
	}
	if len(lines) > room {
		return append(lines[:max(room-1, 0)], "… --json has all the notes.")
	}
	return lines
}

// fit makes lines printable, and cuts off what a very small terminal has no room for.
func (s Size) fit(lines []string) []string {
	lines = lines[:min(len(lines), s.Height)]
	for i, line := range lines {
		lines[i] = text.Clip(text.Printable(line), s.Width)
	}
	return lines
}

// Print writes lines as they are.
func Print(out io.Writer, lines []string) error {
	_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
	return err
}

// Redrawer puts each screen in the place of the one before. It changes none of the
// terminal's modes, so there is nothing to restore, however the program ends.
type Redrawer struct {
	Out   io.Writer
	drawn bool
}

// The control sequences that Redrawer uses.
const (
	toTop      = "\x1b[H"
	eraseRight = "\x1b[K"
	eraseBelow = "\x1b[J"
)

// Draw writes one screen at once, so that it does not flicker.
func (r *Redrawer) Draw(lines []string) error {
	var screen strings.Builder
	if !r.drawn {
		// What the terminal showed goes to its history, and is not written over.
		window, _ := windowOf(r.Out)
		screen.WriteString(strings.Repeat("\n", cmp.Or(window.Height, usualHeight)))
		r.drawn = true
	}
	screen.WriteString(toTop)
	for _, line := range lines {
		screen.WriteString(line + eraseRight + "\n")
	}
	_, err := io.WriteString(r.Out, screen.String()+eraseBelow)
	return err
}
