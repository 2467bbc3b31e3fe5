package timeline

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

const stagingPrefix = ".gpuwrap-timeline-"

func isPart(name string) bool {
	matches, _ := filepath.Match("part-[0-9]*.json.gz", name)
	return matches
}

// output is a directory in which files appear only once all are whole.
type output struct {
	dir, staging string
	// earlier lists what a former timeline left, which the new one replaces.
	earlier []string
}

func stage(dir string, inputs []*Input) (*output, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	// Only an index proves that files are an earlier timeline's.
	var earlier Index
	ours := map[string]bool{}
	if safefile.ReadJSON(filepath.Join(dir, IndexFile), IndexFormat, &earlier) == nil && earlier.Clock != "" {
		ours[IndexFile], ours[OverviewFile] = true, true
		for _, part := range earlier.Parts {
			ours[part.File] = true
		}
	}
	o := &output{dir: dir}
	var files []os.FileInfo
	for _, entry := range slices.Backward(entries) {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, stagingPrefix):
			_ = os.RemoveAll(filepath.Join(dir, name)) // of a run that was killed
		case ours[name]:
			o.earlier = append(o.earlier, filepath.Join(dir, name))
			if info, err := entry.Info(); err == nil {
				files = append(files, info)
			}
		case name == IndexFile || name == OverviewFile || isPart(name):
			return nil, fmt.Errorf("%s is not of an earlier timeline, and is in the way; choose another directory", filepath.Join(dir, name))
		}
	}
	for _, in := range inputs {
		if info, err := os.Stat(in.Path); err == nil && slices.ContainsFunc(files, func(f os.FileInfo) bool { return os.SameFile(f, info) }) {
			return nil, fmt.Errorf("the input %s would be overwritten; choose another directory", in.Path)
		}
	}
	o.staging, err = os.MkdirTemp(dir, stagingPrefix)
	return o, err
}

// commit moves the index last, so that one which is there speaks of whole parts.
func (o *output) commit() error {
	entries, err := os.ReadDir(o.staging)
	for _, path := range o.earlier {
		err = cmp.Or(err, os.Remove(path))
	}
	for _, entry := range slices.Backward(entries) {
		if err == nil {
			err = os.Rename(filepath.Join(o.staging, entry.Name()), filepath.Join(o.dir, entry.Name()))
		}
	}
	return err
}

func (o *output) discard() { _ = os.RemoveAll(o.staging) }
