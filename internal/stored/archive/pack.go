package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Pack writes a gzipped tar file with one directory, top. That holds the documents, by their names, and a
// copy of each run's job without its raw traces, which are large and hold the job's environment.
func Pack(out io.Writer, top string, documents map[string][]byte, runs []Run) error {
	compressor := gzip.NewWriter(out)
	p := packer{Writer: tar.NewWriter(compressor), top: top, now: time.Now(), done: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(documents)) {
		p.addBytes(name, documents[name])
	}
	for _, run := range runs {
		p.addRun(run)
	}
	return errors.Join(p.err, p.Close(), compressor.Close())
}

// IsPack goes by the first member, which is the page.
func IsPack(file string) bool {
	opened, err := safefile.OpenRegular(file, 0)
	if err != nil {
		return false
	}
	defer opened.Close()
	content, err := gzip.NewReader(opened)
	if err != nil {
		return false
	}
	first, err := tar.NewReader(content).Next()
	return err == nil && strings.HasPrefix(first.Name, "gpuwrap-") && path.Base(first.Name) == ReportFile && first.Uname == ""
}

// packer does nothing after its first error.
type packer struct {
	*tar.Writer
	top string
	now time.Time
	// done holds the jobs' directories that have been added.
	done map[string]bool
	err  error
}

// isShared names the files that a report needs. Whatever else lies in an archive may be anything.
func isShared(name string) bool {
	return isRecord(name) || job.IsRayTally(name) ||
		slices.Contains([]string{job.SeriesFile, job.StacksFile, job.LastStacksFile, job.OOMKilledFile, job.OutcomeFile}, name)
}

func (p *packer) addRun(run Run) {
	jobDir := "job-" + text.FileName(run.JobID())
	if from := run.JobDir(); from != "" && !p.done[from+"/"+jobDir] {
		p.done[from+"/"+jobDir] = true
		p.addFiles(from, jobDir)
	}
	runDir := path.Join(jobDir, job.RunsDir, filepath.Base(run.Dir))
	p.addFiles(run.Dir, runDir)
	if run.Tracing == nil {
		return
	}
	for _, window := range run.Tracing.Windows {
		hasFile := func(dir string) bool {
			stem := filepath.Join(dir, window.Stem())
			return exists(stem+job.SummaryExt) || exists(stem+job.ReportExt) || exists(stem+job.StreamExt)
		}
		why := run.WhyRemoved(window)
		if why == "" && slices.ContainsFunc(run.Dirs(), hasFile) {
			why = "left out by gpuwrap pack"
		}
		if why != "" {
			p.addBytes(path.Join(runDir, window.Stem()+job.RemovedExt), []byte(why+"\n"))
		}
	}
}

func (p *packer) addFiles(from, to string) {
	entries, err := os.ReadDir(from)
	p.fail(err)
	for _, entry := range entries {
		if archivable(entry) && isShared(entry.Name()) && p.err == nil {
			p.fail(p.addFile(filepath.Join(from, entry.Name()), path.Join(to, entry.Name())))
		}
	}
}

func (p *packer) addFile(from, name string) error {
	file, err := safefile.OpenRegular(from, syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return p.add(name, info.Size(), file)
}

func (p *packer) addBytes(name string, content []byte) {
	if p.err == nil {
		p.fail(p.add(name, int64(len(content)), bytes.NewReader(content)))
	}
}

// add takes only size bytes, as the file of a running job may grow meanwhile.
func (p *packer) add(name string, size int64, content io.Reader) error {
	if err := p.WriteHeader(&tar.Header{Name: path.Join(p.top, name), Size: size, Mode: 0o644, ModTime: p.now}); err != nil {
		return err
	}
	if _, err := io.CopyN(p, content, size); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (p *packer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}
