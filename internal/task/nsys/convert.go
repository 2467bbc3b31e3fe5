package nsys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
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
	if err != nil || info.Size() <= int64(len(trace.StreamMark)) {
		return false
	}
	tail := make([]byte, len(trace.StreamMark))
	_, err = file.ReadAt(tail, info.Size()-int64(len(tail)))
	return err == nil && string(tail) == trace.StreamMark
}

// ConversionCost estimates what importing and exporting a capture of this size
// takes. It is a little above what was measured: see docs/measurements.md.
func ConversionCost(size int64) (memory int64, duration time.Duration) {
	events := max(size-units.MiB, 0)
	return 96*units.MiB + 60*events, time.Second + time.Duration(float64(events)/float64(units.MiB)*0.6*float64(time.Second))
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
	var tools []string
	for _, nsys := range c.Tools {
		tools = append(tools, importers(nsys)...)
	}
	if len(tools) == 0 && len(c.Tools) > 0 {
		return errors.New("there is no QdstrmImporter beside " + c.Tools[0])
	}
	return tryEach(slices.Compact(tools), func(importer string) error {
		_ = os.Remove(report) // the last try's
		err := c.run(ctx, "QdstrmImporter", importer, "--input-file", stream, "--output-file", report)
		// It also fails when it merely skipped some events, as the report then records.
		exit, exited := errors.AsType[*exec.ExitError](err)
		if info, statErr := os.Stat(report); statErr == nil && info.Size() > 0 && (err == nil || exited && exit.Exited()) {
			return nil
		}
		if err == nil {
			err = errors.New("QdstrmImporter wrote no report")
		}
		return err
	})
}

// CheckImporter fails unless an importer that belongs to this nsys starts.
func CheckImporter(ctx context.Context, nsys string, env []string) error {
	err := errors.New("there is no QdstrmImporter beside " + nsys)
	for _, importer := range importers(nsys) {
		command := exec.CommandContext(ctx, importer, "--help")
		command.Env = env
		output, _ := command.CombinedOutput()
		if bytes.Contains(output, []byte("--input-file")) {
			return nil
		}
		err = errors.New("QdstrmImporter does not start: " + Complaint(string(output)))
	}
	return err
}

// Export turns an .nsys-rep into an SQLite file.
func (c Converter) Export(ctx context.Context, report, export string) error {
	return tryEach(c.Tools, func(nsys string) error {
		// An nsys that is too old fails, and leaves a valid file with no events.
		_ = os.Remove(export)
		return c.run(ctx, "nsys export", nsys, "export", "--type=sqlite", "--output="+strings.ReplaceAll(export, "%", "%%"), report)
	})
}

// tryEach returns the first tool's error if all of them fail.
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
	// The parent-death signal follows the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	command := exec.CommandContext(ctx, path, args...)
	command.Env = c.Env
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.WaitDelay = time.Second
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	err := command.Start()
	if err == nil {
		// Should memory run out all the same, the kernel takes this and not a job.
		_ = os.WriteFile("/proc/"+strconv.Itoa(command.Process.Pid)+"/oom_score_adj", []byte("1000"), 0)
		err = command.Wait()
	}
	if err != nil {
		return failure(what, err, output.String())
	}
	return nil
}

// failure adds what nsys said to how it ended.
// Failure is an error of nsys, with all that it printed.
type Failure struct {
	error
	Output string
}

// Unwrap gives the cause.
func (f Failure) Unwrap() error { return f.error }

func failure(what string, err error, output string) error {
	if complaint := Complaint(output); complaint != "" {
		return Failure{fmt.Errorf("%s: %w: %s", what, err, complaint), output}
	}
	return Failure{fmt.Errorf("%s: %w", what, err), output}
}

// Complaint picks the telling lines out of nsys's output.
func Complaint(output string) string {
	chatter := []string{"%", "mporter error status: Auto-import", "importer version", "Collecting data", "Generat", "Processing", "usage:", "Try 'nsys", "Throw in function", "Dynamic exception"}
	var lines []string
	for _, line := range strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		if line != "" && len(lines) < 3 && !slices.ContainsFunc(chatter, func(phrase string) bool { return strings.Contains(line, phrase) }) {
			lines = append(lines, line)
		}
	}
	return text.Clip(strings.Join(lines, " "), 300)
}
