package slurm

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

const (
	// Slurm has no such limits. They end a reading that would not end by itself.
	maxConfFiles = 4096
	maxConfSize  = 64 << 20

	spaces = " \t\n\v\f\r"
)

// Setting is the first Key=Value of a line. Any others describe it, as CPUs does a NodeName.
type Setting struct {
	// Key is as it was written.
	Key, Value string
	File       string
	Line       int
}

// Place is the file and the line.
func (s Setting) Place() string { return fmt.Sprintf("%s:%d", s.File, s.Line) }

func (s Setting) String() string { return s.Key + "=" + s.Value }

// parsedConf is a file with all that it includes.
type parsedConf struct {
	// settings and pairs have an entry for each line. The keys of pairs are in lower case.
	settings []Setting
	pairs    []map[string]string
	// doubts say why Slurm may have other values than these.
	doubts []string
}

// confReader reads one parsedConf.
type confReader struct {
	parsedConf
	// dir is that of slurm.conf.
	dir     string
	release Release
	// cluster is the ClusterName so far.
	cluster string
	// open holds the files that are being read, and count is how many were.
	open  []string
	count int
}

// readConf leaves Slurm's defaults where a file cannot be read.
func readConf(path string, release Release) parsedConf {
	r := confReader{dir: filepath.Dir(path), release: release}
	r.read(path)
	return r.parsedConf
}

func (r *confReader) doubt(format string, args ...any) {
	r.doubts = append(r.doubts, fmt.Sprintf(format, args...))
}

func (r *confReader) read(path string) {
	r.count++
	switch {
	case r.count == maxConfFiles:
		r.doubt("only the first %d included files were read", maxConfFiles)
		return
	case r.count > maxConfFiles:
		return
	case slices.Contains(r.open, path):
		r.doubt("%s includes itself", path)
		return
	}
	content, err := safefile.Read(path, maxConfSize)
	if err != nil {
		r.doubt("%v", err)
		return
	}
	r.open = append(r.open, path)
	for number, line := range logicalLines(string(content)) {
		r.take(line, Setting{File: path, Line: number})
	}
	r.open = r.open[:len(r.open)-1]
}

// take reads one line, whose place is in setting.
func (r *confReader) take(line string, setting Setting) {
	if name, isInclude := cutInclude(line); isInclude {
		r.include(name, setting)
		return
	}
	key, value, rest := cutPair(line)
	if key == "" {
		return
	}
	setting.Key = key
	setting.Value = value
	if strings.EqualFold(key, "ClusterName") {
		r.cluster = strings.ToLower(value)
	}
	pairs := map[string]string{}
	for key != "" {
		pairs[strings.ToLower(key)] = value
		key, value, rest = cutPair(rest)
	}
	r.settings = append(r.settings, setting)
	r.pairs = append(r.pairs, pairs)
}

func (r *confReader) include(name string, at Setting) {
	if strings.Contains(name, "%c") && r.cluster == "" {
		r.doubt("%s uses %%c before any ClusterName", at.Place())
		return
	}
	name = strings.ReplaceAll(name, "%c", r.cluster)
	if filepath.IsAbs(name) {
		r.read(name)
		return
	}
	besideConf := filepath.Join(r.dir, name)
	besideFile := filepath.Join(filepath.Dir(at.File), name)
	switch {
	case besideFile == besideConf || r.release >= includesBesideConf:
		r.read(besideConf)
	// Slurm would not run with a file missing, so the one that exists tells the release.
	case r.release != 0 || !exists(besideConf):
		r.read(besideFile)
	default:
		if exists(besideFile) {
			r.doubt("%s includes %s before Slurm %v, and %s since", at.Place(), besideFile, includesBesideConf, besideConf)
		}
		r.read(besideConf)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// logicalLines drops comments, joins continued lines and undoes escapes, in that order. It numbers each by where it starts.
func logicalLines(content string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		number := 0
		start := 1
		for line := range strings.Lines(content) {
			number++
			line, isContinued := cutContinuation(withoutComment(line))
			joined.WriteString(line)
			if isContinued {
				continue
			}
			if !yield(start, unescape(joined.String())) {
				return
			}
			joined.Reset()
			start = number + 1
		}
		if joined.Len() > 0 {
			yield(start, unescape(joined.String()))
		}
	}
}

// withoutComment cuts at the first # that is not escaped. Quotes do not protect one.
func withoutComment(line string) string {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '#':
			return line[:i]
		}
	}
	return line
}

// cutContinuation looks for a backslash at the end that is not itself escaped. Spaces may follow it.
func cutContinuation(line string) (before string, found bool) {
	trimmed := strings.TrimRight(line, spaces)
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 0 {
		return line, false
	}
	return trimmed[:len(trimmed)-1], true
}

func unescape(line string) string {
	if !strings.Contains(line, `\`) {
		return line
	}
	plain := make([]byte, 0, len(line))
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' && i+1 < len(line) {
			i++
		}
		plain = append(plain, line[i])
	}
	return string(plain)
}

func cutInclude(line string) (name string, found bool) {
	word, rest := cutWord(line)
	if !strings.EqualFold(word, "include") {
		return "", false
	}
	name, _ = cutWord(strings.TrimLeft(rest, spaces))
	return name, name != ""
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, spaces); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// cutPair takes Key=Value off the front of text. key is "" if there is none.
func cutPair(text string) (key, value, rest string) {
	key, rest, _ = strings.Cut(text, "=")
	// An operator, as in +=, is allowed, and has no effect in these files.
	if last := len(key) - 1; last >= 0 && strings.ContainsAny(key[last:], "+-*/") {
		key = key[:last]
	}
	key = strings.Trim(key, spaces)
	rest = strings.TrimLeft(rest, spaces)
	if rest == "" || strings.ContainsAny(key, spaces) {
		return "", "", ""
	}
	if inner, isOpened := strings.CutPrefix(rest, `"`); isOpened {
		quoted, after, isClosed := strings.Cut(inner, `"`)
		if glued, _ := cutWord(after); isClosed && glued == "" {
			return key, quoted, after
		}
	}
	value, rest = cutWord(rest)
	return key, value, rest
}
