package nsys

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Each traced process gets a capture file of a little over 1 MiB at once,
// however little it records. Such a file counts as firstChunkUsed bytes of events.
const (
	firstChunk     = 1<<20 + 4096
	firstChunkUsed = 32 << 10
)

const (
	frequencyOption = "--gpu-metrics-frequency"
	// metricsFrequency is a tenth of nsys's own choice, which would fill a window by itself.
	metricsFrequency     = 1000
	nsysMetricsFrequency = 10000
	// metricsSampleSize allows for an event's 245 bytes, and 32 counters of 8.
	metricsSampleSize = 512
)

// Storage is how much the open window has captured.
type Storage struct {
	// Events estimates the bytes of events, which set the time that a save takes.
	Events int64
	// Disk is the size of the files.
	Disk int64
	// Largest is the size of the biggest file, to compare with Options.StorageLimit.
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
	if !s.Collecting() {
		s.opened = time.Time{}
		return storage
	}
	if s.opened.IsZero() {
		s.opened = time.Now()
	}
	storage.Events += s.metricsSize(time.Since(s.opened))
	return storage
}

// metricsSize estimates the GPU metrics, which nsys keeps outside the capture files.
func (s *Session) metricsSize(collecting time.Duration) int64 {
	if !s.HasCounters() {
		return 0
	}
	frequency := nsysMetricsFrequency
	for _, option := range s.collection {
		if chosen, err := strconv.Atoi(option.value()); err == nil && option.name == frequencyOption {
			frequency = chosen
		}
	}
	return int64(collecting.Seconds() * float64(frequency*metricsSampleSize*max(s.options.GPUs, 1)))
}

// Collecting reports whether nsys is writing a stream, as it does from a
// window's opening until its save is done. For a range that the program opens,
// nothing else shows that it has.
func (s *Session) Collecting() bool {
	entries, _ := os.ReadDir(s.options.Dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".qdstrm") {
			return true
		}
	}
	return false
}
