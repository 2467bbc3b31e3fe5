package timeline_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const filesOfOnePart = "index.json overview.json.gz part-00000.json.gz"

func listing(t *testing.T, dir string) string {
	entries, err := os.ReadDir(dir)
	Must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func oneEvent(t *testing.T) archive.Selection { return files(t, list(span("kernel", "k", 0, 1))) }

func TestATimelineReplacesAnEarlierOne(t *testing.T) {
	many := list(slices.Repeat([]string{span("kernel", "k", 0, 1)}, 100)...)
	first := write(t, files(t, many), timeline.Options{MaxSize: timeline.LeastMaxSize})
	Equal(t, "the first has several parts", len(first.Parts) > 1, true)
	WriteFile(t, first.dir+"/.gpuwrap-timeline-of-a-killed-run/part-00000.json.gz", "")
	write(t, oneEvent(t), timeline.Options{Dir: first.dir})
	Equal(t, "the files", listing(t, first.dir), filesOfOnePart)
}

// An index may come with an archive that somebody else made.
func TestAnIndexCannotNameOtherFilesToDelete(t *testing.T) {
	for _, name := range []string{"thesis.tex", ".bashrc", "../outside", "part-00007-abc.json.gz"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/out"
			WriteFile(t, dir+"/index.json", fmt.Sprintf(`{"format":1,"clock":"any","parts":[{"file":%q}]}`, name))
			path := WriteFile(t, filepath.Join(dir, name), "mine")
			if _, err := tryWrite(t, oneEvent(t), timeline.Options{Dir: dir}); err != nil {
				Fails(t, err, "is not of an earlier timeline")
			}
			Equal(t, "the file", Content(t, path), "mine")
		})
	}
}

func TestOtherFilesWithATimelinesNamesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"index.json", "overview.json.gz", "part-00000.json.gz"} {
		t.Run(name, func(t *testing.T) {
			dir := Tree(t, map[string]string{name: `{"format":1}`})
			_, err := tryWrite(t, oneEvent(t), timeline.Options{Dir: dir})
			Fails(t, err, name+" is not of an earlier timeline")
			Equal(t, "the files", listing(t, dir), name)
		})
	}
}

func TestAFailedTimelineLeavesTheEarlierOne(t *testing.T) {
	dir := write(t, oneEvent(t), timeline.Options{}).dir
	index := Content(t, dir+"/index.json")
	options := timeline.Options{Dir: dir, MaxSize: timeline.DefaultMaxSize, Converter: &summarize.Summarizer{}}

	_, err := tryWrite(t, archive.Selection{Files: []string{dir + "/part-00000.json.gz"}}, options)
	Fails(t, err, "would be overwritten")

	w, err := tryWrite(t, files(t, "hello"), options)
	Equal(t, "the error with no events", err, timeline.ErrNothing)
	Contains(t, w.Inputs[0].Error, "not a trace")

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = timeline.Write(interrupted, oneEvent(t), options)
	Equal(t, "the error is the interruption", errors.Is(err, context.Canceled), true)

	Equal(t, "the files", listing(t, dir), filesOfOnePart)
	Equal(t, "the index", Content(t, dir+"/index.json"), index)
}
