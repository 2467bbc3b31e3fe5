package trace

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func readFile(t *testing.T, path string, options Options) (events []Event, info Info, err error) {
	var collectors []*collector
	info, err = Read(t.Context(), path, options, func() func(*Event) {
		c := &collector{}
		collectors = append(collectors, c)
		return c.visit
	})
	for _, c := range collectors {
		events = append(events, c.events...)
	}
	return events, info, err
}

func fileOf(t *testing.T, content string) string { return WriteFile(t, t.TempDir()+"/trace", content) }

func gzipped(t *testing.T, content string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write([]byte(content))
	Must(t, err)
	Must(t, writer.Close())
	return out.String()
}

func TestFilesThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		name, path, want string
		notATrace        bool
	}{
		{"an empty file", fileOf(t, ""), "the file is empty", true},
		{"text", fileOf(t, "hello"), "gpuwrap reads .nsys-rep", true},
		{"other JSON", fileOf(t, `{"a":1}`), "not the PyTorch profiler's, JAX's or Ray's", true},
		{"Ray's events, for a report", fileOf(t, rayLine), "gpuwrap timeline can show it", true},
		{"another database", makeDatabase(t, "CREATE TABLE t (a)"), "not an export of nsys", true},
		{"a gzipped export", fileOf(t, gzipped(t, sqlite.Magic)), "must be unpacked", false},
		{"a cut gzip header", fileOf(t, "\x1f\x8b"), "damaged gzip", false},
		{"JSON cut before its first event", fileOf(t, `{"traceEvents":[{"ph"`), "damaged JSON: the file is cut short", false},
		{"a directory", t.TempDir(), "not a regular file", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, _, err := readFile(t, c.path, Options{})
			Fails(t, err, c.want)
			Equal(t, "it is ErrNotATrace", errors.Is(err, tracefile.ErrNotATrace), c.notATrace)
		})
	}
}

func TestAGzippedTraceIsReadWithProgress(t *testing.T) {
	content := gzipped(t, "["+kernelJSON+"]")
	var read int64
	events, _, err := readFile(t, fileOf(t, content), Options{Progress: func(bytes int64) { read += bytes }})
	Must(t, err)
	Equal(t, "events", len(events), 1)
	Equal(t, "the bytes reported", read, int64(len(content)))
}

func TestACutExportIsReadOnlyWithEverything(t *testing.T) {
	whole := Content(t, Capture(t, "train/healthy.sqlite"))
	path := fileOf(t, whole[:len(whole)*7/10])
	_, _, err := readFile(t, path, Options{})
	Fails(t, err, "cut short")
	events, info, err := readFile(t, path, Options{Everything: true})
	Must(t, err)
	Equal(t, "some events are kept", len(events) > 100, true)
	Contains(t, DescribeDamage(info.Damage), "a page of the database is missing")
}

func TestReadingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("interrupted"))
	var c collector
	_, err := Read(ctx, fileOf(t, "["+kernelJSON+"]"), Options{}, func() func(*Event) { return c.visit })
	Fails(t, err, "interrupted")
	Equal(t, "events", len(c.events), 0)
}
