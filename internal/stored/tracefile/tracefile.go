// Package tracefile tells profilers' files apart by their content, and takes them out of
// whatever they were compressed or bundled in. It reads no events: package trace does that.
package tracefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Format is what a file holds, once it is decompressed.
type Format int

// The formats. NsysStream and NsysReport need nsys before they can be read.
// Of two forms of one capture, the later is the better.
const (
	NsysStream Format = iota + 1
	NsysReport
	NsysExport
	JSON
	XSpace // JAX's and TensorFlow's .xplane.pb
	Tar
	Zip
)

// IsBundle reports whether the format holds other files.
func (f Format) IsBundle() bool { return f == Tar || f == Zip }

const knownFormats = ".nsys-rep, .qdstrm, nsys's SQLite exports, JAX's .xplane.pb, and the JSON of PyTorch's profiler, JAX and Ray"

// StreamMark begins a .qdstrm file, and ends a whole one.
const StreamMark = "U3w[END]"

// ErrNotATrace marks a file of some other kind.
var ErrNotATrace = errors.New("not a trace")

// Unsupported is the error for a sound file that cannot be read as it is. Its text says why.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// UnsupportedFormat is the error for a format that gpuwrap knows, and does not read.
func UnsupportedFormat(name string) error {
	return Unsupported("this is " + name + ", a format that is not supported; gpuwrap reads " + knownFormats)
}

// File is what the start of a file says of it.
type File struct {
	Format       Format
	IsCompressed bool
}

const headSize = 4096

// Identify goes by a file's content, whatever its name.
func Identify(path string) (File, error) {
	head, isCompressed, err := readHead(path, headSize)
	if err != nil {
		return File{IsCompressed: isCompressed}, err
	}
	format, err := formatOf(head)
	return File{Format: format, IsCompressed: isCompressed}, err
}

// MayBeOne reports whether a file is a trace or a bundle, or is compressed and so may be. It is for files that are about to be replaced.
func MayBeOne(path string) bool {
	file, err := Identify(path)
	_, isForeign := errors.AsType[Unsupported](err)
	return err == nil || isForeign || file.IsCompressed
}

// readHead returns the start of a file's content. Damage further on is left for its reader to find.
func readHead(path string, size int64) (head []byte, isCompressed bool, err error) {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	return headOf(file, size)
}

func headOf(file io.Reader, size int64) (head []byte, isCompressed bool, err error) {
	content, err := Decompress(file)
	if err != nil {
		return nil, true, err
	}
	defer content.Close()
	head, err = io.ReadAll(io.LimitReader(content, size))
	if len(head) > 0 {
		err = nil
	}
	return head, content.Compression != "", content.explain(err)
}

// foreign lists the formats that people may take for traces that gpuwrap reads.
var foreign = []struct{ start, name string }{
	{"NVR\x00", "a report of Nsight Compute"},
	{"7z\xbc\xaf", "a 7-Zip archive"},
	{"Rar!\x1a", "a RAR archive"},
	{"\x04\x22\x4d\x18", "an LZ4 file"},
	{"\x5d\x00\x00", "an LZMA file"},
	{"\x1f\x8b", "a file that was compressed twice"},
	{"\x28\xb5\x2f\xfd", "a file that was compressed twice"},
	{"\xfd7zXZ\x00", "a file that was compressed twice"},
	{"PAR1", "a Parquet file"},
	{"ARROW1", "an Arrow file"},
	{"\x89HDF", "an HDF5 file"},
	{"\x80\x04\x95", "a Python pickle"},
	{"\x80\x05\x95", "a Python pickle"},
	{"PERFILE2", "a recording of perf"},
}

func formatOf(head []byte) (Format, error) {
	const tarMagicAt = 257
	startsWith := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	text := bytes.TrimLeft(head, "\ufeff \t\r\n")
	switch {
	case len(head) == 0:
		return 0, fmt.Errorf("%w: the file is empty", ErrNotATrace)
	case startsWith("SQLite format 3\x00"):
		return NsysExport, nil
	case startsWith(StreamMark):
		return NsysStream, nil
	case startsWith("PK\x03\x04"), startsWith("PK\x05\x06"):
		return Zip, nil
	case len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")) && bytes.IndexByte(head, 0) >= 0:
		return Tar, nil
	case startsWith("NVIDIA "):
		return NsysReport, nil
	case isXSpace(head):
		return XSpace, nil
	case len(text) > 0 && (text[0] == '{' || text[0] == '[') && !isPerfetto(head):
		return formatOfJSON(text)
	case isPerfetto(head):
		return 0, UnsupportedFormat("a protobuf, such as Perfetto's")
	case startsWith("version https://git-lfs"):
		return 0, Unsupported("this is only a Git LFS pointer to the file; fetch that with git lfs pull")
	}
	for _, other := range foreign {
		if startsWith(other.start) {
			return 0, UnsupportedFormat(other.name)
		}
	}
	return 0, fmt.Errorf("%w: gpuwrap reads %s", ErrNotATrace, knownFormats)
}

func formatOfJSON(text []byte) (Format, error) {
	has := func(key string) bool { return bytes.Contains(text, []byte(`"`+key+`"`)) }
	switch {
	case hasEvents(text):
	case has("rocprofiler-sdk-tool"):
		return 0, UnsupportedFormat("rocprofiler's JSON")
	case has("schema") && has("nodes"):
		return 0, UnsupportedFormat("an execution trace of PyTorch or Chakra")
	}
	return JSON, nil
}

func hasEvents(text []byte) bool {
	return hasAny(text, `"traceEvents"`, `"ph"`, `"event_data"`, `"deviceProperties"`)
}

// isPerfetto holds for any protobuf that begins with a message in field 1, and has bytes that no text has.
func isPerfetto(head []byte) bool {
	isControl := func(b byte) bool { return b < '\t' }
	return head[0] == '\n' && slices.ContainsFunc(head[:min(len(head), 64)], isControl)
}

// isXSpace looks for the name of the first plane, which follows its length and its id.
func isXSpace(head []byte) bool {
	start := head[:min(len(head), 48)]
	return head[0] == '\n' && bytes.IndexByte(start, 0x12) >= 0 && hasAny(start, "/host:", "/device:", "Task Environment")
}
