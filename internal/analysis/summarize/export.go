package summarize

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// Readable calls use with a file that package trace can read: the one at path,
// or an export of it that lasts for the call. writer is the nsys to try first.
func (s *Summarizer) Readable(ctx context.Context, path, writer string, use func(string) error) error {
	return s.readable(ctx, path, writer, "", use)
}

// readable keeps an imported report as keepAs unless that is empty.
func (s *Summarizer) readable(ctx context.Context, path, writer, keepAs string, use func(string) error) error {
	format, err := trace.Sniff(path)
	if err != nil {
		return err
	}
	if format == trace.NsysExport || format == trace.JSON {
		return use(path)
	}
	if format == trace.NsysStream && !nsys.IsWholeStream(path) {
		return errors.New("nsys was killed before it finished this .qdstrm")
	}
	release, err := s.makeRoom(ctx, path)
	if err != nil {
		return Deferred{err}
	}
	defer release()
	s.Progress.Doing("converting " + filepath.Base(path) + " with nsys")
	defer s.Progress.Doing("")
	scratch, err := os.MkdirTemp(s.Env.Get("TMPDIR"), "gpuwrap-convert-")
	if err != nil {
		if scratch, err = os.MkdirTemp("/tmp", "gpuwrap-convert-"); err != nil {
			return Deferred{err}
		}
	}
	defer os.RemoveAll(scratch)

	// nsys goes by a file's extension, and writes beside it.
	name := filepath.Base(keepAs)
	if keepAs == "" {
		name = "trace" + job.ReportExt
	}
	report, export := filepath.Join(scratch, name), filepath.Join(scratch, "trace.sqlite")
	converter := nsys.Converter{Tools: s.tools(writer), Env: s.Env.With("TMPDIR=" + scratch)}
	absolute, _ := filepath.Abs(path)
	if format == trace.NsysReport {
		err = os.Symlink(absolute, report)
	} else if err = os.Symlink(absolute, filepath.Join(scratch, "trace"+job.StreamExt)); err == nil {
		err = converter.Import(ctx, filepath.Join(scratch, "trace"+job.StreamExt), report)
	}
	if err != nil {
		return Deferred{err}
	}
	if err := converter.Export(ctx, report, export); errors.Is(err, nsys.ErrNotFound) || format == trace.NsysStream && err != nil {
		return Deferred{err}
	} else if err != nil {
		return fmt.Errorf("it is damaged, or newer than this nsys: %w", err)
	}
	if format == trace.NsysStream && keepAs != "" {
		_ = archive.CopyFile(report, filepath.Dir(keepAs)) // failing that, the stream stays
	}
	return use(export)
}

func (s *Summarizer) tools(writer string) []string {
	var tools []string
	for _, preferred := range []string{s.Nsys, writer} {
		if path, err := nsys.Find(preferred, s.Env.Get); preferred != "" && err == nil {
			tools = append(tools, path)
		}
	}
	for _, path := range nsys.Candidates("/", s.Env.Get) {
		if !slices.Contains(tools, path) {
			tools = append(tools, path)
		}
	}
	return slices.Compact(tools)
}
