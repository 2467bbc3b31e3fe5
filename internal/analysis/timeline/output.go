package timeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

const stagingPrefix = ".gpuwrap-timeline-"

// partFile is the name of a part. They count from 0.
func partFile(number int) string { return fmt.Sprintf("part-%05d.json.gz", number) }

// looksLikeOutput also holds for other programs' files that a reader of parts would take for ours.
func looksLikeOutput(name string) bool {
	looksLikePart, _ := filepath.Match("part-[0-9]*.json.gz", name) // the pattern is valid
	return looksLikePart || name == IndexFile || name == OverviewFile
}

// earlierFiles returns the names of the files of the timeline in dir, if its index shows
// that there is one. The index may be somebody else's, as in an unpacked archive, and
// these files will be deleted. So it gives only the number of parts, never a name.
func earlierFiles(dir string) map[string]bool {
	var index Index
	if err := safefile.ReadJSON(filepath.Join(dir, IndexFile), IndexFormat, &index); err != nil || index.Clock == "" {
		return nil
	}
	names := map[string]bool{IndexFile: true, OverviewFile: true}
	for number := range index.Parts {
		names[partFile(number)] = true
	}
	return names
}

// output is a directory in which files appear only once all are whole. Until
// then they are in staging, a hidden directory within it.
type output struct {
	dir, staging string
	// earlier lists the files of the timeline that the new one replaces, with its index last.
	earlier []string
}

// stage prepares dir. It fails if that would cost an input, or any file but an earlier timeline's.
func stage(dir string, inputs []*Input) (*output, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	isEarlier := earlierFiles(dir)
	o := &output{dir: dir}
	for _, entry := range slices.Backward(entries) {
		name := entry.Name()
		path := filepath.Join(dir, name)
		switch {
		case strings.HasPrefix(name, stagingPrefix):
			_ = os.RemoveAll(path) // left by a run that was killed
		case isEarlier[name]:
			o.earlier = append(o.earlier, path)
		case looksLikeOutput(name):
			return nil, fmt.Errorf("%s is not of an earlier timeline, and is in the way; choose another directory", path)
		}
	}
	if err := o.checkNoInputIsReplaced(inputs); err != nil {
		return nil, err
	}
	o.staging, err = os.MkdirTemp(dir, stagingPrefix)
	return o, err
}

func (o *output) checkNoInputIsReplaced(inputs []*Input) error {
	var replaced []os.FileInfo
	for _, path := range o.earlier {
		if info, err := os.Lstat(path); err == nil {
			replaced = append(replaced, info)
		}
	}
	for _, in := range inputs {
		input, err := os.Stat(in.Path)
		isInput := func(file os.FileInfo) bool { return os.SameFile(file, input) }
		if err == nil && slices.ContainsFunc(replaced, isInput) {
			return fmt.Errorf("the input %s would be overwritten; choose another directory", in.Path)
		}
	}
	return nil
}

// commit puts the new files in place of the earlier ones. It goes backward by name,
// so that the new index appears only after all that it lists.
func (o *output) commit() error {
	entries, err := os.ReadDir(o.staging)
	if err != nil {
		return err
	}
	for _, path := range o.earlier {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	for _, entry := range slices.Backward(entries) {
		if err := os.Rename(filepath.Join(o.staging, entry.Name()), filepath.Join(o.dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) discard() { _ = os.RemoveAll(o.staging) }
