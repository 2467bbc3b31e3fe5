package summarize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// conversion is a trace file that may need nsys before it can be read.
type conversion struct {
	path string
	// writer is the nsys that a record says made the file. It is never run on that word alone.
	writer string
	// keepAs, if set, is where to keep the report that is imported from a stream.
	keepAs string
	// run is nil unless the file is one of a run's windows.
	run *archive.Run
}

// Readable calls use with a file that package trace can read: the one at path, or an export
// of it that lasts for the call. writer is the nsys that the run's record names, if any. It is tried
// early if the user's settings or the usual places yield it too, and is otherwise only named in errors.
func (s *Summarizer) Readable(ctx context.Context, path, writer string, use func(string) error) error {
	return s.withReadable(ctx, conversion{path: path, writer: writer}, use)
}

func (s *Summarizer) withReadable(ctx context.Context, c conversion, use func(string) error) error {
	file, err := tracefile.Identify(c.path)
	switch {
	case err != nil:
		return err
	case trace.CanRead(file):
		return use(c.path)
	case file.Format.IsBundle():
		return tracefile.Unsupported("this is a tar or zip file within another; unpack the outer one first")
	}
	scratch, err := tracefile.Scratch(s.Env.Get("TMPDIR"))
	if err != nil {
		return Deferred{err}
	}
	defer os.RemoveAll(scratch)
	if file.IsCompressed {
		c.path, err = tracefile.Expand(ctx, c.path, scratch)
		if err != nil {
			return fmt.Errorf("decompressing it: %w", err)
		}
		file.IsCompressed = false
	}
	if trace.CanRead(file) {
		return use(c.path)
	}
	return s.convert(ctx, c, file.Format == tracefile.NsysStream, scratch, use)
}

// convert keeps its room until the export has been used, as a TMPDIR in memory counts too.
func (s *Summarizer) convert(ctx context.Context, c conversion, isStream bool, scratch string, use func(string) error) error {
	if isStream && !nsys.IsWholeStream(c.path) {
		return errors.New("nsys was killed before it finished this .qdstrm")
	}
	info, err := os.Stat(c.path)
	if err != nil {
		return err
	}
	need, _ := nsys.ConversionCost(info.Size())
	release, err := s.makeRoom(ctx, need)
	if err != nil {
		return Deferred{err}
	}
	defer release()
	export, err := s.export(ctx, c, isStream, scratch)
	if err != nil {
		return err
	}
	return use(export)
}

// export converts a stream or a report into an SQLite file in scratch.
func (s *Summarizer) export(ctx context.Context, c conversion, isStream bool, scratch string) (string, error) {
	converter := nsys.Converter{Tools: s.tools(c.writer), Env: s.Env.With("TMPDIR=" + scratch)}
	explain := func(err error) error {
		if c.writer == "" || containsProgram(converter.Tools, c.writer) {
			return err
		}
		writer := text.Printable(text.Clip(c.writer, 200))
		return fmt.Errorf("%w; the run's record says that it was traced with %s: if you trust that program, name it with --nsys", err, writer)
	}

	// nsys goes by a file's extension, and writes beside it. So it gets a link in scratch.
	source, _ := filepath.Abs(c.path)
	report := filepath.Join(scratch, filepath.Base(cmp.Or(c.keepAs, "trace"+job.ReportExt)))
	link := report
	if isStream {
		link = filepath.Join(scratch, "trace"+job.StreamExt)
	}
	if err := os.Symlink(source, link); err != nil {
		return "", Deferred{err}
	}
	if isStream {
		if err := converter.Import(ctx, link, report); err != nil {
			return "", Deferred{explain(err)}
		}
	}

	export := filepath.Join(scratch, "trace"+job.ExportExt)
	if err := converter.Export(ctx, report, export); err != nil {
		if isStream || errors.Is(err, nsys.ErrNotFound) {
			return "", Deferred{explain(err)}
		}
		return "", explain(whyNotExported(ctx, converter, tracefile.Writer(c.path), err))
	}
	if isStream && c.keepAs != "" {
		_ = archive.CopyFile(report, filepath.Dir(c.keepAs)) // failing that, the stream stays
	}
	return export, nil
}

// whyNotExported compares the releases, since an nsys that is too old only complains of protobuf.
func whyNotExported(ctx context.Context, converter nsys.Converter, writer string, err error) error {
	newest := ""
	for _, tool := range converter.Tools {
		if version := converter.Version(ctx, tool); version != "" && nsys.CompareVersions(version, newest) > 0 {
			newest = version
		}
	}
	switch {
	case newest == "":
		return fmt.Errorf("it is damaged, or newer than this nsys: %w", err)
	case writer == "":
		return fmt.Errorf("it is damaged or cut short, or newer than nsys %s, the newest here; it does not say which nsys wrote it", newest)
	case nsys.CompareVersions(writer, newest) > 0:
		return tracefile.Unsupported(fmt.Sprintf("nsys %s wrote it, and the newest here is %s, which cannot read it; "+
			"name a newer one with --nsys, or run nsys export --type=sqlite where it was made", writer, newest))
	}
	return fmt.Errorf("it is damaged, as nsys %s should read what %s wrote: %w", newest, writer, err)
}

// tools lists the copies of nsys to try: the user's choice, and then those that are installed.
// Of these the writer comes first, since an older nsys cannot read its files.
func (s *Summarizer) tools(writer string) []string {
	tools := nsys.Candidates(cmp.Or(s.root, "/"), s.Env.Get)
	if at := slices.IndexFunc(tools, func(tool string) bool { return isSameProgram(tool, writer) }); at >= 0 {
		tools = putFirst(tools, tools[at])
	}
	if s.Nsys == "" {
		return tools
	}
	if chosen, err := nsys.Find(s.Nsys, s.Env.Get); err == nil {
		tools = putFirst(tools, chosen)
	}
	return tools
}

func putFirst(tools []string, first string) []string {
	others := slices.DeleteFunc(tools, func(tool string) bool { return tool == first })
	return append([]string{first}, others...)
}

func containsProgram(tools []string, path string) bool {
	return slices.ContainsFunc(tools, func(tool string) bool { return isSameProgram(tool, path) })
}

// isSameProgram looks through links, as nsys is usually installed behind several.
func isSameProgram(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
