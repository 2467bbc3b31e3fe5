package tracefile

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	events = `[{"ph":"X","cat":"kernel","name":"a","ts":1,"dur":1}]`
	// eventsInBzip2 is from the bzip2 program, as Go cannot write that format.
	eventsInBzip2 = "QlpoOTFBWSZTWRmN50cAAA4bgBAEIBAASi5PXgogAEhqn6U9QG0R6nk1CgAxGmmjRb8s0RFh2CcmzEKCNMUkugnWcr46YNK+y1XvxdyRThQkBmN50cA="
)

func fileOf(t *testing.T, content string) string { return WriteFile(t, t.TempDir()+"/file", content) }

func compressed(t *testing.T, how, content string) string {
	var out bytes.Buffer
	var writer io.WriteCloser = gzip.NewWriter(&out)
	var err error
	switch how {
	case "zstd":
		writer, err = zstd.NewWriter(&out)
	case "xz":
		writer, err = xz.NewWriter(&out)
	}
	Must(t, err)
	_, err = io.WriteString(writer, content)
	Must(t, errors.Join(err, writer.Close()))
	return out.String()
}

func tarOf(t *testing.T, headers ...tar.Header) string {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, header := range headers {
		Must(t, writer.WriteHeader(&header))
		_, err := writer.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		Must(t, err)
	}
	Must(t, writer.Close())
	return out.String()
}

func TestFormatsAreToldByContent(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          File
	}{
		{"an export", "SQLite format 3\x00", File{Format: NsysExport}},
		{"a stream", StreamMark + "data", File{Format: NsysStream}},
		{"an old report", "NVIDIA Tegra Profiler Report 1.", File{Format: NsysReport}},
		{"a report", "NVIDIA Tegra Profiler Report 2024@2@3@38-242334140272v0.", File{Format: NsysReport}},
		{"a list", "[", File{Format: JSON}},
		{"an object after a byte order mark", "\ufeff\r\n{", File{Format: JSON}},
		{"JSON after an empty line", "\n{}", File{Format: JSON}},
		{"an XSpace whose length looks like JSON", "\n{\x12\x09/host:CPU", File{Format: XSpace}},
		{"a compressed export", compressed(t, "xz", "SQLite format 3\x00"), File{Format: NsysExport, IsCompressed: true}},
		{"a compressed tar", compressed(t, "zstd", tarOf(t, tar.Header{Name: "[a"})), File{Format: Tar, IsCompressed: true}},
	} {
		file, err := Identify(fileOf(t, c.content))
		Must(t, err)
		Equal(t, c.name, file, c.want)
	}
}

func TestAForeignFormatIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		`{"rocprofiler-sdk-tool":[`: "rocprofiler", `{"schema":"1.1","nodes":[`: "Chakra", "NVR\x00": "Nsight Compute", "\x1f\x8b\x08": "compressed twice",
		"\n\x05\x08\x01\x10\x02\x18": "Perfetto", "version https://git-lfs.github.com/spec/v1": "git lfs pull",
	} {
		_, err := Identify(fileOf(t, compressed(t, "gzip", content)))
		Fails(t, err, want)
		_, isUnsupported := errors.AsType[Unsupported](err)
		Equal(t, want+" is unsupported", isUnsupported, true)
	}
}

func TestEachCompressionIsRead(t *testing.T) {
	inBzip2, err := base64.StdEncoding.DecodeString(eventsInBzip2)
	Must(t, err)
	for _, content := range []string{compressed(t, "gzip", events), compressed(t, "zstd", events), compressed(t, "xz", events), string(inBzip2)} {
		path, err := Expand(t.Context(), fileOf(t, content), t.TempDir())
		Must(t, err)
		Equal(t, "the content", Content(t, path), events)
		_, err = Expand(t.Context(), fileOf(t, content[:len(content)*2/3]), t.TempDir())
		Fails(t, err)
	}
}

func TestNoMemberLeavesItsDirectory(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "in")
	Must(t, os.Mkdir(dir, 0o700))
	content := tarOf(t, tar.Header{Name: "../up", Size: 1}, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outer},
		tar.Header{Name: "link/through", Size: 2}, tar.Header{Name: "/root", Size: 3}, tar.Header{Name: "up", Size: 4})
	leftOut, err := Unpack(t.Context(), fileOf(t, content), Tar, dir)
	Must(t, err)
	Equal(t, "what was left out", fmt.Sprint(leftOut), "[link up]")
	Equal(t, "the files outside", len(Glob(outer, "*")), 1)
	Equal(t, "the files", Content(t, dir+"/up")+" "+Content(t, dir+"/link/through")+" "+Content(t, dir+"/root"), "x xx xxx")
}

func TestUnpackingStopsBeforeTheDiskIsFull(t *testing.T) {
	u := newUnpacker(t.Context(), t.TempDir())
	u.room = 1 << 20
	Fails(t, u.write("endless", rand.NewChaCha8([32]byte{})), "half of the free space")
}

func TestADamagedBundleKeepsWhatCameBefore(t *testing.T) {
	var zipped bytes.Buffer
	writer := zip.NewWriter(&zipped)
	for _, name := range []string{"a", "b"} {
		member, err := writer.CreateHeader(&zip.FileHeader{Name: name})
		Must(t, err)
		_, err = io.WriteString(member, "content of "+name)
		Must(t, err)
	}
	Must(t, writer.Close())
	for format, content := range map[Format]string{
		Tar: tarOf(t, tar.Header{Name: "a", Size: 12}, tar.Header{Name: "b", Size: 5000})[:3000],
		Zip: strings.Replace(zipped.String(), "content of b", "content of c", 1),
	} {
		dir := t.TempDir()
		_, err := Unpack(t.Context(), fileOf(t, content), format, dir)
		Fails(t, err, "b: ")
		Equal(t, "the size of the first member", len(Content(t, dir+"/a")), 12)
	}
}

func TestOnlyALiveJournalIsRefused(t *testing.T) {
	for _, c := range []struct {
		suffix, content string
		isLive          bool
	}{
		{"-wal", strings.Repeat("x", 4000), true},
		{"-wal", "", false},
		{"-journal", "\xd9\xd5\x05\xf9", true},
		{"-journal", strings.Repeat("\x00", 512), false},
	} {
		path := fileOf(t, "")
		WriteFile(t, path+c.suffix, c.content)
		link := filepath.Join(t.TempDir(), "link")
		Must(t, os.Symlink(path, link))
		Equal(t, fmt.Sprintf("a %s of %d bytes is refused", c.suffix, len(c.content)), CheckJournals(link) != nil, c.isLive)
	}
}

func TestAWrongChecksumAfterATarsEndIsFound(t *testing.T) {
	content := []byte(compressed(t, "gzip", tarOf(t, tar.Header{Name: "a", Size: 12})))
	content[len(content)-6] ^= 1
	_, err := Unpack(t.Context(), fileOf(t, string(content)), Tar, t.TempDir())
	Fails(t, err, "damaged gzip", "may be wrong")
}

func TestAReportsWriterIsFoundAtEitherEnd(t *testing.T) {
	filling := strings.Repeat("\x00", 300<<10)
	for content, want := range map[string]string{
		"NVIDIA Tegra Profiler Report 2024@2@3@38-242334140272v0.\n":                                            "2024.2.3",
		"NVIDIA Tegra Profiler Report 37166530.\n" + filling + "\"\x132026-03-01T11:28:10*\x02n12\n2026.1.0.0:": "2026.1.0",
		"NVIDIA Tegra Profiler Report 1.\n/opt/nsight-systems/2022.1.1/bin" + filling:                           "",
	} {
		Equal(t, "the writer", Writer(fileOf(t, content)), want)
	}
}
