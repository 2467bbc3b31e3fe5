package nsys

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Each traced process gets a capture file of a little over 1 MiB at once,
// however little it records.
const (
	firstChunk     = 1<<20 + 4096
	firstChunkUsed = 32 << 10
)

// Storage is how much the open window has captured.
type Storage struct {
	// Events estimates the bytes of events, which set the time that a save takes.
	Events int64
	// Disk is the size of the files.
	Disk int64
	// Largest is the biggest file, to hold against Options.StorageLimit.
	Largest int64
}

// Storage measures the capture files. The .qdstrm does not grow until a save.
func (s *Session) Storage() Storage {
	var storage Storage
	_ = filepath.WalkDir(filepath.Join(s.options.Dir, "nvidia"), func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !strings.HasSuffix(path, "_storage.dat") {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			storage.Events += max(info.Size()-firstChunk, firstChunkUsed)
			storage.Disk += info.Size()
			storage.Largest = max(storage.Largest, info.Size())
		}
		return nil
	})
	return storage
}

// Collecting reports whether nsys is writing a stream, as it does from a
// window's opening until its save is done. For a range that the program opens,
// that is the only sign.
func (s *Session) Collecting() bool {
	entries, _ := os.ReadDir(s.options.Dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".qdstrm") {
			return true
		}
	}
	return false
}
