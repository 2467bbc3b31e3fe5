package safefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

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
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return file, nil
}

// Read returns the start of a regular file, up to a size.
func Read(path string, limit int64) ([]byte, error) {
	file, err := OpenRegular(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// ReadJSON decodes one of gpuwrap's JSON files, of a format up to newest.
func ReadJSON(path string, newest int, value any) error {
	file, err := OpenRegular(path, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := DecodeJSON(file, newest, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// DecodeJSON is ReadJSON for a stream.
func DecodeJSON(reader io.Reader, newest int, value any) error {
	content, err := io.ReadAll(io.LimitReader(reader, maxFileSize))
	if err != nil {
		return err
	}
	format, err := formatOf(content)
	switch {
	case err != nil:
		return fmt.Errorf("damaged JSON: %w", err)
	case format < 1:
		return errors.New("not a gpuwrap file: it has no format number")
	case format > newest:
		return fmt.Errorf("format %d: %w", format, ErrNewerFormat)
	}
	if err := json.Unmarshal(content, value); err != nil {
		return fmt.Errorf("damaged JSON: %w", err)
	}
	return nil
}

func formatOf(content []byte) (int, error) {
	var header struct{ Format int }
	// gpuwrap writes the number first, and parsing a large file twice is slow.
	firstField, _, _ := bytes.Cut(content[:min(len(content), 32)], []byte(","))
	err := json.Unmarshal(append(bytes.Clone(firstField), '}'), &header)
	if err != nil || header.Format == 0 {
		err = json.Unmarshal(content, &header)
	}
	return header.Format, err
}
