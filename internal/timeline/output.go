package timeline

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/job"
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
	o := &output{dir: dir}
	var files []os.FileInfo
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, stagingPrefix):
			_ = os.RemoveAll(filepath.Join(dir, name)) // of a run that was killed
		case name == IndexFile || name == OverviewFile || isPart(name):
			o.earlier = append(o.earlier, filepath.Join(dir, name))
			if info, err := entry.Info(); err == nil {
				files = append(files, info)
			}
		}
	}
	for _, in := range inputs {
		if info, err := os.Stat(in.Path); err == nil && slices.ContainsFunc(files, func(f os.FileInfo) bool { return os.SameFile(f, info) }) {
			return nil, fmt.Errorf("the input %s would be overwritten; choose another directory", in.Path)
		}
	}
	if index := filepath.Join(dir, IndexFile); slices.Contains(o.earlier, index) && job.ReadFile(index, math.MaxInt, &struct{}{}) != nil {
		return nil, fmt.Errorf("%s is not gpuwrap's, and would be overwritten; choose another directory", index)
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
