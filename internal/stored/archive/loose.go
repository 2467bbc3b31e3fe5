package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// maxLooseDepth allows for the levels that Ray and TensorBoard make, and for people gathering those by node.
const maxLooseDepth = 6

// Skipped is a file or a directory that was found among traces, and is not read.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// traceExtensions mark a file that is meant as a trace. It is read whatever it holds, so that its fault is told.
var traceExtensions = []string{job.StreamExt, job.ReportExt, ".qdrep", job.ExportExt, ".xplane.pb", ".trace.json", ".json"}

// listing is the traces that were found in a directory.
type listing struct {
	files   []string
	skipped []Skipped
	// bundles counts the files that are tar or zip files.
	bundles int
}

func (l *listing) skip(path, reason string) { l.skipped = append(l.skipped, Skipped{path, reason}) }

// traceFilesIn lists each capture in a plain directory once, in its most finished form. It goes by the files' content.
// It looks ever deeper until there is any trace at all, or if asked to, goes through all the levels.
func traceFilesIn(dir string, allLevels bool) (listing, error) {
	var l listing
	level := []string{dir}
	for depth := 0; len(level) > 0; depth++ {
		var below []string
		for _, path := range level {
			dirs, err := l.addDir(path)
			if err != nil && depth == 0 {
				return l, err
			}
			if err != nil {
				l.skip(path, err.Error())
			}
			below = append(below, dirs...)
		}
		level = below
		if depth == maxLooseDepth || len(l.files) > l.bundles && !allLevels {
			break
		}
	}
	for _, path := range level {
		l.skip(path, "a directory")
	}
	if len(l.files) == 0 {
		return listing{skipped: l.skipped}, fmt.Errorf("%s is not a job's archive, and holds no trace files%s", dir, whyNone(l.skipped))
	}
	slices.SortFunc(l.files, compareNames)
	l.skipLinksToOthers()
	return l, nil
}

// whyNone ends the sentence that says that no trace was found. It names the first of the files that are more than just no trace.
func whyNone(skipped []Skipped) (clause string) {
	const mostNamed = 3
	telling := slices.DeleteFunc(slices.Clone(skipped), func(s Skipped) bool { return s.Reason == notATrace })
	for _, s := range telling[:min(len(telling), mostNamed)] {
		clause += "; " + text.Printable(filepath.Base(s.Path)) + ": " + s.Reason
	}
	return clause
}

// skipLinksToOthers keeps a link such as "latest" from making one trace two.
func (l *listing) skipLinksToOthers() {
	isLink := map[string]bool{}
	for _, path := range l.files {
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			isLink[path] = true
		}
	}
	if len(isLink) == 0 {
		return
	}
	targets := map[string]string{}
	for _, path := range l.files {
		if !isLink[path] {
			targets[realPath(path)] = path
		}
	}
	l.files = slices.DeleteFunc(l.files, func(path string) bool {
		target := realPath(path)
		isSecond := isLink[path] && target != "" && targets[target] != ""
		if isSecond {
			l.skip(path, "a link to "+filepath.Base(targets[target]))
		}
		return isSecond
	})
}

// realPath is "" for a broken link.
func realPath(path string) string {
	absolute, _ := filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(absolute)
	return target
}

// form is one of the files of a capture.
type form struct {
	path string
	tracefile.File
}

// finish is higher for the better of two forms.
func (f form) finish() int {
	if tracefile.IsCutShort(f.path, f.File) {
		return 0
	}
	return int(f.Format)
}

// addDir returns the directories in dir. A link to one is left, since Ray's session_latest would lead to the same files again.
func (l *listing) addDir(dir string) (dirs []string, err error) {
	entries, err := os.ReadDir(dir)
	best := map[string]form{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), ".") || isRecord(entry.Name()) && !isReallyATrace(path) || entry.Name() == "__MACOSX":
			continue
		case entry.IsDir() && IsArchive(path):
			l.skip(path, "a job's archive")
			continue
		case entry.IsDir() && exists(filepath.Join(path, "index.json")) && exists(filepath.Join(path, "overview.json.gz")):
			l.skip(path, "a timeline that gpuwrap wrote")
			continue
		case entry.IsDir():
			dirs = append(dirs, path)
			continue
		}
		file, whyNot := identifyLoose(path)
		if whyNot != "" {
			l.skip(path, whyNot)
			continue
		}
		capture := captureOf(entry.Name(), file.Format)
		kept := form{path, file}
		if other, known := best[capture]; known {
			dropped := other
			if other.finish() >= kept.finish() {
				dropped = kept
				kept = other
			}
			l.skip(dropped.path, "another form of "+filepath.Base(kept.path))
		}
		best[capture] = kept
	}
	for _, kept := range best {
		l.files = append(l.files, kept.path)
		if kept.Format.IsBundle() {
			l.bundles++
		}
	}
	return dirs, err
}

const notATrace = "not a trace"

// identifyLoose says why a file in a directory is no trace, or else returns "". The format is 0 for a trace that cannot be read.
func identifyLoose(path string) (file tracefile.File, whyNot string) {
	file, err := tracefile.Identify(path)
	_, isUnsupported := errors.AsType[tracefile.Unsupported](err)
	name := filepath.Base(path)
	isNamedAsOne := trimExtension(name) != withoutCompression(name)
	switch {
	case IsRayExport(name):
		return file, ""
	case err != nil && !isNamedAsOne && errors.Is(err, tracefile.ErrNotATrace):
		return file, notATrace
	case err != nil && (isUnsupported || !isNamedAsOne):
		return file, err.Error()
	}
	return file, tracefile.WhyNoTrace(path, file)
}

func isReallyATrace(path string) bool {
	file, whyNot := identifyLoose(path)
	return whyNot == "" && file.Format != 0
}

func withoutCompression(name string) string {
	if extension := filepath.Ext(name); slices.Contains([]string{".gz", ".zst", ".xz", ".bz2"}, extension) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func trimExtension(name string) string {
	name = withoutCompression(name)
	for _, extension := range traceExtensions {
		if stem, found := strings.CutSuffix(name, extension); found {
			return stem
		}
	}
	return name
}

// captureOf is the same for the files that one capture's maker derives from each other.
func captureOf(name string, format tracefile.Format) string {
	isOfJAX := format == tracefile.XSpace || strings.HasSuffix(withoutCompression(name), ".trace.json")
	switch {
	case format.IsBundle():
		return name
	case isOfJAX:
		return trimExtension(name) + "/jax"
	case strings.HasSuffix(withoutCompression(name), ".json"):
		return trimExtension(name) + "/json"
	case trimExtension(name) == name:
		return name + "/"
	}
	return trimExtension(name)
}

// compareNames orders by length first, so that rank10 follows rank9.
func compareNames(a, b string) int {
	if len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return strings.Compare(a, b)
}

// isRecord recognises gpuwrap's own JSON files, which are no traces.
func isRecord(name string) bool {
	return name == job.RunFile || isManifest(name) || strings.HasSuffix(name, job.SummaryExt) || strings.HasSuffix(name, job.ExcerptsExt)
}
