package nsys

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// IsWholeStream reports whether nsys finished writing a .qdstrm. The importer
// refuses any other.
func IsWholeStream(path string) bool {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() <= int64(len(tracefile.StreamMark)) {
		return false
	}
	tail := make([]byte, len(tracefile.StreamMark))
	_, err = file.ReadAt(tail, info.Size()-int64(len(tail)))
	return err == nil && string(tail) == tracefile.StreamMark
}

// ConversionCost estimates what importing and exporting a capture of this size
// takes. It is a little above what was measured: see docs/measurements.md.
func ConversionCost(size int64) (memory int64, duration time.Duration) {
	const (
		emptyCapture  = units.MiB
		baseMemory    = 96 * units.MiB
		memoryPerByte = 60
		timePerMiB    = 600 * time.Millisecond
	)
	eventBytes := max(size-emptyCapture, 0)
	eventMiB := float64(eventBytes) / float64(units.MiB)
	return baseMemory + memoryPerByte*eventBytes, time.Second + time.Duration(eventMiB*float64(timePerMiB))
}

// Converter turns nsys's files into ones that gpuwrap can read.
type Converter struct {
	// Tools are the copies of nsys to try in turn: a file needs one at least as
	// new as its writer.
	Tools []string
	Env   environ.List
}

// Import turns a .qdstrm into an .nsys-rep.
func (c Converter) Import(ctx context.Context, stream, report string) error {
	var all []string
	for _, nsys := range c.Tools {
		all = append(all, findImporters(ctx, nsys, c.Env)...)
	}
	if len(all) == 0 && len(c.Tools) > 0 {
		return noImporter(c.Tools[0])
	}
	return tryEach(slices.Compact(all), func(importer string) error { return c.importPatiently(ctx, importer, stream, report) })
}

// importPatiently tries again, because on a busy machine the importer crashes or gives up on about one sound stream in a hundred.
func (c Converter) importPatiently(ctx context.Context, importer, stream, report string) (err error) {
	const tries = 3
	for range tries {
		err = c.importWith(ctx, importer, stream, report)
		if ctx.Err() != nil || !hasFailedByItself(err) {
			break
		}
	}
	return err
}

// hasFailedByItself is false for a program that never started, or that was killed, as for lack of memory.
func hasFailedByItself(err error) bool {
	var ended interface{ Sys() any }
	if !errors.As(err, &ended) {
		return false
	}
	status, _ := ended.Sys().(syscall.WaitStatus)
	return status.Exited() || status.Signal() == syscall.SIGSEGV || status.Signal() == syscall.SIGABRT
}

func noImporter(nsys string) error { return errors.New("there is no QdstrmImporter beside " + nsys) }

func (c Converter) importWith(ctx context.Context, importer, stream, report string) error {
	_ = os.Remove(report) // an earlier importer may have left one
	err := c.run(ctx, "QdstrmImporter", importer, "--input-file", stream, "--output-file", report)
	// It also exits with an error when it merely skipped some events. The report then says so.
	if err != nil && !hasExited(err) {
		return err
	}
	info, statErr := os.Stat(report)
	if statErr == nil && info.Size() > 0 {
		return nil
	}
	return cmp.Or(err, errors.New("QdstrmImporter wrote no report"))
}

// hasExited tells a program that chose its exit status from one that was killed or never started.
func hasExited(err error) bool {
	var status interface{ Exited() bool }
	return errors.As(err, &status) && status.Exited()
}

// CheckImporter fails unless an importer that belongs to this nsys starts.
func CheckImporter(ctx context.Context, nsys string, env []string) error {
	err := noImporter(nsys)
	for _, importer := range findImporters(ctx, nsys, env) {
		var output strings.Builder
		command := subprocess.Command{Path: importer, Args: []string{"--help"}, Env: env, Stdout: &output, Stderr: &output}
		runErr := command.Run(ctx)
		// Its exit status says nothing: it may fail even as it prints its help.
		if strings.Contains(output.String(), "--input-file") {
			return nil
		}
		reason := Complaint(output.String())
		if reason == "" && runErr != nil {
			reason = runErr.Error()
		}
		err = errors.New("QdstrmImporter does not start: " + reason)
	}
	return err
}

// Export turns an .nsys-rep into an SQLite file.
func (c Converter) Export(ctx context.Context, report, export string) error {
	output := "--output=" + strings.ReplaceAll(export, "%", "%%") // nsys expands % in a file's name
	return tryEach(c.Tools, func(nsys string) error {
		// An nsys that is too old fails, and leaves a valid file with no events.
		_ = os.Remove(export)
		return c.run(ctx, "nsys export", nsys, "export", "--type=sqlite", output, report)
	})
}

// Version returns the release that an nsys states, such as "2025.3.1", or "".
func (c Converter) Version(ctx context.Context, nsys string) string {
	var output strings.Builder
	_ = subprocess.Command{Path: nsys, Args: []string{"--version"}, Env: c.Env, Stdout: &output}.Run(ctx) // it then states none
	_, version, _ := strings.Cut(output.String(), " version ")
	parts := strings.SplitN(strings.TrimSpace(version), ".", 4)
	return text.Clip(strings.Join(parts[:min(len(parts), 3)], "."), 20)
}

// CompareVersions orders releases such as "2025.3.1".
func CompareVersions(a, b string) int {
	numbers := func(version string) (all []int) {
		for part := range strings.SplitSeq(version, ".") {
			number, _ := strconv.Atoi(part) // what is no number comes first
			all = append(all, number)
		}
		return all
	}
	return slices.Compare(numbers(a), numbers(b))
}

// tryEach stops at the first tool that succeeds. If all fail, it returns the first one's error.
func tryEach(tools []string, try func(string) error) error {
	first := ErrNotFound
	for i, tool := range tools {
		err := try(tool)
		if err == nil {
			return nil
		}
		if i == 0 {
			first = err
		}
	}
	return first
}

func (c Converter) run(ctx context.Context, what, path string, args ...string) error {
	var output strings.Builder
	command := subprocess.Command{
		Path:   path,
		Args:   args,
		Env:    c.Env,
		Stdout: &output,
		Stderr: &output,
		// A second Ctrl-C ends gpuwrap outright, and must reach nsys's children too.
		Foreground: true,
		Expendable: true,
	}
	if err := command.Run(ctx); err != nil {
		return failure(what, err, output.String())
	}
	return nil
}
