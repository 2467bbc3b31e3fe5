package archive

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// traceForms lists the extensions that one capture may have, from the least finished to the most.
var traceForms = [][]string{
	{job.StreamExt, job.ReportExt, job.ExportExt},
	{".json.gz", ".json"},
}

// maxRayDepth allows for Ray's three levels below its temporary directory, and for people gathering those by node.
const maxRayDepth = 5

// traceFilesIn lists each capture in a plain directory once, in its most finished form.
func traceFilesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	byCapture := map[string]string{}
	for _, forms := range traceForms {
		for _, extension := range forms {
			for _, entry := range entries {
				name, matches := strings.CutSuffix(entry.Name(), extension)
				if matches && !strings.HasPrefix(name, ".") && !isRecord(entry.Name()) {
					byCapture[name+forms[0]] = filepath.Join(dir, entry.Name())
				}
			}
		}
	}
	addRayExports(dir, byCapture)
	if len(byCapture) == 0 {
		return nil, fmt.Errorf("%s is not a job's archive, and holds no trace files", dir)
	}
	return slices.SortedFunc(maps.Values(byCapture), compareNames), nil
}

// addRayExports looks ever deeper below dir, until there is any trace at all.
func addRayExports(dir string, byCapture map[string]string) {
	pattern := quoteGlob(dir)
	for range maxRayDepth + 1 {
		exports, _ := filepath.Glob(filepath.Join(pattern, RayExportPrefix+"*"))
		for _, path := range exports {
			// Ray's session_latest is a link to a session that is found anyway.
			target, err := filepath.EvalSymlinks(path)
			if err == nil && !strings.HasSuffix(path, ".json.gz") {
				byCapture[target] = path
			}
		}
		if len(byCapture) > 0 {
			return
		}
		pattern = filepath.Join(pattern, "*")
	}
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
	return name == job.RunFile || isManifest(name) || strings.HasSuffix(name, job.SummaryExt)
}
