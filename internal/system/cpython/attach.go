package cpython

import (
	"fmt"
	"os"
	"strings"
)

// start is what the kernel told a process when it began.
type start struct {
	headers, headerCount uint64
	// random is the address of bytes that are new with each exec.
	random uint64
}

func readStart(pid int) (start, error) {
	const keyHeaders, keyHeaderCount, keyRandom = 3, 5, 25
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/auxv", pid))
	var found start
	for pairs := record(content); len(pairs) >= 2*wordSize; pairs = pairs[2*wordSize:] {
		switch pairs.word(0) {
		case keyHeaders:
			found.headers = pairs.word(8)
		case keyHeaderCount:
			found.headerCount = pairs.word(8)
		case keyRandom:
			found.random = pairs.word(8)
		}
	}
	return found, err
}

// interpreter says where a CPython is in its process.
type interpreter struct {
	runtime, codeType, bytesType, textType uint64
	// birthmark is the word at birthmarkAt. Another one there means another program, even if the pid is the same.
	birthmarkAt, birthmark uint64
}

// scope is the images that may define Python's symbols, in the dynamic linker's order.
// The executable comes first even beside a libpython, since it may have its own copy of the library's variables.
type scope []image

func (s scope) lookup(name string) uint64 {
	for _, image := range s {
		if address := image.lookup(name); address != 0 {
			return address
		}
	}
	return 0
}

func (p *Process) findInterpreter(start start) error {
	view := &p.reader.view
	view.open(p.memory)
	symbols, err := findPython(view, executable(view, start))
	if err == nil {
		err = p.identify(view, symbols)
	}
	p.birthmarkAt = start.random
	p.birthmark = view.word(start.random)
	if view.err != nil {
		return view.err
	}
	return err
}

func findPython(view *view, program image) (scope, error) {
	const inEveryVersion = "Py_GetVersion"
	if program.lookup(inEveryVersion) != 0 {
		return scope{program}, nil
	}
	for library := range program.libraries() {
		if strings.HasPrefix(library.name, "libpypy") {
			return nil, unsupported("PyPy")
		}
		// The program itself has no name. It is not the executable if the dynamic linker was run as a command.
		if library.name != "" && !strings.Contains(library.name, "python") {
			continue
		}
		loaded := loadImage(view, library.bias, library.dynamic)
		if loaded.lookup(inEveryVersion) != 0 {
			return scope{program, loaded}, nil
		}
	}
	if program.symbols == 0 {
		return nil, errNoSymbols
	}
	return nil, ErrNotPython
}

func (p *Process) identify(view *view, symbols scope) error {
	minor, err := minorVersion(view, symbols)
	if err != nil {
		return err
	}
	p.Version = fmt.Sprintf("3.%d", minor)
	p.runtime = symbols.lookup("_PyRuntime")
	p.codeType = symbols.lookup("PyCode_Type")
	p.bytesType = symbols.lookup("PyBytes_Type")
	p.textType = symbols.lookup("PyUnicode_Type")
	if p.runtime == 0 || p.codeType == 0 || p.bytesType == 0 || p.textType == 0 {
		return unusualBuild(p.Version)
	}
	p.layout = layoutOf(minor)
	if minor >= firstWithTable {
		if err := p.layout.adopt(view.bytes(p.runtime, tableSize)); err != nil {
			return err
		}
	}
	// Until it has an interpreter, the dynamic linker may still be at work on it.
	if view.word(p.runtime+uint64(p.layout.runtime.interpreters)) == 0 {
		return ErrNotPython
	}
	// A build that traces references has a longer header on every object.
	if view.word(p.codeType+uint64(p.layout.object.kind)) != symbols.lookup("PyType_Type") {
		return unusualBuild(p.Version)
	}
	return nil
}

// minorVersion is the 12 of Python 3.12.
func minorVersion(view *view, symbols scope) (int, error) {
	address := symbols.lookup("Py_Version")
	// Before 3.11 there is no such variable, but each version brought new functions.
	switch {
	case address != 0:
		return parseVersion(view.word(address))
	case symbols.lookup("Py_NewRef") != 0:
		return 10, nil
	case symbols.lookup("PyFrame_GetBack") != 0:
		return 9, nil
	case symbols.lookup("PyConfig_Read") != 0:
		return 0, unsupported("Python 3.8")
	}
	return 0, unsupported("a Python older than 3.8")
}

// parseVersion reads a number in the form of sys.hexversion.
func parseVersion(version uint64) (int, error) {
	const releaseCandidate = 0xc
	major := int(version >> 24 & 0xff)
	minor := int(version >> 16 & 0xff)
	switch {
	case version == 0:
		return 0, ErrNotPython
	case major != 3 || minor < oldestMinor || minor > newestMinor:
		return 0, unsupported(fmt.Sprintf("Python %d.%d", major, minor))
	case version>>4&0xf < releaseCandidate:
		return 0, unsupported(fmt.Sprintf("an alpha or beta of Python 3.%d", minor))
	}
	return minor, nil
}
