package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Pruned says what pruning did.
type Pruned struct {
	Files []Raw
	// Left is what counts toward the Quota afterwards.
	Freed, Left, Quota int64
	Err                error
}

// Lines words what the owner should hear of it.
func (p Pruned) Lines() (lines []string) {
	if len(p.Files) > 0 {
		lines = append(lines, fmt.Sprintf("removed your %s (%s) to stay within trace_quota, %s; reports are not affected",
			units.Plural(len(p.Files), "oldest raw trace"), units.Size(p.Freed), units.Size(p.Quota)))
	}
	if p.Left > p.Quota {
		lines = append(lines, fmt.Sprintf(`raw traces that are not summarised take %s, more than trace_quota; jobs are not traced by default until "gpuwrap prune" has made room (for Ray's task events, with --force)`, units.Size(p.Left)))
	}
	return lines
}

// Counted lists the raw traces under the quota, oldest first. Those that are kept,
// or that --output or raw_archive sent elsewhere, are not among them.
func (l Layout) Counted() (files []Raw) {
	paths, _ := filepath.Glob(filepath.Join(strings.NewReplacer("\x00", "*").Replace(quoteGlob(l.fill("\x00", "\x00"))), job.RunsDir, "*", "*"))
	var last string
	for _, path := range paths {
		if dir := filepath.Dir(path); dir != last && IsRaw(filepath.Base(path)) && safefile.IsOwn(dir) {
			// Only a record proves that the directory is gpuwrap's.
			if run, err := ReadRun(dir); err == nil {
				run.RawDir = ""
				files = append(files, Run{run, dir}.RawFiles()...)
			}
			last = dir
		}
	}
	files = slices.DeleteFunc(files, func(file Raw) bool { return file.Kept })
	slices.SortStableFunc(files, func(a, b Raw) int { return a.Modified.Compare(b.Modified) })
	return files
}

// Prune removes the chosen files in their order, until at most quota bytes of all are left.
func Prune(files []Raw, quota int64, chosen func(Raw) bool, remove func(Raw) error) Pruned {
	p := Pruned{Quota: quota}
	for _, file := range files {
		p.Left += file.Size
	}
	for _, file := range files {
		if p.Left <= quota || !chosen(file) {
			continue
		}
		// Another task may be pruning too.
		if err := remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			p.Err = errors.Join(p.Err, err)
			continue
		}
		p.Files, p.Freed, p.Left = append(p.Files, file), p.Freed+file.Size, p.Left-file.Size
	}
	return p
}

// Enforce removes the oldest summarised traces past the quota, and notes for the
// wrapper whether that was enough. A quota of 0 is none.
func (l Layout) Enforce(quota int64) (p Pruned) {
	if quota > 0 {
		p = Prune(l.Counted(), quota, func(file Raw) bool { return file.Summarized }, func(file Raw) error {
			return RemoveRaw(file.Path, "the user's raw traces had passed trace_quota, "+units.Size(quota))
		})
	}
	if l.Outputs != "" && p.Left > quota {
		_ = cmp.Or(os.MkdirAll(filepath.Dir(l.overQuotaFile()), 0o700), os.WriteFile(l.overQuotaFile(), nil, 0o600))
	} else if l.Outputs != "" {
		_ = os.Remove(l.overQuotaFile())
	}
	return p
}

func (l Layout) overQuotaFile() string { return filepath.Join(filepath.Dir(l.Outputs), "over-quota") }

// IsOverQuota is what the last Enforce found.
func (l Layout) IsOverQuota() bool {
	_, err := os.Lstat(l.overQuotaFile())
	return l.Outputs != "" && err == nil
}
