package testbed

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/test/expect"
)

// TimelineEvent is an event as a strict parser reads it. Times stay text, to keep their nanoseconds.
type TimelineEvent struct {
	Ph, Cat, Name string
	Pid, Tid      int
	Ts, Dur       json.Number
	ID            json.RawMessage
	Args          map[string]any
}

// EachEvent reads every part in dir with the standard library, and fails on one that is not whole.
func EachEvent(dir string, visit func(part string, event TimelineEvent)) error {
	for _, path := range expect.Glob(dir, "part-*.json.gz") {
		content, err := Unzip(path)
		var part struct{ TraceEvents []TimelineEvent }
		if err == nil {
			err = json.Unmarshal(content, &part)
		}
		if err != nil || !utf8.Valid(content) {
			return fmt.Errorf("%s is not valid: %w", path, err)
		}
		for _, event := range part.TraceEvents {
			visit(filepath.Base(path), event)
		}
	}
	return nil
}

// Unzip returns a gzipped file's content.
func Unzip(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}
