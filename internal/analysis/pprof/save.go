package pprof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// Save is Write to a path that the user named. It refuses to replace a trace, and leaves no
// new file after a failure. It writes through a link or a device, and leaves that in place.
func Save(path string, runs []archive.Run) (written Written, err error) {
	write := func(file *os.File) (err error) {
		written, err = Write(file, runs)
		return err
	}
	if _, err := trace.Sniff(path); err == nil && !isProfile(path) {
		return written, fmt.Errorf("%s is a trace, and is not overwritten; name a new file", path)
	}
	if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
		err = safefile.Write(path, write)
		return written, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return written, err
	}
	err = errors.Join(write(file), file.Close())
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
