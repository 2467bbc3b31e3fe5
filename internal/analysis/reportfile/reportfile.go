// Package reportfile decides where a report's page or pack is written, and what it may replace.
package reportfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// Save writes the page to a path that the user named. It refuses to replace a trace, which
// "--html a.sqlite b.sqlite" would do. It writes through a link or a device, and leaves that in place.
func Save(path string, r *report.Report) error {
	if err := refuseTrace(path, false); err != nil {
		return err
	}
	return safefile.WriteNamed(path, func(file *os.File) error { return render.HTML(file, r) })
}

// SaveForRoot writes a page that was made for root from another user's job. The path may be in that user's
// directory, so nothing there is opened or followed unless it is root's own. The file is private.
func SaveForRoot(path, page string) error {
	write := func(file *os.File) error {
		_, err := file.WriteString(page)
		return err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return safefile.Write(path, write)
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if info.Sys().(*syscall.Stat_t).Uid != uint32(os.Geteuid()) || safefile.OthersCanReplace(dir) {
		return fmt.Errorf("%s exists, and another user can change it; name a new file", path)
	}
	if err := refuseTrace(path, false); err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return safefile.WriteNamed(path, write)
	}
	return safefile.Write(path, write)
}

func refuseTrace(path string, mayReplaceAPack bool) error {
	if !tracefile.MayBeOne(path) || mayReplaceAPack && archive.IsPack(path) {
		return nil
	}
	return fmt.Errorf("%s is a trace, and is not overwritten; name a new file", path)
}

// KeepInArchive writes the page into the job's archive, if the report covers one whole job of the caller's
// and nothing else. args are those that the report was asked for with.
func KeepInArchive(r *report.Report, args []string) {
	if slices.ContainsFunc(args, archive.NamesAStep) {
		return
	}
	if dir := ownJobDir(r); dir != "" {
		_ = replace(filepath.Join(dir, archive.ReportFile), r) // a full or read-only archive is no reason to withhold the report
	}
}

func ownJobDir(r *report.Report) string {
	if len(r.Jobs) != 1 || r.Runs[0].Bundle != "" || slices.ContainsFunc(r.Traces, report.Trace.IsLoose) {
		return ""
	}
	dir := r.Runs[0].JobDir()
	if dir == "" || !r.Runs[0].IsOwn() {
		return ""
	}
	if coversPartOfAJob(r) {
		return ""
	}
	// One run's directory can be named by itself, and its report is not the job's.
	if len(r.Runs) == 1 {
		if entries, _ := os.ReadDir(filepath.Join(dir, job.RunsDir)); len(entries) > 1 {
			return ""
		}
	}
	return dir
}

// coversPartOfAJob reports whether a label or a run's name left some of the one job's launches out.
func coversPartOfAJob(r *report.Report) bool {
	launches := map[*archive.Launch]bool{}
	for _, run := range r.Runs {
		launches[run.Launch] = true
	}
	return r.Runs[0].Launch != nil && len(launches) < r.Runs[0].Launch.Of
}

func replace(path string, r *report.Report) error {
	return safefile.Write(path, func(file *os.File) error { return render.HTML(file, r) })
}
