package archive

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// KeepFile in a job's directory exempts its raw traces from the quota.
const KeepFile = "keep"

// IsRaw recognises the large files of a run: nsys's captures and Ray's task events.
func IsRaw(name string) bool {
	extension := filepath.Ext(name)
	return extension == job.StreamExt || extension == job.ReportExt || IsRayExport(name) && extension != job.RemovedExt
}

// Place is the directory that takes a run's file.
func Place(name, runDir, rawDir string) string {
	if rawDir != "" && IsRaw(name) {
		return rawDir
	}
	return runDir
}

// Dirs are the places of a run's archived files.
func (r Run) Dirs() []string {
	if r.RawDir == "" || r.RawDir == r.Dir {
		return []string{r.Dir}
	}
	return []string{r.Dir, r.RawDir}
}

func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// RemoveRaw leaves a line in the file's place, for the report to show.
func RemoveRaw(path, why string) error {
	// In this order, it also works on a disk that is full.
	if err := os.Remove(path); err != nil {
		return err
	}
	_ = safefile.Write(stem(path)+job.RemovedExt, func(file *os.File) error {
		_, err := fmt.Fprintf(file, "removed on %s: %s\n", time.Now().Format(time.DateOnly), why)
		return err
	})
	return nil
}

// WhyRemoved is "" unless RemoveRaw took the window's trace.
func (r Run) WhyRemoved(window job.Window) string {
	for _, dir := range r.Dirs() {
		if file, err := safefile.OpenRegular(filepath.Join(dir, window.Stem()+job.RemovedExt), 0); err == nil {
			line, _ := io.ReadAll(io.LimitReader(file, 300))
			_ = file.Close()
			return strings.TrimSpace(string(line))
		}
	}
	return ""
}

// Raw is a raw trace in an archive.
type Raw struct {
	Path, RunDir string
	Size         int64
	Modified     time.Time
	// Summarized means that a report loses nothing without it.
	Summarized bool
	Kept       bool
}

// Stem is the same for a capture before and after its import.
func (r Raw) Stem() string { return stem(r.Path) }

// RawFiles lists those of one run.
func (r Run) RawFiles() (files []Raw) {
	exists := func(path string) bool { _, err := os.Lstat(path); return err == nil }
	for _, dir := range r.Dirs() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !archivable(entry) || !IsRaw(entry.Name()) {
				continue
			}
			if info, err := entry.Info(); err == nil {
				files = append(files, Raw{
					filepath.Join(dir, entry.Name()), r.Dir, info.Size(), info.ModTime(), exists(filepath.Join(r.Dir, stem(entry.Name())+job.SummaryExt)),
					r.Keep || exists(filepath.Join(r.Dir, "../..", KeepFile)),
				})
			}
		}
	}
	return files
}
