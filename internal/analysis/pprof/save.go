package pprof

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// Save is Write to a path that the user named. It refuses to replace a trace, and leaves no
// new file after a failure. It writes through a link or a device, and leaves that in place.
func Save(path string, runs []archive.Run) (written Written, err error) {
	write := func(file *os.File) (err error) {
		written, err = Write(file, runs)
		return err
	}
	if tracefile.MayBeOne(path) && !isProfile(path) {
		return written, fmt.Errorf("%s is a trace, and is not overwritten; name a new file", path)
	}
	err = safefile.WriteNamed(path, write)
	return written, err
}

// isProfile tells a file of Write's from a compressed trace. It starts with the empty string of its table.
func isProfile(path string) bool {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	content, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	want := message{}.bytes(profileString, nil)
	start, _ := io.ReadAll(io.LimitReader(content, int64(len(want))))
	return bytes.Equal(start, want)
}
