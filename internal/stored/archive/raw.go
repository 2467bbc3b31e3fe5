package archive

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// RayExportPrefix starts the names of Ray's task export files, rotated or not.
const RayExportPrefix = "event_EXPORT_TASK"

// IsRayExport recognises one by its name.
func IsRayExport(name string) bool { return strings.HasPrefix(name, RayExportPrefix) }

// IsRaw recognises the large files of a run: nsys's captures and Ray's task events.
func IsRaw(name string) bool {
	extension := filepath.Ext(name)
	if IsRayExport(name) {
		return extension != job.RemovedExt
	}
	return extension == job.StreamExt || extension == job.ReportExt
}

func isRawFile(entry fs.DirEntry) bool { return archivable(entry) && IsRaw(entry.Name()) }

// Place is the directory that takes a run's file.
func Place(name, runDir, rawDir string) string {
	if rawDir != "" && IsRaw(name) {
		return rawDir
	}
	return runDir
}

// stem is the same for a capture before and after its import.
func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// RemoveRaw removes a file, and leaves a line in its place for the report to show.
func RemoveRaw(path, why string) error {
	// Removing first makes room for the line on a disk that is full.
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
	const maxLine = 300
	for _, dir := range r.Dirs() {
		// A link could copy the start of any private file into a report.
		file, err := safefile.OpenRegular(filepath.Join(dir, window.Stem()+job.RemovedExt), syscall.O_NOFOLLOW)
		if err != nil {
			continue
		}
		line, _ := io.ReadAll(io.LimitReader(file, maxLine))
		_ = file.Close()
		return strings.TrimSpace(string(line))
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

func compareAge(a, b Raw) int { return a.Modified.Compare(b.Modified) }

func totalSize(files []Raw) (size int64) {
	for _, file := range files {
		size += file.Size
	}
	return size
}

// rawFiles lists those of the run's raw traces that may be removed. If it has others, the error says where.
func (r Run) rawFiles() (files []Raw, leftAlone error) {
	if r.isBehindLink() {
		return nil, fmt.Errorf("%s is a link, so the raw traces behind it were left alone", filepath.Dir(r.Dir))
	}
	for _, dir := range r.Dirs() {
		entries, _ := os.ReadDir(dir)
		if dir == r.Dir || r.rawDirConfirmed {
			files = append(files, rawFilesAmong(entries, dir, r.Dir)...)
		} else if slices.ContainsFunc(entries, isRawFile) {
			leftAlone = fmt.Errorf("the raw traces in %s were left alone, as your archive and raw_archive settings do not lead there", dir)
		}
	}
	kept := r.isKept()
	for i := range files {
		files[i].Kept = kept
	}
	return files, leftAlone
}

// rawFilesAmong picks the raw traces from the entries of dir. Their summaries are in runDir.
func rawFilesAmong(entries []fs.DirEntry, dir, runDir string) (files []Raw) {
	for _, entry := range entries {
		if !isRawFile(entry) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			continue // it has just been removed
		}
		files = append(files, Raw{
			Path:       filepath.Join(dir, entry.Name()),
			RunDir:     runDir,
			Size:       info.Size(),
			Modified:   info.ModTime(),
			Summarized: exists(filepath.Join(runDir, stem(entry.Name())+job.SummaryExt)),
		})
	}
	return files
}
