// Package job defines what gpuwrap stores about a job: the manifest that
// describes its allocation on a node, and a record for each wrapped run.
//
// Every file carries a format number. Later releases open every earlier format;
// within a format, fields are only added.
package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Format is the version of the files that this release writes.
const Format = 1

// LocalCluster is the cluster name of runs outside Slurm.
const LocalCluster = "local"

// maxFileSize is far above any real record, and bounds what a damaged one costs.
const maxFileSize = 64 << 20

// ErrNewerFormat marks a file from a later release.
var ErrNewerFormat = errors.New("written by a newer gpuwrap")

// OpenRegular opens path only if it is a regular file, without waiting on a FIFO.
func OpenRegular(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return file, nil
}

// IsOwn reports whether path belongs to the calling user, and is no link.
func IsOwn(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// ReadFile decodes one of gpuwrap's JSON files, of a format up to newest.
func ReadFile(path string, newest int, value any) error {
	file, err := OpenRegular(path, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := Decode(file, newest, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode is ReadFile for a stream.
func Decode(reader io.Reader, newest int, value any) error {
	content, err := io.ReadAll(io.LimitReader(reader, maxFileSize))
	if err != nil {
		return err
	}
	var header struct{ Format int }
	// gpuwrap writes the number first, and reading a large file twice is slow.
	head, _, _ := bytes.Cut(content[:min(len(content), 32)], []byte(","))
	if json.Unmarshal(append(bytes.Clone(head), '}'), &header) != nil || header.Format == 0 {
		if err := json.Unmarshal(content, &header); err != nil {
			return fmt.Errorf("damaged JSON: %w", err)
		}
	}
	switch {
	case header.Format < 1:
		return errors.New("not a gpuwrap file: it has no format number")
	case header.Format > newest:
		return fmt.Errorf("format %d: %w", header.Format, ErrNewerFormat)
	}
	if err := json.Unmarshal(content, value); err != nil {
		return fmt.Errorf("damaged JSON: %w", err)
	}
	return nil
}
