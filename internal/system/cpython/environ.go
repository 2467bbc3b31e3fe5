package cpython

import (
	"slices"
	"strings"
)

const (
	maxVariables = 4096
	// maxVariable is enough for a name and a number.
	maxVariable = 64
)

// Variables returns those of the named variables that the process has now, each as "NAME=value", cut short if it is long.
// /proc/PID/environ has only what a process was started with, and a rank often sets its own RANK in os.environ.
func (p *Process) Variables(names ...string) ([]string, error) {
	view := &p.reader.view
	view.open(p.memory)
	start, err := readStart(p.pid)
	if err != nil {
		return nil, err
	}
	environ := findEnviron(executable(view, start))
	if environ == 0 {
		return nil, errNoSymbols
	}
	var found []string
	list := view.word(environ)
	for index := uint64(0); list != 0 && index < maxVariables; index++ {
		at := list + index*wordSize
		text := view.bytesWithin(pagesAround(at, wordSize), at, wordSize).word(0)
		if text == 0 {
			break
		}
		variable := view.startOfString(text)
		if name, _, _ := strings.Cut(variable, "="); slices.Contains(names, name) {
			found = append(found, variable)
		}
	}
	return found, view.err
}

// startOfString fetches whole pages, since most variables lie side by side.
func (v *view) startOfString(address uint64) string {
	var text string
	for len(text) < maxVariable {
		at := address + uint64(len(text))
		size := restOfPage(at, maxVariable-len(text))
		piece, _, hasEnded := strings.Cut(string(v.bytesWithin(pagesAround(at, size), at, size)), "\x00")
		text += piece
		if hasEnded || piece == "" {
			break
		}
	}
	return text
}

// findEnviron asks the executable first, as the C library then uses the executable's copy of the variable.
func findEnviron(program image) uint64 {
	const symbol = "environ"
	if address := program.lookup(symbol); address != 0 {
		return address
	}
	for library := range program.libraries() {
		if strings.HasPrefix(library.name, "libc.") || strings.HasPrefix(library.name, "ld-musl") {
			return loadImage(program.view, library.bias, library.dynamic).lookup(symbol)
		}
	}
	return 0
}
